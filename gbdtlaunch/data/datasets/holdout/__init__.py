"""Chooses the validation rows."""
