"""Whether the losses of a sweep's variants can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ...runtime.job import is_maximised
from ...runtime.model_file.decision import caveat

# Data options that leave the validation rows, their labels and their weights as they are.
_NEUTRAL_OPTIONS = (
    *("drop", "keep", "categorical", "sample_negatives"),
    *("shards", "shard_format", "order"),
)
_NEUTRAL_WITH_VALIDATION_FILE = ("source", "sample", "seed")
# Hyperparameters that change what a metric measures, but not its name.
_METRIC_PARAMS = {
    "expectile": "expectile_alpha",
    "mphe": "huber_slope",
    "ndcg": "ndcg_exp_gain",
    "quantile": "quantile_alpha",
}


@dataclass(frozen=True)
class Scoring:
    """What a run's loss measures: the metric, the model, and the rows that are scored."""

    metric: str = ""  # with its channel, as in validation-rmse
    model: dict[str, Any] = field(default_factory=dict)  # the Dataset and the model's options
    conditions: dict[str, Any] = field(default_factory=dict)  # options that change what is measured

    @classmethod
    def of(cls, metric: str, config: Mapping[str, Any]) -> Self:
        """The Scoring of a point, from its resolved config."""
        recipe = config["provenance"]["recipe"]
        neutral: tuple[str, ...] = _NEUTRAL_OPTIONS
        if isinstance(recipe.get("validation"), str):
            neutral += _NEUTRAL_WITH_VALIDATION_FILE
        conditions = {f"data.{key}": value for key, value in recipe.items() if key not in neutral}
        if param := _METRIC_PARAMS.get(metric.partition("-")[2].partition("@")[0].rstrip("-")):
            conditions[param] = config["model"]["params"].get(param)
        return cls(
            metric, {"dataset": config["provenance"]["dataset"], **config["model"]}, conditions
        )

    @property
    def is_maximised(self) -> bool:
        return is_maximised(self.metric, bool(self.model.get("maximize")))

    @property
    def caveat(self) -> str:
        """Words for a loss that is not that of the delivered model."""
        return caveat(self.metric, bool(self.model.get("calibrate")), self.is_refitted)

    @property
    def is_refitted(self) -> bool:
        return bool(self.model.get("refit"))

    @property
    def is_validated(self) -> bool:
        return self.metric.startswith("validation-")


def why_incomparable(scorings: Sequence[Scoring]) -> str | None:
    """Why the variants' losses cannot be compared. None if they can, or if all train one model."""
    first = scorings[0]
    if all(each.model == first.model for each in scorings):
        return None
    keys = dict.fromkeys(key for each in scorings for key in each.conditions)
    unequal = [
        k for k in keys if any(s.conditions.get(k) != first.conditions.get(k) for s in scorings)
    ]
    metrics = dict.fromkeys(each.metric for each in scorings)
    if not all(each.is_validated for each in scorings):
        cause = "with no validation rows, the training loss favours the one that overfits most"
        remedy = "Shard with --validation 0.2."
    elif len(metrics) > 1:
        cause = f"their losses are different metrics ({', '.join(metrics)})"
        remedy = "Give them all one metric, with -p eval_metric=NAME."
    elif unequal:
        cause = f"what {first.metric} measures changes with {' and '.join(unequal)}"
        remedy = "Score their models on one table and one metric, with `gbdtlaunch predict`."
    elif len({each.is_refitted for each in scorings}) > 1:
        cause = f"{first.metric} is measured before the refit, and so cannot show its effect"
        remedy = "Compare the models on other rows, with `gbdtlaunch evaluate`."
    elif not first.is_refitted and any(each.caveat for each in scorings):
        cause = f"{first.metric} is measured before calibration, which changes it"
        remedy = "Rank them by -p eval_metric=aucpr, or compare models with `gbdtlaunch evaluate`."
    else:
        return None
    return f"The variants cannot be compared: {cause}. {remedy}"
