"""Parsing and printing only. A command imports the SDK when it runs, so that --help is quick."""
