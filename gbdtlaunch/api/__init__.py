"""The verbs of the SDK. They take the command line's options, under the same names."""
