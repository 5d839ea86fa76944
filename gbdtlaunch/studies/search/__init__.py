"""Hyperparameter searches: their plan, results and report."""
