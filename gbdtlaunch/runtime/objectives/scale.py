"""Finds when the scale of the weights or labels keeps trees from splitting.

XGBoost compares sums over rows with fixed limits, such as `min_child_weight`, whose defaults suit
weights and labels near 1. Far from that it grows single leaves, and reports no error. A plan
refuses what cannot split, and a worker fails a run whose model turns out to have no split.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from .base import Params
from .defaults import with_defaults
from .labels import LabelScale
from .objective import objective_of

_LEAST_GAIN = 1e-6  # XGBoost makes no split that gains less, even with gamma=0
_MOST_GRADIENT = 1.8e19  # XGBoost squares a sum of gradients as a 32-bit float
PENALTIES = ("min_child_weight", "lambda", "alpha", "gamma")
# The scale is blamed only for a sum under these shares of its size with weights and labels near 1.
_SMALL, _VERY_SMALL = 1 / 4, 1 / 50


class ScaleFault(NamedTuple):
    cause: str
    place: str
    remedy: str


@dataclass(frozen=True)
class TreeSums:
    """Estimates of the sums over the rows that a first tree is grown on."""

    labels: LabelScale
    params: Params
    share: float = 1.0  # the share of the rows in one model; copies raise it, experts lower it
    # With an offset or a parent model, the labels do not tell how far off the predictions start.
    starts_at_intercept: bool = True
    measured_hessian: float = math.inf

    def faults(self, slack: float = 1.0) -> Iterator[ScaleFault]:
        """Yield the reasons why trees cannot split. A `slack` above 1 includes near misses."""
        objective, labels = objective_of(self.params), self.labels
        if not labels.rows:
            cause = "every training row has a weight of 0, so there is nothing to learn from"
            yield ScaleFault(cause, "--weight", "Check the column, or leave --weight out.")
        elif (
            labels.standard_deviation and objective.task != "ranking"
        ):  # ranking normalises its sums
            if why := objective.hopeless_scale(labels):
                yield ScaleFault(why[0], f"-p objective={objective.name}", why[1])
                return
            yield from self._hessian_faults(slack)
            yield from self._gradient_faults(slack)

    @property
    def hessian_ratio(self) -> float:
        """The ratio of the hessians to those of weights and labels near 1."""
        if objective_of(self.params).task == "ranking" or not self.labels.standard_deviation:
            return 1.0
        return self._mean_weight * self._label_ratio

    @property
    def _mean_weight(self) -> float:
        return self.labels.weight / self.labels.rows

    @property
    def _sampled_weight(self) -> float:
        return self.labels.weight * self.share * self._value("subsample")

    @property
    def _usual_hessian(self) -> float:
        """The hessian at an ordinary scale. It allows for a rare class, whose hessian is small."""
        objective = objective_of(self.params)
        if objective.task == "regression":
            return objective.usual_hessian(self.params)
        return objective.hessian(self.labels, {**self.params, "scale_pos_weight": 1.0})

    @property
    def _label_ratio(self) -> float:
        objective, usual = objective_of(self.params), self._usual_hessian
        is_known = self.starts_at_intercept or not objective.hessian_follows_error
        hessian = objective.hessian(self.labels, self.params) if is_known else usual
        return min(hessian, self.measured_hessian / self._sampled_weight) / usual if usual else 1.0

    def _value(self, name: str) -> float:
        return float(with_defaults(self.params)[name])

    def _hessian_faults(self, slack: float) -> Iterator[ScaleFault]:
        total = self._sampled_weight * self._usual_hessian * self._label_ratio
        ratio = self.hessian_ratio
        # A split needs room for two leaves. Far from the usual scale, require room for eight.
        leaves = 8 if ratio < _VERY_SMALL else 2
        needs = {"min_child_weight": leaves, "lambda": 0.1}
        short = [name for name, times in needs.items() if total < slack * times * self._value(name)]
        if ratio >= _SMALL or not short:
            return
        setting = f"{short[0]}={self._value(short[0]):g}"
        if self._mean_weight <= self._label_ratio:
            why, remedy = self._of_weights()
        elif self.measured_hessian < math.inf and not self.starts_at_intercept:
            why = "the offsets are on another scale than the labels"
            remedy = "Give offsets as margins that predict about the labels' size"
        else:
            why, remedy = objective_of(self.params).small_hessian(self.labels, self.params)
        scaled = (
            f"-p {name}={self._value(name) * ratio:.1g}" for name in PENALTIES if self._value(name)
        )
        cause = f"{why}, so the hessians add up to {total:.2g}: too little to split with {setting}"
        if self._mean_weight <= self._label_ratio or not remedy:
            remedy = f"{remedy}, or set" if remedy else "Scale the limits with them:"
            remedy += f" {' '.join(scaled)}"
        yield ScaleFault(cause, f"-p {setting}", f"{remedy}.")

    def _gradient_faults(self, slack: float) -> Iterator[ScaleFault]:
        objective = objective_of(self.params)
        gain = objective.gain(self.labels, self.params)
        hessian = self._usual_hessian * self._label_ratio
        total_gain = self._sampled_weight * gain
        gradient = self._sampled_weight * math.sqrt(gain * hessian) / 2  # summed over half the rows
        is_by_weights = abs(math.log(self._mean_weight)) >= abs(math.log(gain or 1e-300))
        why, remedy = self._of_weights() if is_by_weights else self._of_labels()
        place = "--weight" if is_by_weights else "--label"
        if gradient * slack > _MOST_GRADIENT:
            cause = f"{why}, so the gain of a split overflows XGBoost's 32-bit floats"
            yield ScaleFault(cause, place, f"{remedy}.")
        if self._mean_weight * gain >= _SMALL:
            return
        if total_gain < slack * 100 * _LEAST_GAIN:
            cause = (
                f"{why}, so all splits together can gain only {total_gain:.2g}, and XGBoost makes "
                f"none that gains under {_LEAST_GAIN:g}, whatever gamma and min_child_weight are"
            )
            yield ScaleFault(cause, place, f"{remedy}.")
        for name, total in (("gamma", total_gain), ("alpha", gradient)):
            if total < slack * self._value(name):
                setting = f"{name}={self._value(name):g}"
                cause = f"{why}, so no split is worth the penalty of {setting}"
                yield ScaleFault(cause, f"-p {setting}", f"{remedy}, or lower {name}.")

    def _of_weights(self) -> tuple[str, str]:
        why = f"the weights are on a scale of {self._mean_weight:.2g}, and add up to "
        factor = 1 / self._mean_weight
        return f"{why}{self.labels.weight:.3g}", f"Multiply the weights by {factor:.3g}"

    def _of_labels(self) -> tuple[str, str]:
        deviation = self.labels.standard_deviation
        factor = 10.0 ** -math.floor(math.log10(deviation))
        why = f"the labels vary on a scale of {deviation:.2g}"
        return why, f"Multiply the labels by {factor:g}, and divide the predictions by it"
