"""Keep parsed rows on disk, so that XGBoost's three passes over its input cost one parse."""

import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import xgboost

from ...job import Job
from ...objectives.defaults import TREE_DEFAULTS
from ...run_directory import RunDirectory
from ...shards.layout import RowLayout
from ...shards.rows import Rows
from .bins import reference_rows
from .group_weights import balance_group_weights
from .summary import MergedSummary

_BATCH_CELLS = 2**19
# In external memory each batch becomes a page, and every tree level visits every page.
_PAGE_CELLS = 2**22
_NO_GROUP = -1.0

Place = tuple[int, int]  # a shard's number, and the number of a block's first row in that shard


def max_bin(job: Job) -> int:
    return int(job.params.get("max_bin", TREE_DEFAULTS["max_bin"]))


def reference_matrix(job: Job, summary: MergedSummary) -> xgboost.DMatrix:
    """Build a small matrix from which the real ones take their bins."""
    points = reference_rows(summary, max_bin(job), job.categories)
    return xgboost.QuantileDMatrix(
        points, max_bin=max_bin(job), feature_types=_feature_types(job), **_options(job)
    )


def _feature_types(job: Job) -> list[str] | None:
    return ["c" if count else "q" for count in job.categories] if any(job.categories) else None


def _options(job: Job) -> dict[str, Any]:
    return {"nthread": job.threads, "enable_categorical": True}


class Spool(xgboost.DataIter):
    """Takes a channel's rows a block at a time, and then builds XGBoost's matrix of them."""

    def __init__(self, file: IO[bytes], job: Job) -> None:
        cache = None
        if job.external_memory:
            (scratch := RunDirectory(job.storage).scratch).mkdir(exist_ok=True)
            cache = f"{tempfile.mkdtemp(dir=scratch)}/pages"
        super().__init__(cache_prefix=cache, release_data=True, on_host=False)
        self._file, self._job, self._layout = file, job, job.layout
        self._group_starts: list[Any] = []
        self._group_weights: list[Any] = []
        self._last_group = _NO_GROUP
        self.rows = 0

    @classmethod
    @contextmanager
    def open(cls, job: Job) -> Iterator["Spool"]:
        """The file is in the run directory, since the system's temporary one may be in memory."""
        with tempfile.TemporaryFile(dir=job.storage) as file:
            yield cls(file, job)

    def start_shard(self) -> None:
        """End the current group, even if the next shard begins with a copy of it."""
        self._last_group = _NO_GROUP

    def append(self, rows: Rows, place: Place | None = None) -> None:
        """`place` is given for the blocks that this worker summarises."""
        if rows.group is not None:
            starts = np.flatnonzero(np.diff(rows.group, prepend=self._last_group))
            self._group_starts.append(self.rows + starts)
            self._group_weights.append(rows.weight_or_ones[starts])
            self._last_group = rows.group[-1]
        self._write(rows, place)
        self.rows += len(rows)

    def balance_groups(self) -> int:
        """Add filler groups, and return their number. Every worker calls this after `append`."""
        layout = self._layout
        if not (layout.has_group and layout.has_weight):
            return 0
        own = np.concatenate([np.zeros(0, np.float32), *self._group_weights])
        weights, fillers = balance_group_weights(own)
        self._group_weights = [weights]
        if len(fillers):
            rows = self._blank_rows(len(fillers))
            rows.table[:, layout.column("weight")] = fillers
            rows.table[:, layout.column("group")] = np.arange(len(fillers)) % 2
            self.start_shard()
            self.append(rows)
        return len(fillers)

    def matrix(self, reference: xgboost.DMatrix | None) -> xgboost.DMatrix:
        """Build the matrix, with the bins of `reference` if this kind of matrix takes any."""
        matrix = self._build(reference, _options(self._job))
        if self._layout.has_group and self.rows:
            sizes = np.diff(np.concatenate(self._group_starts), append=self.rows)
            weights = np.concatenate(self._group_weights) if self._layout.has_weight else None
            matrix.set_info(group=sizes, weight=weights)
        return matrix

    def _arguments(self, rows: Rows) -> dict[str, Any]:
        """DMatrix's keyword arguments. `matrix` sets the groups, since a batch may split one."""
        bounds = {"label_lower_bound": rows.label, "label_upper_bound": rows.upper}
        return {
            "data": rows.features,
            "label": rows.label,
            **(bounds if self._layout.has_upper else {}),
            "weight": None if self._layout.has_group else rows.weight,
            "base_margin": rows.offset,
            "feature_types": _feature_types(self._job),
        }

    @property
    @abstractmethod
    def summarised_layout(self) -> RowLayout:
        """The columns that the summary given to `choose_bins` must cover."""

    @abstractmethod
    def choose_bins(self, summary: MergedSummary) -> xgboost.DMatrix | None:
        """Agree on the bins with the other workers. Returns the reference for `matrix`."""

    @abstractmethod
    def _write(self, rows: Rows, place: Place | None) -> None: ...

    @abstractmethod
    def _blank_rows(self, count: int) -> Rows:
        """Rows of zeros whose features are all missing, so that they add no bin."""

    @abstractmethod
    def _build(
        self, reference: xgboost.DMatrix | None, options: dict[str, Any]
    ) -> xgboost.DMatrix: ...


class DenseSpool(Spool):
    """Stores every cell, row after row."""

    _is_at_start = True

    @property
    def summarised_layout(self) -> RowLayout:
        return self._layout

    def choose_bins(self, summary: MergedSummary) -> xgboost.DMatrix:
        return reference_matrix(self._job, summary)

    def reset(self) -> None:
        self._file.seek(0)
        self._is_at_start = True

    def next(self, input_data: Callable[..., None]) -> bool:
        cells = _PAGE_CELLS if self._job.external_memory else _BATCH_CELLS
        rows = self._read(max(1, cells // self._layout.width))
        # XGBoost needs a first batch, even from a worker whose rows all had a weight of 0.
        is_batch, self._is_at_start = len(rows) > 0 or self._is_at_start, False
        if is_batch:
            input_data(**self._arguments(rows))
        return is_batch

    def _write(self, rows: Rows, place: Place | None) -> None:
        self._file.write(rows.table.data)

    def _read(self, count: int) -> Rows:
        content = self._file.read(4 * count * self._layout.width)
        table = np.frombuffer(content, np.float32).reshape(-1, self._layout.width)
        return Rows(self._layout, table)

    def _blank_rows(self, count: int) -> Rows:
        rows = Rows(self._layout, np.zeros((count, self._layout.width), np.float32))
        rows.features[:] = np.nan
        return rows

    def _build(self, reference: xgboost.DMatrix | None, options: dict[str, Any]) -> xgboost.DMatrix:
        job = self._job
        if job.external_memory:
            return xgboost.ExtMemQuantileDMatrix(
                self, ref=reference, max_bin=max_bin(job), **options
            )
        if job.params["tree_method"] == "hist":
            return xgboost.QuantileDMatrix(self, ref=reference, max_bin=max_bin(job), **options)
        self.reset()
        return xgboost.DMatrix(**self._arguments(self._read(self.rows)), **options)
