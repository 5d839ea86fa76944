"""Metadata that a source may put on an Arrow field. An exported model imports this."""

UNTYPED = b"gbdtlaunch:untyped"  # strings that are read like the cells of a text file
