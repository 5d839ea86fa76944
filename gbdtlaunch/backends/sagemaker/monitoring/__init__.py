"""Follows a job, and collects its logs, metrics and model."""
