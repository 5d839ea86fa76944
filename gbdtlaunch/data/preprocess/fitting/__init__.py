"""Profiles a table's columns, and fits a Schema to them."""
