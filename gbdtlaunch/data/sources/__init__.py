"""What the user named as DATA -> the files of a table, and their bytes."""
