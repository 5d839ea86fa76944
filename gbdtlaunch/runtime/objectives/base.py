"""The interface of an objective: its labels, parameters, link, intercept, metrics and scores."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, Protocol

from .labels import ANY, INSIDE_UNIT, POSITIVE, Domain, LabelScale

Task = Literal["binary", "multiclass", "regression", "ranking"]
Params = Mapping[str, Any]

ERRORS = ("rmse", "mae", "mape", "mphe", "rmsle", "quantile")
VALUE_SCORES = ("rmse", "mae", "r2")


@dataclass(frozen=True)
class Link:
    """The function that XGBoost applies to `base_score` to get a margin."""

    base_scores: Domain
    at_margin_zero: float
    margin: Callable[[float], float]


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


IDENTITY, LOGIT, LOG = (
    Link(ANY, 0.0, float),
    Link(INSIDE_UNIT, 0.5, logit),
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
class Objective:
    """A loss that XGBoost can minimise. The defaults are those of squared error."""

    name: str
    loss: str  # the metric that is reported unless others are asked for
    metrics: tuple[str, ...] = ERRORS  # the metrics that training can report
    scores: tuple[str, ...] = VALUE_SCORES  # see `score_names`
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
            return tuple(name for name in self.scores if name not in VALUE_SCORES)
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


def target_count(params: Params) -> int:
    """The number of a row's labels."""
    return int(params.get("num_target", 1))
