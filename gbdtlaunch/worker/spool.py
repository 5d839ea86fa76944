"""Parsed rows, kept on disk: XGBoost reads its input three times, and we parse it once."""

from collections.abc import Callable
from typing import IO

import numpy as np
import xgboost

from .shards import Table

_BATCH_CELLS = 2**19


class Spool(xgboost.DataIter):
    def __init__(self, file: IO[bytes], columns: int) -> None:
        super().__init__(release_data=True)
        self._file, self._columns = file, columns
        self.rows = 0

    def append(self, table: Table) -> None:
        self._file.write(table.data)
        self.rows += len(table)

    def reset(self) -> None:
        self._file.seek(0)

    def next(self, input_data: Callable[..., None]) -> bool:
        table = self._read(max(1, _BATCH_CELLS // self._columns))
        if len(table):
            input_data(data=table[:, 1:], label=table[:, 0])
        return len(table) > 0

    def whole(self) -> Table:
        self.reset()
        return self._read(self.rows)

    def _read(self, rows: int) -> Table:
        content = self._file.read(4 * rows * self._columns)
        return np.frombuffer(content, np.float32).reshape(-1, self._columns)
