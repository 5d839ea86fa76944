"""The `model` section: what is trained."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from ..declaration import TRAINING, Option
from ..threshold import Threshold
from ..values import Reference
from .base import UNSTORED, Section

Gate = Literal["learned", "uniform"]

MAX_EXPERTS, MAX_MEMBERS = 128, 16

# The options that name code. No config holds them, and a run records only their checksums.
FUNCTION_OPTIONS = ("objective_function", "metric_function")


class MemberSpec(Section):
    """One of the models that are averaged, with the hyperparameters that are its own."""

    rounds: Annotated[int, Field(ge=1)]
    params: dict[str, Any] = Field(default={})


class ModelSpec(Section):
    rounds: Annotated[
        int,
        Field(ge=1),
        Option(TRAINING, "N", "Boosting rounds, unless --preset chooses them.", common=True),
    ] = 100
    params: Annotated[
        dict[str, Any],
        Option(
            TRAINING,
            "KEY=VALUE",
            "XGBoost's hyperparameters, under any of their names.",
            flag="-p",
            common=True,
        ),
    ] = Field(default={})
    # The trials that a search averaged, best first. `rounds` and `params` are those of the best.
    members: Annotated[list[MemberSpec], Field(max_length=MAX_MEMBERS)] | None = None
    preset: Annotated[
        Literal["auto", "xgboost"] | None,
        Option(
            TRAINING,
            "",
            "auto chooses hyperparameters from the table, and the rounds by early stopping; "
            "xgboost keeps XGBoost's defaults. By default auto, unless you give --rounds or a "
            "hyperparameter that it would choose.",
            common=True,
        ),
    ] = None
    from_: Annotated[
        Reference | None,
        Field(alias="from"),
        Option(
            TRAINING,
            "RUN|MODEL",
            "Continue this model for --rounds more, with its hyperparameters. Implies --like.",
        ),
    ] = None
    refit: Annotated[
        bool | None,
        Option(
            TRAINING,
            "",
            "Once the validation rows have chosen the rounds, train again on them too. By default "
            "only on rows that were set aside, and in tune with --validation FRACTION.",
            flag="--refit/--no-refit",
        ),
    ] = None
    threshold: Annotated[
        Threshold | None,
        Option(
            TRAINING,
            "P|RULE",
            "Predict the positive class from this probability, or from one chosen on the "
            "validation rows for f1, precision=P or recall=P.",
        ),
    ] = None
    calibrate: Annotated[
        bool | None,
        Option(
            TRAINING,
            "",
            "Fit the probabilities to the validation rows, by Platt scaling.",
            flag="--calibrate/--no-calibrate",
        ),
    ] = None
    objective_function: Annotated[
        SkipJsonSchema[str | Callable[..., Any] | None],
        UNSTORED,
        Option(
            TRAINING,
            "FILE.py:NAME",
            "Your own loss: f(margin, label) gives (gradient, hessian). The link is unchanged.",
            also=("resume",),
        ),
    ] = None
    metric_function: Annotated[
        SkipJsonSchema[str | Callable[..., Any] | None],
        UNSTORED,
        Option(
            TRAINING,
            "FILE.py:NAME",
            "Your own metric of the validation rows: f(prediction, label, weight) gives a number. "
            "Early stopping and tuning go by it.",
            also=("resume",),
        ),
    ] = None
    maximize: Annotated[
        bool | None, Option(TRAINING, "", "A higher value of --metric-function is better.")
    ] = None
    experts: Annotated[
        Annotated[int, Field(ge=1, le=MAX_EXPERTS)] | None,
        Option(
            TRAINING,
            "K",
            "Divide the rows among K independent models. This changes the model.",
        ),
    ] = None
    gate: Annotated[
        Gate | None,
        Option(TRAINING, "", "Route rows to experts by a small tree (default), or at random."),
    ] = None
