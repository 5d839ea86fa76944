"""Predict from tables and single rows, and write the results."""
