"""The fast check: which cells of a block are already as a shard needs them?

A plain cell is `nan` or matches

    -? ( d{1,15} | d{0,15} . d+ )  ( [eE] ( -dd? | +?[01]?d ) )?

so it fits a float32 and every reader agrees on its value, without our parsing it. The
check may pass over a good cell, and never passes a bad one.
"""

import numpy as np
from numpy.typing import NDArray

from .bits import Bits

_STRETCH_WORDS, _OVERLAP_WORDS = 2**16, 2


def irregular_cells(text: NDArray[np.uint8], separators: Bits) -> tuple[Bits, Bits]:
    """The separator after each cell that is not plain, and the end of each long whole part.

    The text is checked in overlapping stretches, which fit in the CPU's last cache. Shorter ones
    are slower, as threads then queue for the GIL between numpy's many short calls.
    """
    irregular, long_wholes = (np.empty_like(separators.words) for _ in range(2))
    for first in range(0, len(irregular), _STRETCH_WORDS):
        start, end = max(0, first - _OVERLAP_WORDS), first + _STRETCH_WORDS
        stretch = text[64 * start : 64 * end - 1], Bits(separators.words[start:end])
        for whole, found in zip((irregular, long_wholes), _check(*stretch, not first), strict=True):
            whole[first:end] = found.words[first - start :]
    return Bits(irregular), Bits(long_wholes)


def _check(text: NDArray[np.uint8], separators: Bits, starts_cell: bool) -> tuple[Bits, Bits]:
    """Run the grammar on all cells at once.

    A marker starts at each cell and steps through the grammar; the cell is plain if the marker
    reaches its separator. The check ends once every cell has matched, so counts cost the least.
    """

    def byte(character: str) -> Bits:
        return Bits.where(text == ord(character))

    digit = Bits.where(text - ord("0") < 10)
    start = separators.advanced()
    start.words[0] |= np.uint64(starts_cell)
    if not starts_cell:  # the previous stretch checked the cells that end in the overlap
        separators = Bits(separators.words.copy())
        separators.words[:_OVERLAP_WORDS] = 0
    long_run = digit
    for length in (1, 2, 4):
        long_run &= long_run.advanced(length)
    if not (left := separators - start.past_run(digit)) and not long_run:
        return left, long_run

    after_8_digits = long_run.advanced()
    after_16_digits = after_8_digits & after_8_digits.advanced(8)
    minus = byte("-")
    unsigned = start.past_optional(minus)
    whole = unsigned.past_run(digit)
    long_wholes, whole = whole & after_8_digits, whole - after_16_digits
    number = whole | (whole | unsigned).past(byte(".")).past_run(digit)
    if not (left := separators - number):
        return left, long_wholes

    n = byte("n")
    if not (left := left - start.past(n).past(byte("a")).past(n)):
        return left, long_wholes

    exponent = number.past(byte("e") | byte("E"))
    negative = exponent.past(minus).past(digit).past_optional(digit)
    positive = exponent.past_optional(byte("+"))
    below_20 = (positive | positive.past(byte("0") | byte("1"))).past(digit)
    return left - (negative | below_20), long_wholes
