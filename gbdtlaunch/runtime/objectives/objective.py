"""The objectives: for each, its labels, parameters, link, intercept, metrics and scores.

Other modules ask an `Objective` what they need to know, and never test its name. Workers and
exported models ship this module, and `--help` loads it, so it imports only the standard library.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

Task = Literal["binary", "multiclass", "regression", "ranking"]
Params = Mapping[str, Any]

CENSORED_OBJECTIVE = "survival:aft"  # the one that --label-upper implies

_EPSILON = 1e-6


@dataclass(frozen=True)
class LabelRange:
    low: float
    high: float
    has_zero: bool
    integers: bool = False


@dataclass(frozen=True)
class Domain:
    """The labels for which an objective or a metric has a meaning."""

    description: str
    holds: Callable[[LabelRange], bool]


ANY = Domain("any number", lambda labels: True)
POSITIVE = Domain("above 0", lambda labels: labels.low > 0)
NOT_NEGATIVE = Domain("0 or more", lambda labels: labels.low >= 0)
ABOVE_MINUS_ONE = Domain("above -1", lambda labels: labels.low > -1)
UNIT = Domain("from 0 to 1", lambda labels: labels.low >= 0 and labels.high <= 1)
GRADES = Domain("that are whole, from 0 to 31", lambda r: r.integers and 0 <= r.low <= r.high <= 31)
ZERO_OR_ONE = Domain("of 0 and 1", lambda labels: labels.integers and UNIT.holds(labels))
INSIDE_UNIT = Domain("between 0 and 1", lambda labels: labels.low > 0 and labels.high < 1)


@dataclass(frozen=True)
class Link:
    """The function that XGBoost applies to `base_score` to get a margin."""

    base_scores: Domain
    at_margin_zero: float
    margin: Callable[[float], float]


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


IDENTITY, LOGIT, LOG = (
    Link(ANY, 0.0, float),
    Link(INSIDE_UNIT, 0.5, _logit),
    Link(POSITIVE, 1.0, math.log),
)


class TrainingLabels(Protocol):
    """What an intercept is estimated from. Rows count by their weights."""

    @property
    def means(self) -> Sequence[float]:
        """The share of each class of a multiclass task, or else the mean label alone."""

    def quantiles(self, shares: Sequence[float]) -> list[float]: ...

    def expectiles(self, levels: Sequence[float]) -> list[float]: ...

    def likeliest_time(self, params: Params) -> float:
        """The one prediction that best fits the bounds of censored labels."""


@dataclass(frozen=True)
class LabelScale:
    """The size of the training rows' weights and labels. A class's label is its index."""

    rows: int  # the number of rows whose weight is above 0
    weight: float  # the total weight
    mean: float
    standard_deviation: float
    median: float
    median_deviation: float  # the median distance from the median


_ERRORS = ("rmse", "mae", "mape", "mphe", "rmsle", "quantile")
_LIKELIHOODS = ("poisson-nloglik", "gamma-nloglik", "gamma-deviance", "tweedie-nloglik")
_AREAS = ("auc", "aucpr")
_VALUE_SCORES = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Objective:
    """A loss that XGBoost can minimise. The defaults are those of squared error."""

    name: str
    loss: str  # the metric that is reported unless others are asked for
    metrics: tuple[str, ...] = _ERRORS  # the metrics that training can report
    scores: tuple[str, ...] = _VALUE_SCORES  # see `score_names`
    labels: Domain = ANY
    link: Link = IDENTITY
    # The parameters that only some objectives take, with XGBoost's defaults (None if it has none).
    parameters: Params = field(default_factory=dict)
    # False where XGBoost predicts a margin or a class, so that probabilities are ours to compute.
    applies_inverse_link: bool = True
    # The first version of XGBoost in which it fits several labels; None if it takes only one.
    # Before that, it fails or, as pseudo-Huber does, silently mixes up the rows' gradients.
    several_targets_since: tuple[int, int] | None = None

    task: ClassVar[Task] = "regression"
    # False for a rank, a hazard ratio or hinge's 0 and 1, which have no residual or calibration.
    estimates_label: ClassVar[bool] = True
    compares_rows: ClassVar[bool] = False  # a row's gradient depends on other rows
    needs_all_rows: ClassVar[bool] = False  # a gradient depends on all rows, so none are divided
    has_risk_sets: ClassVar[bool] = False  # an event is compared with the rows that outlast it
    has_bounds: ClassVar[bool] = False  # the label is a lower bound, and each row has an upper one
    refits_leaves: ClassVar[bool] = False  # each leaf is reset to a quantile of its residuals
    hessian_follows_error: ClassVar[bool] = False  # the hessian depends on the residual's size
    has_known_hessian: ClassVar[bool] = True  # else `hessian` and `gain` say nothing of this loss
    since: ClassVar[tuple[int, int]] = (1, 0)  # the first version of XGBoost that has it
    default_max_delta_step: ClassVar[float] = 0.0
    child_weights: ClassVar[tuple[float, float]] = (1, 100)  # a search's range of min_child_weight

    def parameter(self, name: str, params: Params) -> Any:
        """The value of one of this objective's own parameters, or else its default."""
        return params.get(name, self.parameters[name])

    def score_names(self, params: Params) -> tuple[str, ...]:
        """The scores that `predict` and the report give. RMSE, MAE and R2 need a single output."""
        if len(self.levels(params)) > 1:
            return tuple(name for name in self.scores if name not in _VALUE_SCORES)
        return self.scores

    def quantiles(self, params: Params) -> list[float]:
        """The quantiles that the model predicts. The list is empty for other objectives."""
        return []

    def levels(self, params: Params) -> list[float]:
        """The quantiles or expectiles that the model predicts, each as an output of its own."""
        return self.quantiles(params)

    def output_count(self, params: Params) -> int:
        """The number of a row's margins: one for each class, level or target."""
        return params.get("num_class") or len(self.levels(params)) or target_count(params)

    def has_own_gradients(self, params: Params) -> bool:
        """Whether we compute the gradients, because XGBoost's would give a worse model."""
        return self.has_risk_sets

    def for_xgboost(self, params: Params) -> dict[str, Any]:
        """The hyperparameters as a booster takes them."""
        return dict(params)

    def intercept(self, labels: TrainingLabels, params: Params) -> float | list[float]:
        """The best constant prediction, as a `base_score`. A list has one for each output."""
        return labels.means[0]

    def usual_hessian(self, params: Params) -> float:
        """A row's typical hessian in the first rounds, with a weight of 1 and labels near 1."""
        return 1.0

    def hessian(self, labels: LabelScale, params: Params) -> float:
        """The mean hessian at the intercept on these labels, for each unit of weight."""
        return self.usual_hessian(params)

    def gain(self, labels: LabelScale, params: Params) -> float:
        """An estimate of the most that splits can gain on these labels, per unit of weight."""
        return 1.0

    def small_hessian(self, labels: LabelScale, params: Params) -> tuple[str, str]:
        """Say why `hessian` is small, with a remedy if one beats lowering min_child_weight."""
        return f"the labels are on a scale of {labels.mean:.2g}", ""

    def hopeless_scale(self, labels: LabelScale) -> tuple[str, str] | None:
        """The cause and the remedy, if no parameter can make this objective fit such labels."""
        return None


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
        return probability if self.link is LOGIT else _logit(probability)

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


_POSITIVE = _ERRORS + _LIKELIHOODS
_OF_BOUNDS = ("aft-nloglik", "interval-regression-accuracy")
_CLASS_WEIGHT = {"scale_pos_weight": 1.0}
_BINARY_SCORES = ("accuracy", "logloss", "auc", "average_precision", "precision", "recall", "f1")
_CLASS_SCORES = tuple(name for name in _BINARY_SCORES if name != "logloss")  # need no probability
_MULTICLASS: dict[str, Any] = {
    "metrics": ("mlogloss", "merror", *_AREAS),
    "scores": ("accuracy", "logloss", "balanced_accuracy", "f1_macro"),
    "parameters": {"multi_strategy": "one_output_per_tree"},
}
_RANKING: dict[str, Any] = {
    "metrics": ("ndcg", "map", "pre"),
    "scores": ("ndcg",),
    "parameters": {
        "lambdarank_normalization": True,
        "lambdarank_num_pair_per_sample": None,
        "lambdarank_pair_method": "topk",
        "lambdarank_score_normalization": True,
        "ndcg_exp_gain": True,
    },
}

_ALL = (
    BinaryLogistic(
        "binary:logistic",
        "logloss",
        ("logloss", "error", *_AREAS, "rmse", "mae"),
        _BINARY_SCORES,
        link=LOGIT,
        parameters=_CLASS_WEIGHT,
        several_targets_since=(3, 0),
    ),
    # The next two give XGBoost no probabilities, which its logloss needs.
    BinaryLogistic(
        "binary:logitraw",
        "error@0",
        ("error", *_AREAS),
        _BINARY_SCORES,
        parameters=_CLASS_WEIGHT,
        applies_inverse_link=False,
    ),
    Hinge("binary:hinge", "error", ("error", *_AREAS), _CLASS_SCORES),
    Softmax("multi:softprob", "mlogloss", **_MULTICLASS),
    Softmax("multi:softmax", "mlogloss", applies_inverse_link=False, **_MULTICLASS),
    SquaredError("reg:squarederror", "rmse", several_targets_since=(3, 0)),
    AbsoluteError("reg:absoluteerror", "mae", several_targets_since=(3, 0)),
    PseudoHuberError(
        "reg:pseudohubererror",
        "mphe",
        parameters={"huber_slope": 1.0},
        several_targets_since=(3, 2),
    ),
    QuantileError(
        "reg:quantileerror",
        "quantile",
        scores=(*_VALUE_SCORES, "pinball", "coverage"),
        parameters={"quantile_alpha": None},
    ),
    ExpectileError(
        "reg:expectileerror",
        "expectile",
        (*_ERRORS, "expectile"),
        (*_VALUE_SCORES, "expectile"),
        parameters={"expectile_alpha": None},
    ),
    SquaredLogError(
        "reg:squaredlogerror", "rmsle", labels=ABOVE_MINUS_ONE, several_targets_since=(3, 2)
    ),
    Logistic(
        "reg:logistic",
        "rmse",
        (*_ERRORS, "logloss"),
        labels=UNIT,
        link=LOGIT,
        parameters=_CLASS_WEIGHT,
        several_targets_since=(3, 0),
    ),
    Gamma(
        "reg:gamma",
        "gamma-deviance",
        _POSITIVE,
        (*_VALUE_SCORES, "gamma_deviance"),
        labels=POSITIVE,
        link=LOG,
        several_targets_since=(3, 0),
    ),
    Tweedie(
        "reg:tweedie",
        "tweedie-nloglik",
        _POSITIVE,
        (*_VALUE_SCORES, "tweedie_deviance"),
        labels=NOT_NEGATIVE,
        link=LOG,
        parameters={"tweedie_variance_power": 1.5},
        several_targets_since=(3, 2),
    ),
    Poisson(
        "count:poisson",
        "poisson-nloglik",
        _POSITIVE,
        (*_VALUE_SCORES, "poisson_deviance"),
        labels=NOT_NEGATIVE,
        link=LOG,
        several_targets_since=(3, 2),
    ),
    LambdaRank("rank:ndcg", "ndcg", labels=NOT_NEGATIVE, **_RANKING),
    LambdaRank("rank:pairwise", "ndcg", labels=NOT_NEGATIVE, **_RANKING),
    LambdaRank("rank:map", "map", labels=ZERO_OR_ONE, **_RANKING),
    Cox("survival:cox", "cox-nloglik", ("cox-nloglik",), ("concordance",), link=LOG),
    AcceleratedFailureTime(
        CENSORED_OBJECTIVE,
        "aft-nloglik",
        _OF_BOUNDS,
        ("concordance", *_OF_BOUNDS),
        labels=NOT_NEGATIVE,
        link=LOG,
        parameters={"aft_loss_distribution": "normal", "aft_loss_distribution_scale": 1.0},
    ),
)
OBJECTIVES: dict[str, Objective] = {objective.name: objective for objective in _ALL}

DEFAULT_OBJECTIVES: dict[Task, str] = {
    "binary": "binary:logistic",
    "multiclass": "multi:softprob",
    "regression": "reg:squarederror",
    "ranking": "rank:ndcg",
}


def objective_of(params: Params) -> Objective:
    return OBJECTIVES[params["objective"]]


def target_count(params: Params) -> int:
    """The number of a row's labels."""
    return int(params.get("num_target", 1))
