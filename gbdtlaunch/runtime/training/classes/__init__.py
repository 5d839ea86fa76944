"""Trains a multi-class model with its classes divided among the workers."""
