"""Find the files of a table, and read them as splits of Arrow batches.

    sources --resolve--> files --open--> readers --assemble--> Table --> splits --> batches

Each format is one reader. Typed formats give their columns as they are stored. Text gives
untyped cells, and leaves their meaning to `preprocess`.
"""
