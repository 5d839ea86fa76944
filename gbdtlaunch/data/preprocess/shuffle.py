"""A shuffle: some tasks store bytes by bucket, and others each gather one bucket.

Only file names and offsets pass through the launcher, never the bytes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...common.executor import Shared
from ...runtime.util.parallel import ordered_map
from ..readers.arrays import Integers
from ..sources.files import Content, stored

_BUFFER_BYTES = 32 * 2**20


@dataclass(frozen=True)
class Spill:
    """A file in which bucket i has the bytes from cuts[i] to cuts[i + 1]."""

    content: Content
    cuts: Integers

    def read(self, bucket: int) -> bytes:
        start, end = self.cuts[bucket : bucket + 2].tolist()
        return self.content.read(start, end - start) if start < end else b""


class SpillWriter:
    def __init__(self, shared: Shared, buckets: int) -> None:
        self._shared, self._waiting = shared, [list[memoryview]() for _ in range(buckets)]
        self._bytes = 0
        self._spills: list[Spill] = []

    def add(self, data: memoryview, cuts: Sequence[int]) -> None:
        """`data` is grouped by bucket, as in a Spill. The last buckets may be left out."""
        for chunks, start, end in zip(self._waiting, cuts, cuts[1:], strict=False):
            if start < end:
                chunks.append(data[start:end])
        self._bytes += len(data)
        if self._bytes >= _BUFFER_BYTES:
            self.flush()

    def flush(self) -> list[Spill]:
        """Write out what is buffered, and return all the spills so far."""
        if self._bytes:
            cuts = np.cumsum([0, *(sum(map(len, chunks)) for chunks in self._waiting)])
            self._spills.append(Spill(stored(self._write, self._shared, "a temporary file"), cuts))
            self._waiting, self._bytes = [[] for _ in self._waiting], 0
        return self._spills

    def _write(self, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(chunk for chunks in self._waiting for chunk in chunks)


def gather(spills: Sequence[Spill], bucket: int) -> Iterator[bytes]:
    """What each spill holds of one bucket, in order."""
    threads = spills[0].content.threads if spills else 1
    return ordered_map(lambda spill: spill.read(bucket), spills, threads)
