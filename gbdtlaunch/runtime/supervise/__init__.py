"""Starts workers, watches them and retries, on one machine or across several."""
