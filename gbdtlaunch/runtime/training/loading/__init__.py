"""Turns a worker's shards into XGBoost's matrices, with the same bins at any worker count."""
