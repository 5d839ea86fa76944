"""Reads shards in each format."""
