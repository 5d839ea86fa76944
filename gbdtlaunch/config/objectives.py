"""Which objectives, metrics and labels belong together."""

import ctypes
import re
from collections.abc import Iterator
from typing import Any

from ..common.errors import Problem, did_you_mean
from ..runtime.objectives.labels import (
    ABOVE_MINUS_ONE,
    ANY,
    GRADES,
    NOT_NEGATIVE,
    POSITIVE,
    ZERO_OR_ONE,
    Domain,
    LabelRange,
)
from ..runtime.objectives.objective import objective_of

# XGBoost averages these over its workers, so the built-in algorithm reports only a mean.
APPROXIMATE_METRICS = frozenset({"auc", "aucpr"})

_METRIC_LABELS = {
    "ndcg": NOT_NEGATIVE,
    "map": ZERO_OR_ONE,
    "pre": ZERO_OR_ONE,
    "rmsle": ABOVE_MINUS_ONE,
    "poisson-nloglik": NOT_NEGATIVE,
    "tweedie-nloglik": NOT_NEGATIVE,
    "gamma-nloglik": POSITIVE,
    "gamma-deviance": POSITIVE,
    "mape": Domain("other than 0", lambda labels: not labels.has_zero),
}
_LEVELS = ("quantile", "expectile")  # each has an objective, a metric and a list of alphas
_DECIMAL = re.compile(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_CUT_OFF = (r"[1-9][0-9]{0,8}", "a whole number from 1 to 999999999")
# What may follow the @ of a reported name: a pattern, and the same in words.
_ARGUMENTS = {
    "error": (r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?", "a threshold between -999999 and 999999"),
    "tweedie-nloglik": (r"1\.[0-9]+", "a power from 1 to 1.99999"),
    **dict.fromkeys(("ndcg", "map", "pre"), _CUT_OFF),
}


def reported_name(metric: str, params: dict[str, Any]) -> str:
    """The spelling of a metric that XGBoost both accepts and reports its scores under.

    XGBoost reads a threshold or a power as a 32-bit float, and prints six digits of it.
    """
    if metric == "tweedie-nloglik":
        metric += f"@{params.get('tweedie_variance_power', 1.5)}"
    name, _, argument = metric.partition("@")
    if name not in ("error", "tweedie-nloglik") or not _DECIMAL.fullmatch(argument):
        return metric
    printed = f"{name}@{ctypes.c_float(float(argument)).value or 0:g}"
    # At power 1 Tweedie's distribution is Poisson's, and XGBoost's formula for it gives NaN.
    return {"error@0.5": "error", "tweedie-nloglik@1": "poisson-nloglik"}.get(printed, printed)


def misfits(params: dict[str, Any], found: LabelRange) -> Iterator[Problem]:
    """Yield each conflict among the objective, its metrics and the labels."""
    objective = objective_of(params)
    name, span = objective.name, f"these run from {found.low:g} to {found.high:g}"
    if not objective.labels.holds(found):
        cause = f"{name} needs labels {objective.labels.description}, and {span}"
        yield Problem(cause, f"-p objective={name}", "Choose another objective or label.")
        return
    score, allowed = params.get("base_score"), objective.link.base_scores
    if score is not None and not allowed.holds(LabelRange(score, score, not score)):
        cause = f"{name} needs a base_score {allowed.description}"
        yield Problem(cause, f"-p base_score={score}", "Leave it out to have it estimated.")

    weighs_positives = "scale_pos_weight" in objective.parameters
    if weighs_positives and params.get("scale_pos_weight", 1) != 1 and not ZERO_OR_ONE.holds(found):
        cause = "scale_pos_weight needs labels of 0 and 1, and some of these are fractions"
        place = f"-p scale_pos_weight={params['scale_pos_weight']}"
        yield Problem(cause, place, "Leave it out. To weigh rows, use --weight.")
    if params.get("ndcg_exp_gain") and not GRADES.holds(found):
        cause = f"exponential gains need labels {GRADES.description}, and {span}"
        yield Problem(cause, "-p ndcg_exp_gain=true", "Leave it out, to have linear gains.")

    possible = [each for each in objective.metrics if _METRIC_LABELS.get(each, ANY).holds(found)]
    choose = f"With {name} and these labels, choose from {', '.join(possible)}."
    for metric in params["eval_metric"]:
        place = f"-p eval_metric={metric}"
        # A closing minus makes a query with no relevant row score 0, and not 1.
        unsigned = metric.removesuffix("-") if objective.task == "ranking" else metric
        bare, has_argument, argument = unsigned.partition("@")
        labels = _METRIC_LABELS.get(bare, ANY)
        if bare not in objective.metrics or (has_argument and bare not in _ARGUMENTS):
            remedy = f"{did_you_mean(metric, possible, '')} {choose}".strip()
            yield Problem(f"{metric!r} is not a metric for {name}", place, remedy)
        elif has_argument and not re.fullmatch(_ARGUMENTS[bare][0], argument):
            yield Problem(
                f"{metric!r} is not a metric", place, f"After the @, give {_ARGUMENTS[bare][1]}."
            )
        elif not labels.holds(found):
            yield Problem(f"{bare} needs labels {labels.description}, and {span}", place, choose)
        else:
            for kind in _LEVELS:
                if len(params.get(f"{kind}_alpha", [])) > 1 and not bare == kind == objective.loss:
                    cause = f"several {kind}s need reg:{kind}error, and the metric {kind!r} alone"
                    yield Problem(cause, place, f"Use those, or one {kind}_alpha.")

    for kind in _LEVELS:
        alphas, flag = params.get(f"{kind}_alpha"), f"-p {kind}_alpha"
        is_needed = kind in objective.metrics and kind in (objective.loss, *params["eval_metric"])
        if is_needed and (not alphas or alphas != sorted(set(alphas))):
            cause = f"the {kind} loss needs its {kind}s, in ascending order"
            yield Problem(cause, flag, f"Give one such as {flag}=0.9.")
