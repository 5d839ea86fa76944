"""Seeds that let every round draw samples of its own, on any version of XGBoost."""

from typing import Any

import numpy as np
import xgboost

from ..job import Job, is_hist_on_cpu, is_sampled
from ..util.hashing import derived_seed
from ..util.xgboost_version import XGBOOST_VERSION

# Until 3.2, a round is seeded by the iteration that it is given.
_SEEDS_BY_OWN_ROUNDS = XGBOOST_VERSION >= (3, 3)
_FOR_UPDATER = ("tree_method", "max_cached_hist_node")


def seed_from_round(seed: int, first_round: int) -> int:
    """The seed for a new booster whose trees will follow `first_round` earlier rounds.

    From 3.3, XGBoost seeds a round by the number of rounds that its booster holds, so a new
    booster would draw the samples of round 0 again.
    """
    return derived_seed(seed, first_round) if _SEEDS_BY_OWN_ROUNDS and first_round else seed


def draw_columns_by_round(train: xgboost.DMatrix, job: Job) -> None:
    """Give the columns equal weights, with which XGBoost draws them from the round's stream."""
    if not (_SEEDS_BY_OWN_ROUNDS or job.sparse):  # weights are slow for very many columns
        train.set_info(feature_weights=np.ones(train.num_col(), np.float32))


class RoundSeeder:
    """Makes the samples that XGBoost draws in a round follow from that round's seed alone.

    Until 3.2, a booster's first round takes a few numbers from the round's stream to set up its
    tree updater, which then draws columns from a stream that no checkpoint holds. A new updater
    for each round avoids this, but allocates its histograms anew, which can double a round's time.
    So where we can, we `draw_columns_by_round`, and later rounds skip those few numbers too.
    """

    def __init__(self, model: xgboost.Booster, params: dict[str, Any], job: Job) -> None:
        self._model, self._seed, self._rounds = model, params.get("seed", 0), 0
        self._updater_params = {name: params[name] for name in _FOR_UPDATER if name in params}
        self._is_needed = not _SEEDS_BY_OWN_ROUNDS and is_sampled(params) and is_hist_on_cpu(params)
        self._is_dart = params.get("booster") == "dart"
        # Dart and vector leaves take their numbers in another order.
        has_vector_leaves = params.get("multi_strategy") == "multi_output_tree"
        self._renews_updater = self._is_dart or has_vector_leaves or job.sparse
        if self._is_needed and not self._renews_updater:
            # A thread's boosters share the stream. A round of this one seeds it, and takes as many
            # numbers as setting up does: one for `subsample`, and those for a tree's columns.
            blank = np.zeros((2, len(job.categories)))
            self._two_rows = xgboost.DMatrix(blank, np.zeros(2), nthread=1)
            draw_columns_by_round(self._two_rows, job)
            own = {"seed_per_iteration": True, "subsample": 0.5, "nthread": 1, "base_score": 0}
            own |= {"seed": self._seed, "colsample_bytree": params.get("colsample_bytree", 1)}
            self._skipper = xgboost.Booster(own, [self._two_rows])
            self._skipper.update(self._two_rows, 0)

    def start(self, iteration: int) -> None:
        """Call this just before the booster's round. It is a collective call."""
        if self._is_dart:  # where we compute the gradients, it drops trees before XGBoost seeds
            self._model.set_param({"seed": derived_seed(self._seed, iteration)})
        if not self._is_needed:
            return
        if self._renews_updater:
            rebuild(self._model, {"tree_method": "approx"}, self._updater_params)
        elif self._rounds:
            if self._rounds == 1:
                self._model.set_param({"seed_per_iteration": False})
            self._skipper.update(self._two_rows, iteration)
        self._rounds += 1


def rebuild(model: xgboost.Booster, other: dict[str, Any], own: dict[str, Any]) -> None:
    """Make XGBoost build a part anew, by switching to another and back to all its `own` parameters.

    `Booster.reset` would also drop the cached predictions, and every tree would be walked again.
    """
    model.set_param(other)
    model.save_config()  # XGBoost applies parameters only when it next needs them
    model.set_param(own)
