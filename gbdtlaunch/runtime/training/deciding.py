"""Fit a binary model's calibration, and choose its threshold, on the validation rows.

Each worker streams its validation shards through the finished model into a histogram of bounded
size. Merged histograms do not depend on who read which row, so neither does the Decision.
"""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..job import Job
from ..model_file.decision import Calibration, Decision
from ..objectives.auc import Histogram, ThresholdCurve
from ..objectives.objective import objective_of
from ..objectives.outputs import class_probabilities
from ..shards.reading import read_shard
from ..shards.rows import Rows
from ..supervise.reporter import Reporter
from .collective import sum_over_workers

Floats = NDArray[np.float32]
Model = bytes | bytearray

_LARGEST_MARGIN = 80.0  # whose odds a 32-bit float still holds
_DIGITS = 6  # of a calibration. Later ones may depend on the order of a sum, or on the processor
_ROUNDING = 1e-12  # so that 9 rows of 10 reach a target of 0.9, whatever their weights


class CannotDecide(Exception):
    """The validation rows cannot give what was asked for."""


class ValidationRows:
    """One worker's part of the validation rows. Every worker must make one, and call it alike."""

    def __init__(self, job: Job, model: Model, rank: int) -> None:
        self._job, self._rank = job, rank
        self._booster = xgboost.Booster({"nthread": job.threads}, [], bytearray(model))
        self._booster.num_features()  # configuring is collective, and a worker may have no shard

    def calibration(self) -> Calibration:
        def odds(rows: Rows) -> Floats:
            """A histogram takes no negative value, and probabilities would round to 1."""
            margins = self._predict(rows, "margin")
            return np.asarray(np.exp(margins.clip(-_LARGEST_MARGIN, _LARGEST_MARGIN)))

        histogram, class_rows = self._histogram(odds)
        return fit_calibration(histogram.curve(), *class_rows)

    def with_threshold(self, decision: Decision, rule: str) -> Decision:
        def probabilities(rows: Rows) -> Floats:
            """Bit for bit those of `predict`, so that the same rows reach the threshold."""
            if decision.calibration:
                return decision.calibration.probabilities(self._predict(rows, "margin"))
            by_margin = not objective_of(self._job.params).applies_inverse_link
            outputs = self._predict(rows, "margin" if by_margin else "value")
            return class_probabilities(outputs[:, None], by_margin)[:, 1]

        return choose_threshold(decision, rule, self._histogram(probabilities)[0])

    def _histogram(self, score: Callable[[Rows], Floats]) -> tuple[Histogram, list[int]]:
        """The scores of all the workers' rows, and how many are negative and positive."""
        histogram, class_rows = Histogram(), np.zeros(2, np.int64)
        for rows in self._blocks():
            is_positive = rows.label == 1
            histogram.add(is_positive, score(rows), rows.weight_or_ones.copy())
            class_rows += np.bincount(is_positive, minlength=2)
        if not (class_rows := sum_over_workers(class_rows)).all():
            raise CannotDecide(
                "--threshold and --calibrate need validation rows of both classes with a weight "
                "above 0. Hold out more rows"
            )
        return histogram.merged_over_workers(), class_rows.tolist()

    def _blocks(self) -> Iterator[Rows]:
        job = self._job
        assert job.validation
        for number in sorted(job.validation.summarised_by(self._rank)):
            with read_shard(job, job.validation.shards[number]) as blocks:
                yield from filter(len, (rows[rows.weight_or_ones > 0] for _, rows in blocks))

    def _predict(self, rows: Rows, kind: str) -> Floats:
        offsets = None if rows.offset is None else rows.offset.copy()
        found = self._booster.inplace_predict(
            rows.features, predict_type=kind, validate_features=False, base_margin=offsets
        )
        return np.asarray(found, np.float32).ravel()


def decide(job: Job, model: Model, rank: int) -> Decision:
    """The Decision that the job asks for, by its validation rows. It is collective."""
    rule = job.threshold if isinstance(job.threshold, str) else None
    decision = Decision(None if isinstance(job.threshold, str) else job.threshold)
    if not job.decides_by_validation:
        return decision
    rows = ValidationRows(job, model, rank)
    if job.calibrate:
        decision = replace(decision, calibration=rows.calibration())
    return rows.with_threshold(decision, rule) if rule else decision


def with_decision(model: Model, decision: Decision, reporter: Reporter) -> Model:
    """Put the Decision in the model file, and in the report that the run's status follows from."""
    if decision == Decision():
        return model
    with reporter.editing() as report:
        report.decision = asdict(decision)
    return decision.stored_in(model)


def fit_calibration(odds: ThresholdCurve, negative_rows: int, positive_rows: int) -> Calibration:
    """Platt's logistic regression of the labels on the margins.

    His targets are one row short of 0 and 1, which keeps the slope finite if the classes separate.
    """
    from scipy.optimize import minimize  # slow to import
    from scipy.special import expit

    positives = np.diff(odds.true_positives, prepend=0)
    negatives = np.diff(odds.false_positives, prepend=0)
    total = odds.true_positives[-1] + odds.false_positives[-1]
    shares = (positives + negatives) / total
    high, low = (positive_rows + 1) / (positive_rows + 2), 1 / (negative_rows + 2)
    targets = (positives * high + negatives * low) / total
    margins = np.log(odds.thresholds.astype(np.float64))
    mean = shares @ margins
    if len(margins) < 2 or targets @ (margins - mean) <= 0:
        raise CannotDecide(
            "--calibrate needs a model that gives the positive validation rows higher scores than "
            "the negative ones, and this one does not. Check the features and the hold-out"
        )
    spread = np.sqrt(shares @ (margins - mean) ** 2)
    inputs = np.stack([(margins - mean) / spread, np.ones(len(margins))])
    rate = targets.sum()
    scale = rate * (1 - rate)  # of the gradient, so that a rare class does not end the search early

    def loss(line: Any) -> tuple[float, Any]:
        log_odds = line @ inputs
        value = shares @ np.logaddexp(0, log_odds) - targets @ log_odds
        return value / scale, inputs @ (shares * expit(log_odds) - targets) / scale

    def hessian(line: Any) -> Any:
        chances = expit(line @ inputs)
        return (inputs * shares * chances * (1 - chances)) @ inputs.T / scale

    start, options = [0, np.log(rate / (1 - rate))], {"gtol": 1e-9}
    line = minimize(loss, start, method="trust-exact", jac=True, hess=hessian, options=options).x
    slope = line[0] / spread
    return Calibration(*(float(f"{each:.{_DIGITS}g}") for each in (slope, line[1] - slope * mean)))


def choose_threshold(decision: Decision, rule: str, histogram: Histogram) -> Decision:
    """`precision=P` takes the best recall at that precision or more; `recall=P` the reverse."""
    curve = histogram.curve()
    precision, recall = curve.precision, curve.recall
    name, _, target = rule.partition("=")
    if name == "f1":
        flagged = curve.true_positives + curve.false_positives
        cut = int(np.argmax(curve.true_positives / (flagged + curve.true_positives[-1])))
    else:
        bounded, free = (precision, recall) if name == "precision" else (recall, precision)
        if not len(allowed := np.flatnonzero(bounded >= float(target) - _ROUNDING)):
            raise CannotDecide(
                f"no threshold gives {rule} on the validation rows, where the highest is "
                f"{bounded.max():.3g}. Give --threshold a lower target, or f1"
            )
        cut = int(allowed[np.lexsort((bounded[allowed], free[allowed]))[-1]])
    # A histogram that has merged probabilities knows only the lowest of each bin.
    below = None if histogram.dropped else next(iter(curve.thresholds[cut + 1 :]), None)
    return replace(
        decision,
        threshold=_between(below, curve.thresholds[cut]),
        rule=rule,
        precision=float(f"{precision[cut]:.{_DIGITS}g}"),
        recall=float(f"{recall[cut]:.{_DIGITS}g}"),
    )


def _between(unflagged: Any, flagged: Any) -> float:
    """A short number about halfway between two 32-bit probabilities. Only `flagged` reaches it."""
    if unflagged is not None:
        middle = (float(unflagged) + float(flagged)) / 2
        for digits in range(3, 10):
            if unflagged < np.float32(threshold := float(f"{middle:.{digits}g}")) <= flagged:
                return threshold
    return float(str(flagged))
