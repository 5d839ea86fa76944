"""Tells whether a running trial can still come near the best ones.

Optuna's median rule compares trials early on, when a score mostly shows how fast a trial learns.
It would prune the shallow and regularised trials, which start slowly and often end best.
"""

from collections.abc import Sequence

_FEWEST_ROUNDS = 20  # over which a pace is measured. A trial that is flat for so long stops early
_HORIZON = 4  # a trial is given this many times the rounds that it has had


def best_hope(scores: Sequence[float], limit: int, maximises: bool) -> float | None:
    """The score that a trial would reach if it kept the pace of its last quarter.

    Gains shrink from round to round, so this flatters it. None while it is too early to tell.
    """
    rounds, better = len(scores), max if maximises else min
    if rounds <= (window := max(_FEWEST_ROUNDS, rounds // 4)):
        return None
    now, before = better(scores), better(scores[:-window])
    return now + (now - before) / window * min(_HORIZON * rounds, limit - rounds)
