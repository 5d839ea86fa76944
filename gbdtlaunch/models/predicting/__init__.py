"""Predicts from tables and single rows, and writes the results."""
