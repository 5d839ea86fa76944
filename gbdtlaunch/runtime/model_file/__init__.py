"""Edits and checks XGBoost's model files."""
