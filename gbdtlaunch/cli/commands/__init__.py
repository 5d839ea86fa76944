"""One module for each command. Its function's docstring is its help."""
