"""AWS's built-in XGBoost algorithm."""
