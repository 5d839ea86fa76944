"""Trains a mixture of experts."""
