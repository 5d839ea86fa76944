"""Tables: finding their files, reading them, encoding their cells, and writing Datasets."""
