"""`--name`: however often a command is run, and from wherever, it has one run."""
