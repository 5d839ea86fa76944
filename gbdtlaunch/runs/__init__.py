"""One training: its record, its status and its model."""
