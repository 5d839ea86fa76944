"""Predicts where the preset's early stopping will end, as its limit is far above most runs."""

import math
from dataclasses import replace

from ..jobs.estimates.workload import Workload
from ..runtime.refit import growth
from .calibration import Calibration, Figures
from .probe import Probe

_ROUNDS_BY_ROWS = 0.5  # assumed: the best round grows as this power of the rows


def likely_workload(work: Workload, probe: Probe, calibration: Calibration) -> Workload:
    """The workload with the rounds of a finished run of it, or else those the probe suggests."""
    if finished := calibration.finished_like(work):
        return finished
    patience, best = work.growth.early_stopping_rounds or 0, 0.0
    for timing in (probe.small, probe.large):
        if timing.best_round:
            scaled = timing.best_round * math.pow(work.rows / timing.rows, _ROUNDS_BY_ROWS)
            has_stopped = timing.best_round + patience <= len(timing.round_seconds)
            # A sample that was still improving gives only a lower bound.
            best = scaled if has_stopped else max(best or work.rounds, scaled)
    best = best or work.rounds
    refit = best * growth(work.rows, work.rows + work.validation_rows)
    rounds = {
        "rounds": min(work.rounds, round(best) + patience),
        "refit_rounds": min(work.refit_rounds, round(refit)),
    }
    return work.model_copy(update=rounds)


def up_to(likely: Figures, most: Figures) -> Figures:
    """The likely figures, with ranges that reach those of a run to the limit."""
    return {
        name: replace(figure, high=max(figure.high, most[name].high))
        for name, figure in likely.items()
    }
