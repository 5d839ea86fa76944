"""The steps that rows pass through before they are encoded: --where, --dedup and Python's."""
