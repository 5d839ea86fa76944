"""The scores of several targets: each one's own, as in `rmse_price`, and their mean, as `rmse`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from ..description import Description
from ..predicting.predictor import Floats
from .losses import ROOT_MEANS, Doubles
from .metrics import Scorer


class TargetScorer(Scorer):
    """A target is scored on the rows that have its label, whichever others they lack."""

    def __init__(
        self, about: Description, threshold: float | None, params: Mapping[str, Any]
    ) -> None:
        self._labels = about.encoding.labels
        self._scorers = [Scorer(each, threshold, params) for each in about.targets]

    def add(self, scores: Floats, labels: Doubles, *others: Any, **named: Any) -> None:
        """`labels` has a column for each target."""
        parts = np.hsplit(scores, len(self._scorers))
        for scorer, its_scores, its_labels in zip(self._scorers, parts, labels.T, strict=True):
            scorer.add(its_scores, its_labels, *others, **named)

    def merge(self, later: Self) -> None:
        for scorer, later_scorer in zip(self._scorers, later._scorers, strict=True):
            scorer.merge(later_scorer)

    def notices(self) -> list[str]:
        return [
            f"{name}: {notice}"
            for name, scorer in zip(self._labels, self._scorers, strict=True)
            for notice in scorer.notices()
        ]

    def scores(self) -> dict[str, float]:
        return joined_scores(self._labels, [each.scores() for each in self._scorers])


def scorer_for(about: Description, threshold: float | None, params: Mapping[str, Any]) -> Scorer:
    return (TargetScorer if about.encoding.more_labels else Scorer)(about, threshold, params)


def joined_scores(labels: Sequence[str], scores: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """The overall scores, of those that every target has, and then each target's own."""
    shared = [name for name in scores[0] if all(name in each for each in scores)]
    found = {name: float(overall(name, [each[name] for each in scores])) for name in shared}
    pairs = zip(labels, scores, strict=True)
    return found | {f"{name}_{label}": value for label, its in pairs for name, value in its.items()}


def overall(name: str, by_target: Any) -> Any:
    """The mean over the targets, which are the first axis. A root is taken last, as in training."""
    if name in ROOT_MEANS:
        return np.sqrt(np.mean(np.square(by_target), axis=0))
    return np.mean(by_target, axis=0)
