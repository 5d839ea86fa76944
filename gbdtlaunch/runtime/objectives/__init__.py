"""Objectives, their metrics and the defaults of hyperparameters."""
