"""Class-parallel boosting: every worker holds all rows, and grows the trees of its own classes.

A round's trees are independent once the gradients are known, and the gradients need only the
margins of all classes. So workers exchange margins and finished trees, and no histograms.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ...job import is_sampled
from ...model_file.categories import forest_of
from ...model_file.forest import Forest
from ...objectives.base import Objective
from ...objectives.user_loss import UserLoss
from ...util import ubjson
from ...util.hashing import derived_seed
from ...util.xgboost_version import XGBOOST_VERSION
from .. import collective
from ..evaluation import without_features
from ..row_sample import RowSample
from ..seeds import seed_from_round

Margins = NDArray[np.float32]  # rows by classes
Matrices = dict[str, xgboost.DMatrix]  # by channel

_NOT_FOR_TREES = ("num_class", "eval_metric")
# A grower's objective is never evaluated, but `approx` bins anew only if its hessian can vary.
_ANY_OBJECTIVE = {"objective": "binary:logistic", "base_score": 0.5}
_MIN_HESSIAN = np.float32(1e-16)
# XGBoost 3.5 changed two of softmax's formulas, which `_Softmax.gradients` must follow.
_IS_3_5_OR_LATER = XGBOOST_VERSION >= (3, 5)


class ClassParallelBooster:
    """Adds rounds to `model`, a multi-class booster that is empty or from a checkpoint.

    XGBoost must see no collective on the calling thread, or it would sum the histograms.
    """

    def __init__(
        self,
        model: xgboost.Booster,
        params: dict[str, Any],
        matrices: Matrices,
        collectively: collective.Caller,
        sample: RowSample | None = None,
        objective: Objective | None = None,
    ) -> None:
        """`sample` takes the place of XGBoost's own `subsample`."""
        self._params = params | {"subsample": 1} if sample else params
        self._matrices, self._collectively, self._sample = matrices, collectively, sample
        self._rank = collectively(xgboost.collective.get_rank)
        workers = collectively(xgboost.collective.get_world_size)
        bounds = [params["num_class"] * rank // workers for rank in range(workers + 1)]
        self._classes = range(bounds[self._rank], bounds[self._rank + 1])
        model.reset()  # XGBoost 3.5 predicts from a booster with no trees only after this
        self._margins = {
            channel: model.predict(matrix, output_margin=True)
            for channel, matrix in matrices.items()
        }
        self._softmax, self._objective = _Softmax(params, matrices), objective
        self._forest = Forest(model, params["num_class"], params.get("num_parallel_tree", 1))
        self._grower: _Grower | None = None

    def update(self, iteration: int) -> None:
        gradient, hessian = self._gradients()
        if self._sample:
            left_out = ~self._sample.kept(iteration)
            gradient[left_out], hessian[left_out] = 0, _MIN_HESSIAN  # as for a weight of 0
        trees: list[bytes] = []
        margins = {channel: np.zeros_like(known) for channel, known in self._margins.items()}
        for grower in self._growers(iteration):
            columns = _columns(grower.classes, self._classes[0])
            grown = grower.grow(iteration, gradient[:, columns], hessian[:, columns])
            trees += self._forest.numbered(grown, grower.classes[0])
            for channel, table in margins.items():
                table[:, _columns(grower.classes)] = grower.margins(channel)
        self._margins = {
            channel: self._collectively(collective.merge_disjoint, table)
            for channel, table in margins.items()
        }
        self._forest.add_round(self._collectively(collective.allgather_bytes, b"".join(trees)))

    def _gradients(self) -> tuple[Margins, Margins]:
        """The gradients and hessians of this worker's classes."""
        margins, train = self._margins["train"], self._matrices["train"]
        if not isinstance(self._objective, UserLoss):
            return self._softmax.gradients(margins, self._classes)
        both = self._objective.gradients(margins, train.get_label(), train.get_weight())
        gradient, hessian = (each[:, _columns(self._classes)].copy() for each in both)
        return gradient, hessian

    def _growers(self, iteration: int) -> Iterator["_Grower"]:
        """Yield the boosters that grow this worker's trees in a round.

        One booster for all its classes is fastest, as it keeps its buffers between trees.
        But its trees draw from one random stream, so a class's samples would depend on which
        classes share its worker. If XGBoost samples, each class gets a new booster every round.
        """
        seed = seed_from_round(self._params.get("seed", 0), iteration)
        given = self._params | {"seed": seed}, self._matrices, self._margins
        if is_sampled(self._params):
            yield from (_Grower(range(each, each + 1), *given) for each in self._classes)
        else:
            self._grower = self._grower or _Grower(self._classes, *given)
            yield self._grower

    def evaluate(self, iteration: int) -> str:
        """Return a line like `Booster.eval_set`'s. It is rank 0's, so that all stop together."""
        line = self._softmax.evaluate(self._margins, iteration) if self._rank == 0 else ""
        return b"".join(self._collectively(collective.allgather_bytes, line.encode())).decode()

    def scoring(self) -> tuple[xgboost.Booster, Matrices]:
        """A booster, and matrices on which it predicts what the model does."""
        return self._softmax.scoring(self._margins)

    def save_raw(self) -> bytearray:
        """Return the model so far as an ordinary multi-class model, in UBJSON."""
        return self._forest.save_raw()


class _Grower:
    """Grows the trees of some classes from given gradients, as a booster with a target for each."""

    def __init__(
        self,
        classes: range,
        params: dict[str, Any],
        matrices: Matrices,
        margins: dict[str, Margins],
    ) -> None:
        self.classes, self._matrices = classes, matrices
        seed = derived_seed(params.get("seed", 0), classes[0])
        own = {"num_target": len(classes), "seed": seed, **_ANY_OBJECTIVE}
        shared = {name: value for name, value in params.items() if name not in _NOT_FOR_TREES}
        self._booster = xgboost.Booster(shared | own, list(matrices.values())).reset()
        for channel, matrix in matrices.items():
            matrix.set_base_margin(margins[channel][:, _columns(classes)])
        self.margins("train")  # fills the prediction cache, which growing a tree only adds to

    def grow(self, iteration: int, gradient: Margins, hessian: Margins) -> list[dict[str, Any]]:
        self._booster.boost(self._matrices["train"], iteration, grad=gradient, hess=hessian)
        last_round = self._booster[self._booster.num_boosted_rounds() - 1]
        return list(forest_of(ubjson.loads(last_round.save_raw("ubj")))["trees"])

    def margins(self, channel: str) -> Margins:
        margins = self._booster.predict(self._matrices[channel], output_margin=True)
        return margins.reshape(-1, len(self.classes))


class _Softmax:
    """Computes gradients and metrics from margins, by giving them to boosters with no trees."""

    def __init__(self, params: dict[str, Any], matrices: Matrices) -> None:
        self._matrices = {channel: without_features(m) for channel, m in matrices.items()}
        empty = {"base_score": 1, "nthread": params["nthread"]}
        scoring = {name: params[name] for name in ("objective", "num_class", "eval_metric")}
        self._scorer = xgboost.Booster(empty | scoring, list(self._matrices.values())).reset()
        # Poisson's link gives us XGBoost's exp. numpy's differs in the last bit, which is enough
        # to change a split, and with it every later tree.
        poisson = {"objective": "count:poisson", "num_target": params["num_class"]}
        self._exp = xgboost.Booster(empty | poisson, [self._matrices["train"]]).reset()
        self._labels = matrices["train"].get_label()[:, None]
        weights = matrices["train"].get_weight()
        self._weights = weights[:, None] if len(weights) else np.float32(1)

    def gradients(self, margins: Margins, classes: range) -> tuple[Margins, Margins]:
        """Compute the gradients and hessians in XGBoost's order of operations and precision."""
        rows = self._matrices["train"]
        # Before 3.5, XGBoost starts its maximum at the smallest positive float.
        floor = -np.inf if _IS_3_5_OR_LATER else 0
        rows.set_base_margin(margins - margins.max(axis=1, keepdims=True, initial=floor))
        powers = self._exp.predict(rows)
        totals = powers.sum(axis=1, keepdims=True, dtype=np.float64).astype(np.float32)
        p = powers[:, _columns(classes)] / totals
        error = p - (self._labels == np.array(classes, np.float32))
        hessian = np.abs(error) if _IS_3_5_OR_LATER else 2 * p * (1 - p)
        return error * self._weights, np.maximum(hessian * self._weights, _MIN_HESSIAN)

    def scoring(self, margins: dict[str, Margins]) -> tuple[xgboost.Booster, Matrices]:
        for channel, matrix in self._matrices.items():
            matrix.set_base_margin(margins[channel])
        return self._scorer, self._matrices

    def evaluate(self, margins: dict[str, Margins], iteration: int) -> str:
        scorer, matrices = self.scoring(margins)
        return scorer.eval_set([(matrix, name) for name, matrix in matrices.items()], iteration)


def _columns(classes: range, first: int = 0) -> slice:
    """The classes' columns in a table that starts at class `first`. A slice avoids a copy."""
    return slice(classes.start - first, classes.stop - first)
