"""Recognises the rows that an earlier model was trained on."""
