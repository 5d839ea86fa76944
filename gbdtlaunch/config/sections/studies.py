"""The `sweep` and `tune` sections."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from ..declaration import SEARCH, SWEEP, Accepts, Option
from ..values import as_list, ascending
from .base import Count, Factor, Section
from .model import MAX_MEMBERS

MAX_TRIALS, MAX_FOLDS = 10_000, 20
_AXIS = (
    Field(min_length=1),
    BeforeValidator(as_list),
    AfterValidator(ascending),
    Accepts(str | int),
)


class SweepSpec(Section):
    instances: Annotated[tuple[Count, ...], *_AXIS] | None = None
    factors: Annotated[
        Annotated[tuple[Factor, ...], *_AXIS] | None,
        Option(SWEEP, "1,2,4,8", "How many copies of the training rows to try.", adds_up=False),
    ] = None
    repeats: Annotated[
        int,
        Field(ge=1, le=100),
        Option(SWEEP, "N", "Runs of each point, for a median and a spread."),
    ] = 1
    vary: Annotated[
        dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]],
        Option(SWEEP, "KEY=A,B", "Values to try for any other key, such as max_bin."),
    ] = Field(default={})


class TuneSpec(Section):
    trials: Annotated[
        int,
        Field(ge=1, le=MAX_TRIALS),
        Option(
            SEARCH,
            "N",
            "How many sets of parameters to try. The first is your own.",
            also=("resume",),
            common=True,
        ),
    ] = 30
    folds: Annotated[
        Annotated[int, Field(ge=2, le=MAX_FOLDS)] | None,
        Option(SEARCH, "K", "Cross-validate each trial, in place of --validation.", common=True),
    ] = None
    space: Annotated[
        dict[str, Any],
        Option(
            SEARCH,
            "KEY=RANGE",
            "What to search, in place of the default space: LOW:HIGH, LOW:HIGH:log or A,B.",
            common=True,
        ),
    ] = Field(default={})
    average: Annotated[
        int,
        Field(ge=1, le=MAX_MEMBERS),
        Option(
            SEARCH,
            "N",
            "Average up to N good trials in one model, if that scores better. 1 gives the best "
            "trial alone.",
            common=True,
        ),
    ] = 4
    # Values to try before any are drawn. The default space comes with its own.
    portfolio: list[dict[str, Any]] | None = None
