"""The one set of classes and metrics that the models are scored by, or why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ...common.errors import Refused, did_you_mean
from ...common.text import listed
from ...config.objectives import misfits, reported_name
from ...data.preprocess.labels import class_numbers
from ...runtime.job import is_maximised
from ...runtime.objectives.objective import LabelRange, Objective, objective_of
from ..description import Description
from ..evaluation.metrics import score_names
from ..predicting.predictor import Predictor
from ..predicting.results import Results
from .slices import CELL

# The scores that count decisions, and of those the ones that count each class apart.
OF_POSITIVES, OF_EACH_CLASS = ("precision", "recall", "f1"), ("balanced_accuracy", "f1_macro")
DECISIONS = ("error", "merror", "accuracy", *OF_POSITIVES, *OF_EACH_CLASS)
_MAXIMISED = {"average_precision", "r2", "concordance", *DECISIONS} - {"error", "merror"}
_SUITS_EVERY_METRIC = LabelRange(1, 1, has_zero=False, integers=True)


@dataclass(frozen=True)
class Rules:
    """Both models get the first one's metrics, and its positive class."""

    about: Description  # the first model's, with any classes that only the other has
    params: dict[str, Any]
    metric: str
    # For each model: where its scores go among the common columns, and its decision threshold.
    columns: Sequence[Sequence[int]]
    thresholds: Sequence[float | None]

    @classmethod
    def of(cls, models: Sequence[Results], metric: str | None) -> Self:
        ours = models[0].predictor
        about, params = ours.about, dict(ours.params)
        columns, thresholds = [list(range(ours.width))], [each.threshold for each in models]
        trained = params.get("eval_metric") or [reported_name(ours.objective.loss, params)]
        metric = trained[-1] if metric is None else _checked(metric, params)
        params["eval_metric"] = [*trained, metric]
        for other in (each.predictor for each in models[1:]):
            _check_comparable(ours, other, metric)
            about, places = _with_classes_of(other, about)
            columns.append(places)
            if places == [1, 0] and (threshold := thresholds[1]) is not None:
                # Its positive class is our negative one, which it chooses at the threshold too.
                thresholds[1] = float(np.nextafter(1 - np.float32(threshold), np.float32(2)))
        return cls(about, params, metric, columns, thresholds)

    @property
    def objective(self) -> Objective:
        return objective_of(self.params)

    @property
    def higher_is_better(self) -> bool:
        return self.metric in _MAXIMISED or is_maximised(self.metric)

    def row_type(self, sliced_by: int = 0) -> np.dtype[Any]:
        """A row that every model has scored, with its value in each `--by` column."""
        shape = len(self.columns), len(self.about.classes or self.about.outputs)
        truth = [("label", "f8"), ("weight", "f8"), ("group", "u8")]
        return np.dtype([*truth, ("scores", "f4", shape), ("by", CELL, (sliced_by,))])


def _checked(metric: str, params: dict[str, Any]) -> str:
    place, objective = f"--metric {metric}", objective_of(params)
    name = reported_name(str(metric), params)
    # Coverage should be near its quantile, so neither more nor less of it is better.
    scores = [each for each in score_names(params) if "coverage" not in each]
    if name in scores:
        return name
    if name.partition("@")[0].removesuffix("-") not in objective.metrics:
        choices = list(dict.fromkeys([*scores, *objective.metrics]))
        remedy = f"{did_you_mean(name, choices, '')} Choose from {', '.join(choices)}."
        raise Refused(f"{objective.name} models cannot be ranked by this", place, remedy.strip())
    for problem in misfits(params | {"eval_metric": [name]}, _SUITS_EVERY_METRIC):
        remedy = f"Choose from {', '.join(scores)}."
        raise Refused(problem.cause, place, problem.remedy if "@" in problem.remedy else remedy)
    return name


def _check_comparable(ours: Predictor, other: Predictor, metric: str) -> None:
    for what, read in (
        ("task", lambda p: "survival" if p.objective.has_risk_sets else p.about.task),
        ("label", lambda p: p.about.encoding.label),
        ("group", lambda p: p.about.encoding.group if p.about.task == "ranking" else None),
    ):
        if read(ours) != read(other):
            cause = f"both models must have one {what}, and they have {read(ours)!r} and "
            raise Refused(f"{cause}{read(other)!r}", "--against", "Evaluate each by itself.")
    # A mean can be scored as one quantile or expectile, to see what that loss gains.
    is_mean = ours.width == other.width and not (ours.levels and other.levels)
    if _estimate(ours) != _estimate(other) and not is_mean:
        cause = f"the models must predict the same, not {_estimate(ours)} and {_estimate(other)}"
        raise Refused(cause, "--against", "Evaluate each by itself.")
    if metric == "logloss" and not other.objective.estimates_label:
        cause = f"logloss requires probabilities, which {other.objective.name} does not give"
        raise Refused(cause, "--against", "Add --metric accuracy.")


def _estimate(predictor: Predictor) -> str:
    return f"{predictor.objective.loss}s {predictor.levels}" if predictor.levels else "the mean"


def _with_classes_of(other: Predictor, about: Description) -> tuple[Description, list[int]]:
    """Add the classes that only the other model knows, and say where all of its classes are."""
    if not (about.classes and (theirs := other.about.classes)):
        return about, list(range(other.width))
    found: list[int | None] = [None] * len(theirs)
    if about.has_text_classes == other.about.has_text_classes:
        found = class_numbers(theirs, about.classes)
    new = [each for each, place in zip(theirs, found, strict=True) if place is None]
    is_ambiguous = len(set(found) - {None}) + len(new) < len(theirs)
    if len(new) == len(theirs) or (new and about.task == "binary") or is_ambiguous:
        spelled = (listed(list(map(str, each))) for each in (about.classes, theirs))
        cause = "the models' classes must match, and they are {} against {}".format(*spelled)
        raise Refused(cause, "--against", "Evaluate each by itself.")
    later = iter(range(len(about.classes), len(about.classes) + len(new)))
    places = [next(later) if place is None else place for place in found]
    return replace(about, classes=[*about.classes, *new]), places
