"""What one cell means, and how a shard spells it."""

import re

MISSING = b"nan"
_MISSING_MARKERS = {
    b"",
    b"nan",
    b"-nan",
    b"na",
    b"n/a",
    b"#n/a",
    b"<na>",
    b"null",
    b"none",
    b"?",
    b"\\n",
}
_NUMBER = re.compile(rb"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?")
_INFINITY = re.compile(rb"[+-]?inf(?:inity)?", re.IGNORECASE)
# Halfway between the largest float32 and 2**128: from here on a value rounds to infinity.
_FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
_SHOWN_CHARACTERS = 40


class BadCell(ValueError):
    def __init__(self, cell: bytes, complaint: str, remedy: str) -> None:
        text = cell.decode(errors="replace")
        shown = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
        self.cause, self.remedy = f"{shown!r} {complaint}", remedy


def respell(cell: bytes) -> bytes:
    """The cell as a shard holds it: a bare number of the same value, or `nan`."""
    text = cell.strip(b" \t")
    if len(text) > 1 and text[0] == text[-1] == ord('"'):
        text = text[1:-1].strip(b" \t")
    if text.lower() in _MISSING_MARKERS:
        return MISSING
    if _INFINITY.fullmatch(text):
        remedy = "Replace an infinite value with a finite one, or leave the cell empty."
        raise BadCell(cell, "is infinite", remedy)
    if not _NUMBER.fullmatch(text):
        remedy = "Write every cell as a number, or leave it empty if its value is missing."
        raise BadCell(cell, "is not a number", remedy)
    value = float(text)
    if abs(value) >= _FLOAT32_OVERFLOW:
        remedy = "Scale the column so that it stays within 3.4e38."
        raise BadCell(cell, "is too large for XGBoost's 32-bit floats", remedy)
    return repr(value).removesuffix(".0").encode()


def is_text(cell: str) -> bool:
    """Whether the cell is neither a number, of any size, nor missing."""
    text = cell.strip(" \t").encode()
    return not (
        text.lower() in _MISSING_MARKERS or _NUMBER.fullmatch(text) or _INFINITY.fullmatch(text)
    )
