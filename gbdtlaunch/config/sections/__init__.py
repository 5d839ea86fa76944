"""The sections of the spec.

A field marked with `Option` is the only declaration of that option. Its flag, SDK keyword, config
key and help follow from it. After changing one, run `make generate`.
"""
