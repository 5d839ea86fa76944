"""Sweeps over instance counts and settings: their plan, results and report."""
