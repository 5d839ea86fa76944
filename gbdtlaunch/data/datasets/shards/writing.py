"""Append the pieces of each split to the shards' files, in order."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ....common.machine import on_all_cores
from ..manifest import Shard, Watcher
from .formats import ShardFormat
from .pieces import Piece

# Rows wait in memory until a shard's write is large, or until all of them take this much.
_WRITE_BYTES, _BUFFER_BYTES = 2**19, 16 * 2**20
_HELD_BYTES = 32 * 2**20  # of one split


def held(pieces: Iterable[Piece], scratch: Path) -> Iterator[Piece]:
    """Compute all of a split's pieces now, on this thread, and return an iterator over them.

    A Parquet row group can be of any size, so the pieces beyond a limit wait on disk.
    """
    in_memory, on_disk, size = [], [], 0
    file = None
    for piece in pieces:
        if (size := size + len(piece.data)) <= _HELD_BYTES:
            in_memory.append(piece)
            continue
        file = file or tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        on_disk.append((replace(piece, data=memoryview(b"")), file.write(piece.data)))

    def stored() -> Iterator[Piece]:
        yield from in_memory
        if file:
            with file:
                file.seek(0)
                yield from (replace(p, data=memoryview(file.read(length))) for p, length in on_disk)

    return stored()


class ShardWriter:
    def __init__(
        self, folder: Path, names: Sequence[str], format: ShardFormat, grew: Watcher | None
    ) -> None:
        self._files, self._grew = [_ShardFile(folder, name, format) for name in names], grew
        self._waiting = 0

    def add(self, piece: Piece) -> None:
        for shard, rows in enumerate(piece.rows):
            if rows:
                self._files[shard].add(piece.data[piece.cuts[shard] : piece.cuts[shard + 1]], rows)
        self._waiting += len(piece.data)
        if self._waiting >= min(_WRITE_BYTES * len(self._files), _BUFFER_BYTES):
            for each in self.flush():
                if self._grew:
                    self._grew(each.path, each.bytes)

    def flush(self) -> list[Shard]:
        """Write out the waiting rows, and describe the shards as they now stand."""
        self._waiting = 0
        return list(on_all_cores(_ShardFile.flush, self._files))


class _ShardFile:
    """A shard's file. Only `flush` opens it, since shards may outnumber the allowed open files."""

    def __init__(self, folder: Path, name: str, format: ShardFormat) -> None:
        self._path, self._name, self._format = folder / name, name, format
        self._path.parent.mkdir(exist_ok=True)
        self._waiting: list[memoryview] = []
        self._rows = self._bytes = self._crc32 = self._missing = 0

    def add(self, chunk: memoryview, rows: int) -> None:
        self._waiting.append(chunk)
        self._rows += rows

    def flush(self) -> Shard:
        with self._path.open("ab") as file:
            for chunk in self._waiting:
                self._bytes += file.write(chunk)
                self._crc32 = zlib.crc32(chunk, self._crc32)
                self._missing += self._format.count_missing(chunk)
        self._waiting.clear()
        sizes = {"rows": self._rows, "bytes": self._bytes, "missing": self._missing}
        return Shard(path=self._name, crc32=self._crc32, **sizes)
