"""Samples rows by their place in the Dataset, so that a round sees the same ones on any worker.

XGBoost samples by a row's place in its worker's matrix, which changes with the instance count.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..objectives.objective import objective_of
from .seeds import rebuild

_DRAWS_AT_ONCE = 2**20  # seeding a shard's stream takes as long as 20,000 draws


class ShardSpan(NamedTuple):
    """The consecutive rows of a matrix that came from one reading of a shard."""

    shard: int
    copy: int  # with a scale factor, each copy is sampled on its own
    rows: int


class RowSample:
    """Keeps each row with the probability `subsample`. `spans` are those of the training matrix."""

    def __init__(self, params: Mapping[str, Any], spans: Sequence[ShardSpan]) -> None:
        self._params, self._spans = params, spans
        self._seed = params.get("seed", 0) % 2**64
        self._highest_kept = np.uint32(params["subsample"] * (2**32 - 1))
        self._samples_at_once = max(1, _DRAWS_AT_ONCE // max(1, sum(s.rows for s in spans)))
        self._first, self._samples = 0, np.zeros((0, 0), np.bool_)
        self._unsampled: NDArray[np.float32] | None = None

    def kept(self, iteration: int, tree: int = 0) -> NDArray[np.bool_]:
        """Whether each row is in the sample of a round, or of one of its parallel trees."""
        number = iteration * self._params.get("num_parallel_tree", 1) + tree
        if not 0 <= number - self._first < len(self._samples):
            self._first, self._samples = number, self._draw(number, self._samples_at_once)
        sample: NDArray[np.bool_] = self._samples[number - self._first]
        return sample

    def _draw(self, first: int, count: int) -> NDArray[np.bool_]:
        """Some consecutive samples. Each has its own stretch of a shard's stream of numbers."""
        parts = [np.zeros((count, 0), np.bool_)]
        for shard, copy, rows in self._spans:
            # numpy promises the same raw bits in every version, unlike its distributions.
            bits, words = np.random.PCG64([self._seed, shard, copy]), (rows + 1) // 2
            bits.advance(first * words)
            draws = bits.random_raw((count, words)).view(np.uint32)[:, :rows]
            parts.append(draws <= self._highest_kept)
        return np.hstack(parts)

    @contextmanager
    def applied(
        self, model: xgboost.Booster, train: xgboost.DMatrix, iteration: int, tree: int = 0
    ) -> Iterator[None]:
        """Hide the other rows from `model`, and restore them for the metrics afterwards."""
        kept, objective = self.kept(iteration, tree), objective_of(self._params)
        if objective.task == "ranking":
            field, whole = "label", self._whole("label", train)
            sampled = whole * _by_query(kept, train)
            # The objective keeps each query's ideal DCG from the first labels that it sees.
            other = "rank:map" if objective.name == "rank:ndcg" else "rank:ndcg"
            names = self._params.keys() & {"objective", *objective.parameters}
            rebuild(model, {"objective": other}, {name: self._params[name] for name in names})
        else:
            field, whole = "weight", self._whole("weight", train)
            sampled = whole * kept if len(whole) else kept.astype(np.float32)
        train.set_float_info(field, sampled)
        del kept, sampled
        try:
            yield
        finally:  # a search goes on with this matrix after a trial has failed
            train.set_float_info(field, whole)

    def _whole(self, field: str, train: xgboost.DMatrix) -> NDArray[np.float32]:
        """Asking XGBoost for it in each round would be a tenth of a small table's training."""
        if self._unsampled is None:
            self._unsampled = train.get_float_info(field)
        return self._unsampled


def _by_query(kept: NDArray[np.bool_], train: xgboost.DMatrix) -> NDArray[np.bool_]:
    """Give all the rows of a query the draw of its first, so that its pairs stay whole.

    A query whose labels are all 0 has no pairs, and so no gradient. A weight of 0 would not do,
    since XGBoost divides the weights by their mean on each worker.
    """
    if not len(kept):
        return np.zeros(train.num_row(), np.bool_)
    bounds = train.get_uint_info("group_ptr").astype(np.intp)
    with_fillers = np.pad(kept, (0, train.num_row() - len(kept)))
    return np.repeat(with_fillers[bounds[:-1]], np.diff(bounds))
