"""Resolve what the user gave as DATA to the files of a table, and read their bytes."""
