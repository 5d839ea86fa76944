"""The sample of a Dataset's rows that a model's profile is made from.

The Dataset stores it, and a run keeps a copy until its model is whole. No model holds its rows.
"""

import io
import json
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "category", "date", "id"]

_VERSION = 1
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Input:
    """A column of the table, and where its features are."""

    name: str
    kind: Kind
    first: int
    size: int | None = None  # of a vector
    # The share of fresh rows that are expected to have a category or an id that training lacked.
    unseen: float = 0.0
    missing: float = 0.0  # the share of missing ids, which their features do not show


@dataclass(frozen=True)
class Sample:
    inputs: list[Input]
    date_features: list[int]  # the positions of all that are made from dates
    has_classes: bool
    training_rows: int  # of the Dataset
    group_size: float  # the rows of a ranking group, which are not independent; otherwise 1
    trained: int  # how many of the rows are training's. They come first, and in the table's order
    features: Any  # an array, or a CSR matrix
    offsets: NDArray[np.float32] | None
    times: NDArray[np.float64] | None  # of the rows, if the table has a time
    times_are_days: bool
    parent_profile: str | None = None  # of the model that a run continues
    targets: int = 1
    validation_rows: int = 0  # of the Dataset

    def of_all_rows(self) -> "tuple[Sample, int]":
        """An even sample of both sides as training rows, and how many of them were training's.

        The sides were sampled at different rates, so the denser one is thinned.
        """
        held_out = self.features.shape[0] - self.trained
        if not (self.validation_rows and held_out):
            return self, self.trained
        rate = min(self.trained / self.training_rows, held_out / self.validation_rows)
        first = _evenly(self.trained, rate * self.training_rows)
        rows = np.append(first, self.trained + _evenly(held_out, rate * self.validation_rows))
        whole = replace(
            self,
            training_rows=self.training_rows + self.validation_rows,
            validation_rows=0,
            trained=len(rows),
            features=self.features[rows],
            offsets=None if self.offsets is None else self.offsets[rows],
            times=None if self.times is None else self.times[rows],
        )
        return whole, len(first)

    def pack(self) -> bytes:
        fields: dict[str, Any] = vars(self) | {"version": _VERSION}
        fields["inputs"] = list(map(asdict, self.inputs))
        arrays = {name: fields.pop(name) for name in ("features", "offsets", "times")}
        if not isinstance(self.features, np.ndarray):
            fields["shape"] = arrays.pop("features").shape
            arrays |= {name: getattr(self.features, name) for name in _CSR_PARTS}
        arrays["fields"] = np.frombuffer(json.dumps(fields).encode(), np.uint8)
        content = io.BytesIO()
        np.savez(content, **{name: each for name, each in arrays.items() if each is not None})
        return content.getvalue()

    @classmethod
    def unpack(cls, content: bytes) -> "Sample":
        with np.load(io.BytesIO(content), allow_pickle=False) as stored:
            fields = json.loads(stored["fields"].tobytes())
            fields |= {name: stored.get(name) for name in ("features", "offsets", "times")}
            if shape := fields.pop("shape", None):
                from scipy.sparse import csr_matrix  # slow to import

                fields["features"] = csr_matrix(tuple(stored[n] for n in _CSR_PARTS), tuple(shape))
        del fields["version"]
        return cls(**fields | {"inputs": [Input(**each) for each in fields["inputs"]]})


def _evenly(rows: int, wanted: float) -> NDArray[np.intp]:
    return np.linspace(0, rows - 1, max(1, round(wanted))).round().astype(np.intp)


def feature_columns(matrix: Any, positions: list[int]) -> NDArray[np.float32]:
    """Some features of a dense or CSR matrix, one in each row, with NaN for a missing cell."""
    if isinstance(matrix, np.ndarray):
        return np.ascontiguousarray(matrix.take(positions, axis=1).T)
    cells = matrix[:, positions].tocoo()
    columns = np.full((len(positions), matrix.shape[0]), np.nan, np.float32)
    columns[cells.col, cells.row] = cells.data
    return columns


def without_features(matrix: Any, positions: list[int]) -> Any:
    """A dense or CSR matrix in which these features are missing."""
    if not positions:
        return matrix
    copy = matrix.copy()
    if isinstance(copy, np.ndarray):
        copy[:, positions] = np.nan
    else:
        copy.data[np.isin(copy.indices, positions)] = np.nan
    return copy
