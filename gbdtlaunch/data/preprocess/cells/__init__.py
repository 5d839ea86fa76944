"""Reads cells as numbers, times, categories and vectors."""
