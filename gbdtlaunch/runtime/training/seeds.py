"""Seeds that let every round draw samples of its own, on any version of XGBoost."""

import xgboost

from ..util.hashing import derived_seed

# Until 3.2, a round is seeded by the iteration that it is given.
_SEEDS_BY_OWN_ROUNDS = tuple(map(int, xgboost.__version__.split(".")[:2])) >= (3, 3)


def seed_from_round(seed: int, first_round: int) -> int:
    """The seed for a new booster whose trees will follow `first_round` earlier rounds.

    From 3.3, XGBoost seeds a round by the number of rounds that its booster holds, so a new
    booster would draw the samples of round 0 again.
    """
    return derived_seed(seed, first_round) if _SEEDS_BY_OWN_ROUNDS and first_round else seed
