"""Boosts several models side by side, and scores the mean of their margins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from ..model_file.averaging import average, interleave, turns
from .boosting import Boosting, Margins, Matrices
from .evaluation import for_booster
from .sampled_boosting import ANY_INTERCEPT, for_scoring


class MeanScorer:
    """A booster with no trees, and copies of the matrices whose base margins it scores."""

    def __init__(self, params: dict[str, Any], matrices: Matrices) -> None:
        self.scored: Matrices = {name: for_scoring(each) for name, each in matrices.items()}
        own = for_booster(params) | ANY_INTERCEPT
        self.scorer = xgboost.Booster(own, list(self.scored.values())).reset()

    def set_mean(self, channel: str, margins: Sequence[Margins]) -> None:
        self.scored[channel].set_base_margin(sum(margins) / len(margins))


class AverageBoosting(MeanScorer):
    """A round is a round of one member, in the order of `turns`. No member sees the others."""

    def __init__(
        self, members: Sequence[Boosting], rounds: Sequence[int], params: dict[str, Any], done: int
    ) -> None:
        """`rounds` has each member's own, and `done` counts those that they hold together."""
        super().__init__(params, members[0].scored)
        self._members, self._order, self._done = members, turns(rounds), done
        self._margins: dict[int, dict[str, Margins]] = {}

    def update(self, iteration: int) -> None:
        turn = self._order[iteration]
        self._members[turn].update(self._order[:iteration].count(turn))
        self._done = iteration + 1
        self._margins.pop(turn, None)
        for number, member in enumerate(self._members):
            if number not in self._margins:
                self._margins[number] = {
                    channel: margins_of(member.scorer, matrix)
                    for channel, matrix in member.scored.items()
                }
        for channel in self.scored:
            self.set_mean(channel, [self._margins[n][channel] for n in sorted(self._margins)])

    def save_raw(self) -> bytearray:
        """A checkpoint's model, whose leaves are not divided, as that would lose bits."""
        models = [member.save_raw() for member in self._members]
        return interleave(models, self._order[: self._done])

    def model(self) -> xgboost.Booster:
        return xgboost.Booster(model_file=average([each.save_raw() for each in self._members]))


def margins_of(booster: xgboost.Booster, matrix: xgboost.DMatrix, rounds: int = 0) -> Margins:
    """The margins after `rounds`, or after all. XGBoost goes on from those in its cache."""
    found = booster.predict(
        matrix, output_margin=True, validate_features=False, iteration_range=(0, rounds)
    )
    return np.asarray(found, np.float32)
