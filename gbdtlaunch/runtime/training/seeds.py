"""Seeds that let every round draw samples of its own, on any version of XGBoost."""

from typing import Any

import xgboost

from ..job import is_hist_on_cpu, is_sampled
from ..util.hashing import derived_seed

# Until 3.2, a round is seeded by the iteration that it is given.
_SEEDS_BY_OWN_ROUNDS = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 3)


def seed_from_round(seed: int, first_round: int) -> int:
    """The seed for a new booster whose trees will follow `first_round` earlier rounds.

    From 3.3, XGBoost seeds a round by the number of rounds that its booster holds, so a new
    booster would draw the samples of round 0 again.
    """
    return derived_seed(seed, first_round) if _SEEDS_BY_OWN_ROUNDS and first_round else seed


def restart_sampler(model: xgboost.Booster, params: dict[str, Any]) -> None:
    """Make the samples that XGBoost draws next follow from the round's seed alone.

    Until 3.2, the tree updater seeds a random stream of its own in the first round that it sees.
    No checkpoint holds that stream, so every round gets a new updater, as a resumed one does.
    """
    if not _SEEDS_BY_OWN_ROUNDS and is_sampled(params) and is_hist_on_cpu(params):
        rebuild(model, "tree_method", "hist", "approx")


def rebuild(model: xgboost.Booster, name: str, value: str, other: str) -> None:
    """Make XGBoost build anew the part that a parameter selects, by switching away and back.

    `Booster.reset` would also drop the cached predictions, and every tree would be walked again.
    """
    model.set_param(name, other)
    model.save_config()  # XGBoost applies parameters only when it next needs them
    model.set_param(name, value)
