"""Where a table is: each kind of `Source` gives its splits as files, and reads their bytes."""
