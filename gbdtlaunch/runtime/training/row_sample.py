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

    def kept(self, iteration: int, tree: int = 0) -> NDArray[np.bool_]:
        """Whether each row is in the sample of a round, or of one of its parallel trees."""
        parts = [np.zeros(0, np.bool_)]
        for shard, copy, rows in self._spans:
            # numpy promises the same raw bits in every version, unlike its distributions.
            bits = np.random.PCG64([self._seed, iteration, tree, shard, copy])
            draws = bits.random_raw((rows + 1) // 2).view(np.uint32)[:rows]
            parts.append(draws <= self._highest_kept)
        return np.concatenate(parts)

    @contextmanager
    def applied(
        self, model: xgboost.Booster, train: xgboost.DMatrix, iteration: int, tree: int = 0
    ) -> Iterator[None]:
        """Hide the other rows from `model`, and restore them for the metrics afterwards."""
        kept, objective = self.kept(iteration, tree), objective_of(self._params)
        if objective.task == "ranking":
            field, whole = "label", train.get_label()
            sampled = whole * _by_query(kept, train)
            # The objective keeps each query's ideal DCG from the first labels that it sees.
            other = "rank:map" if objective.name == "rank:ndcg" else "rank:ndcg"
            names = self._params.keys() & {"objective", *objective.parameters}
            rebuild(model, {"objective": other}, {name: self._params[name] for name in names})
        else:
            field, whole = "weight", train.get_weight()
            sampled = whole * kept if len(whole) else kept.astype(np.float32)
        train.set_float_info(field, sampled)
        del kept, sampled
        try:
            yield
        finally:  # a search goes on with this matrix after a trial has failed
            train.set_float_info(field, whole)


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
