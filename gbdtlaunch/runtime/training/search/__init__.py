"""Runs the trials of a hyperparameter search."""
