"""Encodes rows, assigns them to shards, and writes and checks the shards."""
