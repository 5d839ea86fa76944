"""Each family of losses: its intercept, and the size of its hessians and gains."""

import math
from typing import Any

from .base import LOGIT, Objective, Params, TrainingLabels, logit
from .labels import LabelScale

_EPSILON = 1e-6


class SquaredError(Objective):
    def gain(self, labels: LabelScale, params: Params) -> float:
        return labels.standard_deviation**2


class AbsoluteError(Objective):
    refits_leaves = True

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return labels.quantiles([0.5])[0]


class QuantileError(Objective):
    refits_leaves = True

    def quantiles(self, params: Params) -> list[float]:
        return list(params.get("quantile_alpha", []))

    def intercept(self, labels: TrainingLabels, params: Params) -> list[float]:
        return labels.quantiles(self.quantiles(params))


class ExpectileError(SquaredError):
    """Squared error, weighted by alpha above the prediction and by 1 - alpha below it.

    Given several alphas, XGBoost fits the lowest expectile and the gaps above it. Their steps add
    up, so that many alphas diverge, and on small labels the gaps never move. So each expectile
    gets an output of its own, and they are sorted, as quantiles are.
    """

    since = (3, 3)

    def levels(self, params: Params) -> list[float]:
        return list(params.get("expectile_alpha", []))

    def has_own_gradients(self, params: Params) -> bool:
        return len(self.levels(params)) > 1

    def for_xgboost(self, params: Params) -> dict[str, Any]:
        if not self.has_own_gradients(params):
            return dict(params)
        kept = {name: value for name, value in params.items() if name not in self.parameters}
        return kept | {"objective": "reg:squarederror", "num_target": self.output_count(params)}

    def intercept(self, labels: TrainingLabels, params: Params) -> list[float]:
        return labels.expectiles(self.levels(params))

    def usual_hessian(self, params: Params) -> float:
        alpha = self.levels(params)[0]
        return 2 * alpha * (1 - alpha)


class PseudoHuberError(SquaredError):
    hessian_follows_error = True

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return labels.quantiles([0.5])[0]

    def hessian(self, labels: LabelScale, params: Params) -> float:
        """Only rows within about `huber_slope` of the prediction have a sizeable hessian."""
        slope = float(self.parameter("huber_slope", params))
        return 1 / (1 + 2 * self._usual_error(labels, params) / slope)

    def small_hessian(self, labels: LabelScale, params: Params) -> tuple[str, str]:
        error, slope = self._usual_error(labels, params), self.parameter("huber_slope", params)
        why = f"the labels' errors are on a scale of {error:.2g}, far above huber_slope={slope:g}"
        return why, f"Set -p huber_slope={error:.1g}"

    @staticmethod
    def _usual_error(labels: LabelScale, params: Params) -> float:
        start = params.get("base_score", labels.median)
        return math.hypot(labels.median_deviation, start - labels.median)


class SquaredLogError(Objective):
    # XGBoost raises a smaller hessian to this, which shortens the steps on labels above 1,000.
    _LEAST_HESSIAN = 1e-6

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return labels.quantiles([0.5])[0]

    def hessian(self, labels: LabelScale, params: Params) -> float:
        return max(1 / (1 + labels.median) ** 2, self._LEAST_HESSIAN)

    def gain(self, labels: LabelScale, params: Params) -> float:
        return (labels.standard_deviation / (1 + labels.median)) ** 2

    def small_hessian(self, labels: LabelScale, params: Params) -> tuple[str, str]:
        return f"the labels are on a scale of {labels.median:.2g}", self._remedy

    def hopeless_scale(self, labels: LabelScale) -> tuple[str, str] | None:
        if (1 + labels.median) ** 2 * self._LEAST_HESSIAN < 400:  # steps this many times too short
            return None
        cause = (
            f"the labels are on a scale of {labels.median:.2g}, where the hessians of {self.name} "
            "are too small for min_child_weight, and its steps too short whatever that is"
        )
        return cause, f"{self._remedy}."

    @property
    def _remedy(self) -> str:
        return "Train reg:squarederror on log(1 + label), which is the same loss, or use reg:gamma"


class Tweedie(Objective):
    """The variance is the mean to a power, which is 1 for Poisson's and 2 for the gamma."""

    def power(self, params: Params) -> float:
        return float(self.parameter("tweedie_variance_power", params))

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return labels.means[0] or _EPSILON

    def hessian(self, labels: LabelScale, params: Params) -> float:
        return math.pow(labels.mean, 2 - self.power(params))

    def gain(self, labels: LabelScale, params: Params) -> float:
        return labels.standard_deviation**2 / math.pow(labels.mean or 1, self.power(params))


class Poisson(Tweedie):
    default_max_delta_step = 0.7

    def power(self, params: Params) -> float:
        return 1.0

    def hessian(self, labels: LabelScale, params: Params) -> float:
        """XGBoost multiplies Poisson's hessian by the exponential of `max_delta_step`."""
        step = params.get("max_delta_step", self.default_max_delta_step)
        return labels.mean * math.exp(min(step, 80))


class Gamma(Tweedie):
    def power(self, params: Params) -> float:
        return 2.0


class Cox(Objective):
    estimates_label, compares_rows, needs_all_rows = False, True, True
    has_risk_sets = True

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return 1.0  # only ratios of hazards have a meaning


class AcceleratedFailureTime(Objective):
    estimates_label, has_bounds = False, True
    # XGBoost raises a density below 1e-12 to that, and a time's density shrinks as the time grows.
    _LONGEST_TIME = 1e9

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return labels.likeliest_time(params)

    def usual_hessian(self, params: Params) -> float:
        return 0.5 / float(self.parameter("aft_loss_distribution_scale", params)) ** 2

    def hopeless_scale(self, labels: LabelScale) -> tuple[str, str] | None:
        if labels.median < self._LONGEST_TIME:
            return None
        cause = f"the times are on a scale of {labels.median:.2g}, too large for {self.loss}"
        return cause, "Give durations, and not timestamps, in a unit such as hours or days."


class Logistic(Objective):
    child_weights = (0.2, 30)

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        """The positive class's share of the weight, after `scale_pos_weight` has multiplied it."""
        share = labels.means[0]
        positive = share * float(self.parameter("scale_pos_weight", params))
        probability = min(max(positive / (positive + 1 - share), _EPSILON), 1 - _EPSILON)
        return probability if self.link is LOGIT else logit(probability)

    def usual_hessian(self, params: Params) -> float:
        return 0.2

    def hessian(self, labels: LabelScale, params: Params) -> float:
        positive = labels.mean * float(self.parameter("scale_pos_weight", params))
        return positive * (1 - labels.mean) / (positive + 1 - labels.mean)

    def small_hessian(self, labels: LabelScale, params: Params) -> tuple[str, str]:
        if (weight := self.parameter("scale_pos_weight", params)) < 1:
            return f"scale_pos_weight={weight:g} leaves the positive rows little weight", ""
        return super().small_hessian(labels, params)


class BinaryLogistic(Logistic):
    task = "binary"


class Hinge(Objective):
    task, estimates_label = "binary", False

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return 2 * labels.means[0] - 1


class Softmax(Objective):
    task, child_weights = "multiclass", (0.1, 10)

    def intercept(self, labels: TrainingLabels, params: Params) -> list[float]:
        margins = [math.log(share + _EPSILON) for share in labels.means]
        mean = math.fsum(margins) / len(margins)
        return [margin - mean for margin in margins]

    def usual_hessian(self, params: Params) -> float:
        """A tree for all the classes adds their hessians up."""
        is_one_tree = params.get("multi_strategy") == "multi_output_tree"
        return 0.5 if is_one_tree else 1 / float(params["num_class"])

    def hessian(self, labels: LabelScale, params: Params) -> float:
        """Return an upper bound, because a `LabelScale` does not have the classes' shares."""
        is_one_tree = params.get("multi_strategy") == "multi_output_tree"
        return 2.0 if is_one_tree else 0.5


class LambdaRank(Objective):
    task, estimates_label, compares_rows = "ranking", False, True
    child_weights = (0.01, 10)

    def intercept(self, labels: TrainingLabels, params: Params) -> float:
        return 0.0

    def usual_hessian(self, params: Params) -> float:
        return 0.2
