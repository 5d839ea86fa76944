"""Reads shards, in any format, as rows with named parts."""
