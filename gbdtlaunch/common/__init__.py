"""Errors, formatting, the console and AWS clients, which every layer may use."""
