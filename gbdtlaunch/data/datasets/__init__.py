"""Table -> Dataset.

`preparing` makes the passes that write nothing. `builder` then encodes each split, partitions its
rows and writes them as shards, with the manifest last.
"""
