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
from ...runtime.objectives.base import Objective
from ...runtime.objectives.labels import LabelRange
from ...runtime.objectives.objective import objective_of
from ...runtime.shards.layout import RowLayout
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
    targets: Sequence["Rules"] = ()  # of several labels: the rules of each, as if it were alone
    own_params: Sequence[dict[str, Any]] = ()  # a likelihood is that of each model's own noise

    @classmethod
    def of(cls, models: Sequence[Results], metric: str | None) -> Self:
        if any(each.predictor.about.encoding.more_labels for each in models):
            return cls._of_targets(models, metric)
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
        own = [each.predictor.params for each in models]
        return cls(about, params, metric, columns, thresholds, own_params=own)

    @classmethod
    def _of_targets(cls, models: Sequence[Results], metric: str | None) -> Self:
        """The models may have their labels in any order."""
        ours, orders = models[0].predictor, [m.predictor.about.encoding.labels for m in models]
        if {*(labels := orders[0])} != {*orders[-1]}:
            cause = f"both models must have the same labels, and they have {listed(labels)} against"
            raise Refused(f"{cause} {listed(orders[-1])}", "--against", "Evaluate each by itself.")
        metric, ending = _without_label(metric, labels, ours.params)
        targets = {name: cls.of([_alone(each, name) for each in models], metric) for name in labels}
        first = targets[labels[0]]
        starts = {name: number * first.about.width for number, name in enumerate(labels)}
        columns = [
            [starts[name] + column for name in order for column in targets[name].columns[model]]
            for model, order in enumerate(orders)
        ]
        whole = replace(first, about=ours.about, metric=first.metric + ending, columns=columns)
        return replace(whole, targets=[*targets.values()])

    @property
    def judged_targets(self) -> list[int]:
        """Of several targets, those that the metric is of."""
        names = [f"{each.metric}_{each.about.encoding.label}" for each in self.targets]
        return [names.index(self.metric)] if self.metric in names else [*range(len(names))]

    @property
    def objective(self) -> Objective:
        return objective_of(self.params)

    @property
    def higher_is_better(self) -> bool:
        metric = self.targets[0].metric if self.targets else self.metric
        return metric in _MAXIMISED or is_maximised(metric)

    def row_type(self, sliced_by: int = 0) -> np.dtype[Any]:
        """A row that every model has scored, with its value in each `--by` column."""
        shape = len(self.columns), self.about.width
        truth = [*truth_fields(self.about.encoding.layout), ("group", "u8")]
        return np.dtype([*truth, ("scores", "f4", shape), ("by", CELL, (sliced_by,))])


def truth_fields(layout: RowLayout) -> list[Any]:
    """The fields of a stored row that its scores are measured against."""
    upper = [("upper", "f8")] if layout.has_upper else []
    return [("label", "f8", layout.label_shape), *upper, ("weight", "f8")]


def _alone(model: Results, label: str) -> Results:
    number = model.predictor.about.encoding.labels.index(label)
    return replace(model, predictor=model.predictor.of_target(number))


def _without_label(
    metric: str | None, labels: Sequence[str], params: dict[str, Any]
) -> tuple[str | None, str]:
    """Split one target's metric, such as rmse_price, before its label. A mean has no ending."""
    if metric is None or metric in score_names(params):
        return metric, ""
    endings = [f"_{name}" for name in labels if str(metric).endswith(f"_{name}")]
    ending = max(endings, key=len, default="")
    return str(metric).removesuffix(ending), ending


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
        ("upper bound", lambda p: p.about.encoding.label_upper),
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
