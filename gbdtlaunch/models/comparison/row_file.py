"""Scored rows in a temporary file, so that they can be read several times in flat memory."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Records: TypeAlias = NDArray[Any]  # a structured array

BLOCK_ROWS = 2**18
_BLOCK_BYTES = 2**24  # so that memory does not grow with the classes


class RowFile:
    """Records that are read back in blocks of one size, however they were appended.

    Sums over the blocks therefore do not depend on a table's files, or on who read them.
    """

    def __init__(self, folder: Path, dtype: np.dtype[Any]) -> None:
        self.folder, self.dtype, self.rows = folder, dtype, 0
        self._path = folder / secrets.token_hex(12)

    @property
    def block_rows(self) -> int:
        return max(1, min(BLOCK_ROWS, _BLOCK_BYTES // self.dtype.itemsize))

    def append(self, records: Records) -> None:
        with self._path.open("ab") as file:
            file.write(records.tobytes())
        self.rows += len(records)

    def blocks(self, rows: int | None = None) -> Iterator[Records]:
        rows = rows or self.block_rows
        for start in range(0, self.rows, rows):
            yield np.fromfile(self._path, self.dtype, rows, offset=start * self.dtype.itemsize)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)

    @contextmanager
    def divided(self, key: Callable[[Records], NDArray[Any]]) -> Iterator[dict[int, "RowFile"]]:
        """Copy the rows, in order, to a file for each integer that `key` gives them."""
        parts: dict[int, RowFile] = {}
        try:
            for block in self.blocks():
                keys = key(block)
                order = np.argsort(keys, kind="stable")
                found, starts = np.unique(keys[order], return_index=True)
                for each, rows in zip(found.tolist(), np.split(order, starts[1:]), strict=True):
                    if each not in parts:
                        parts[each] = RowFile(self.folder, self.dtype)
                    parts[each].append(block[rows])
            yield dict(sorted(parts.items()))
        finally:
            for part in parts.values():
                part.delete()
