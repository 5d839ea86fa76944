"""One bit for each byte of a block, so that a grammar can step through 64 bytes at a time."""

from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray


class Bits:
    """A set of positions in a block: a long little-endian integer, held as 64-bit words."""

    def __init__(self, words: NDArray[np.uint64]) -> None:
        self.words = words

    @classmethod
    def where(cls, mask: NDArray[np.bool_]) -> Self:
        words = np.zeros(len(mask) // 64 + 1, np.uint64)
        packed = np.packbits(mask, bitorder="little")
        words.view(np.uint8)[: len(packed)] = packed
        return cls(words)

    def __and__(self, other: "Bits") -> "Bits":
        return Bits(self.words & other.words)

    def __or__(self, other: "Bits") -> "Bits":
        return Bits(self.words | other.words)

    def __sub__(self, other: "Bits") -> "Bits":
        return Bits(self.words & ~other.words)

    def __bool__(self) -> bool:
        return bool(self.words.any())

    def advanced(self, steps: int = 1) -> "Bits":
        """Every position moved forward, by fewer than 64 bytes."""
        moved = self.words << np.uint64(steps)
        moved[1:] |= self.words[:-1] >> (64 - steps)
        return Bits(moved)

    def past(self, byte: "Bits") -> "Bits":
        """Keep the positions that are in `byte`, and advance each by one."""
        return (self & byte).advanced()

    def past_optional(self, byte: "Bits") -> "Bits":
        return (self - byte) | self.past(byte)

    def past_run(self, byte: "Bits") -> "Bits":
        """Keep the positions that are in `byte`, and advance each to the end of its run of them.

        Adding a position to a run carries it to the run's end. A carry that would cross a
        whole word is dropped, so a position in a run of 64 or more may be lost.
        """
        total = (self.words & byte.words) + byte.words
        total[1:] += total[:-1] < byte.words[:-1]
        return Bits(total & ~byte.words)

    def toggled(self) -> "Bits":
        """The prefix XOR: set from the 1st position up to the 2nd, the 3rd to the 4th, etc."""
        words = self.words.copy()
        for steps in (1, 2, 4, 8, 16, 32):
            words ^= words << np.uint64(steps)
        odd_so_far = np.bitwise_xor.accumulate(words >> np.uint64(63))
        words[1:] ^= np.uint64(0) - odd_so_far[:-1]
        return Bits(words)

    @cached_property
    def _before_word(self) -> NDArray[np.int64]:
        counts = np.zeros(len(self.words) + 1, np.int64)
        np.cumsum(np.bitwise_count(self.words), out=counts[1:])
        return counts

    def count(self) -> int:
        return int(np.bitwise_count(self.words).sum())

    def count_before(self, positions: NDArray[np.intp]) -> NDArray[np.int64]:
        word, bit = positions >> 6, (positions & 63).astype(np.uint64)
        lower_bits = self.words[word] & ((np.uint64(1) << bit) - np.uint64(1))
        counts: NDArray[np.int64] = self._before_word[word] + np.bitwise_count(lower_bits)
        return counts

    def select(self, ranks: NDArray[np.int64]) -> NDArray[np.int64]:
        """The position of each rank, counted from 0: the inverse of `count_before`."""
        word = np.searchsorted(self._before_word, ranks, side="right") - 1
        words, left = self.words[word], (ranks - self._before_word[word]).astype(np.uint8)
        bit = np.zeros(len(ranks), np.uint8)
        for half in (32, 16, 8, 4, 2, 1):
            lower = np.bitwise_count((words >> bit) & np.uint64(2**half - 1))
            is_above = left >= lower
            left -= lower * is_above
            bit += np.uint8(half) * is_above
        return 64 * word + bit

    def has(self, positions: NDArray[np.intp]) -> NDArray[np.bool_]:
        flags = np.unpackbits(self.words.view(np.uint8), bitorder="little").view(np.bool_)
        return np.asarray(flags.take(positions))

    def positions(self) -> NDArray[np.intp]:
        octets = self.words.view(np.uint8)
        if 4 * np.count_nonzero(is_occupied := octets != 0) > len(octets):  # dense
            return np.flatnonzero(np.unpackbits(octets, bitorder="little").view(np.bool_))
        occupied = np.flatnonzero(is_occupied)
        bits = np.flatnonzero(np.unpackbits(octets[occupied], bitorder="little").view(np.bool_))
        positions: NDArray[np.intp] = 8 * occupied[bits >> 3] + (bits & 7)
        return positions

    def positions_between(self, start: int, end: int) -> NDArray[np.intp]:
        found = Bits(self.words[start // 64 : end // 64 + 1]).positions()
        found += start - start % 64
        return found[np.searchsorted(found, start) : np.searchsorted(found, end)]
