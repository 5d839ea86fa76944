"""Parsed rows of a shard, with a name for each part."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .layout import Role, RowLayout

Table = NDArray[np.float32]
Csr: TypeAlias = Any  # scipy's csr_matrix, which is slow to import


@dataclass(frozen=True)
class Rows:
    """Dense rows. Each part is a view of `table`, or None if the layout lacks it."""

    layout: RowLayout
    table: Table  # the columns that are stored densely, in the layout's order

    @property
    def label(self) -> Table:
        """A number for each row, or with several targets a column for each, as XGBoost takes it."""
        return self.labels if self.layout.targets > 1 else self.table[:, 0]

    @property
    def labels(self) -> Table:
        """A column for each target, even if there is only one."""
        return self.table[:, : self.layout.targets]

    @property
    def upper(self) -> Table | None:
        """The upper bound of a censored label, whose lower bound is `label`."""
        return self._optional("upper")

    @property
    def weight(self) -> Table | None:
        return self._optional("weight")

    @property
    def offset(self) -> Table | None:
        return self._optional("offset")

    @property
    def group(self) -> Table | None:
        """The number of each row's ranking group."""
        return self._optional("group")

    @property
    def features(self) -> Any:
        """A Table with NaN for a missing value, or in CsrRows a Csr matrix that leaves it out."""
        return self.table[:, self.layout.leading :]

    @property
    def weight_or_ones(self) -> Table:
        return np.ones(len(self), np.float32) if self.weight is None else self.weight

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, kept: NDArray[Any]) -> "Rows":
        """Select rows by a mask, or by their numbers."""
        return Rows(self.layout, self.table[kept])

    def _optional(self, role: Role) -> Table | None:
        return self.table[:, self.layout.column(role)] if role in self.layout.roles else None


@dataclass(frozen=True)
class CsrRows(Rows):
    """Rows whose features are a sparse matrix. `table` has only the columns before them."""

    matrix: Csr

    @classmethod
    def of(
        cls, layout: RowLayout, leading: Table, indptr: Any, indices: Any, values: Any
    ) -> "CsrRows":
        from scipy.sparse import csr_matrix

        kind = np.int32 if len(values) < 2**31 else np.int64
        parts = values, indices.astype(kind, copy=False), indptr.astype(kind, copy=False)
        return cls(layout, leading, csr_matrix(parts, shape=(len(indptr) - 1, layout.features)))

    @property
    def features(self) -> Csr:
        return self.matrix

    def __getitem__(self, kept: NDArray[Any]) -> "CsrRows":
        return CsrRows(self.layout, self.table[kept], self.matrix[kept])
