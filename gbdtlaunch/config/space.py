"""The space of a search: the values that each hyperparameter may take."""

import math
from collections.abc import Mapping
from typing import Any

from ..common.errors import Problem, did_you_mean, refuse
from ..runtime.objectives.defaults import DART_DEFAULTS, TREE_DEFAULTS, with_defaults
from .hyperparameters import ALIASES, READERS
from .relevance import OBJECTIVE_DEFAULTS, why_unused

# {"choices": [...]}, or {"low": a, "high": b, "log": bool} with both ends included.
Dimension = dict[str, Any]
Space = dict[str, Dimension]

# The hyperparameters that can be searched, with XGBoost's defaults (None if the default depends on
# other settings). The rest change how a trial is scored or run, so trials that differed in them
# could not be compared.
_SEARCHABLE_OF_OBJECTIVES = {
    name: default
    for name, default in OBJECTIVE_DEFAULTS.items()
    if name not in ("expectile_alpha", "huber_slope", "ndcg_exp_gain", "quantile_alpha")
}
SEARCHABLE: dict[str, Any] = dict(
    sorted((TREE_DEFAULTS | DART_DEFAULTS | _SEARCHABLE_OF_OBJECTIVES).items())
)

_SYNTAX = "Write KEY=LOW:HIGH, KEY=LOW:HIGH:log or KEY=A,B."


def own_values(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    """The user's value, or the default, of each searched hyperparameter, in range or not."""
    values = SEARCHABLE | with_defaults(params)
    return {name: values[name] for name in space}


def check_effect(space: Space, params: Mapping[str, Any]) -> None:
    """Refuse to search a parameter that the model ignores, which would waste the trials."""
    refuse(
        [
            Problem(why[0], f"--space {name}={spelled(dimension)}", why[1])
            for name, dimension in space.items()
            if extremes(dimension) != [SEARCHABLE[name]] and (why := why_unused(name, params))
        ]
    )


def read_space(given: Mapping[str, Any]) -> Space:
    """Check a space and give each hyperparameter its canonical name, raising all problems."""
    space: Space = {}
    problems = []
    for key, values in given.items():
        name = ALIASES.get(key, key)
        try:
            _check_name(key, name, space)
            space[name] = _dimension(name, values)
        except ValueError as error:
            problems.append(Problem(error.args[0], f"--space {key}={values}", error.args[1]))
    refuse(problems)
    return space


def _check_name(key: str, name: str, space: Space) -> None:
    listing = f"These can be searched: {', '.join(SEARCHABLE)}."
    if name not in READERS:
        remedy = did_you_mean(key, [*SEARCHABLE, *ALIASES], listing)
        raise ValueError(f"{key!r} is not a hyperparameter", remedy)
    if name in ("num_round", "early_stopping_rounds"):
        raise ValueError("the number of rounds cannot be searched", "Limit it with --rounds.")
    if name not in SEARCHABLE:
        raise ValueError(f"all trials must have the same {key}", f"Set it with -p. {listing}")
    if name in space:
        raise ValueError(f"{name} is given under two of its names", "Give only one of them.")


def _dimension(name: str, given: Any) -> Dimension:
    def read(value: Any) -> Any:
        try:
            return READERS[name](value.strip() if isinstance(value, str) else value)
        except ValueError as error:
            cause = f"{name} must be {error.args[0]}, not {value!r}"
            raise ValueError(cause, error.args[1] if error.args[1:] else _SYNTAX) from None

    if isinstance(given, tuple):
        remedy = 'Give a range as "LOW:HIGH" or "LOW:HIGH:log", and choices as a list.'
        raise ValueError("a tuple could be a range, or choices", remedy)
    if not (isinstance(given, str) and ":" in given):
        choices = given.split(",") if isinstance(given, str) else given
        choices = choices.tolist() if hasattr(choices, "tolist") else choices  # as from numpy
        choices = list(choices) if isinstance(choices, list | range) else [choices]
        if not choices:
            raise ValueError("there is nothing to choose from", _SYNTAX)
        return {"choices": list(dict.fromkeys(map(read, choices)))}

    *ends, scale = parts = [part.strip() for part in given.split(":")]
    ends, is_log = (ends, True) if scale == "log" else (parts, False)
    if len(ends) != 2:
        raise ValueError("this is not a range", _SYNTAX)
    low, high = map(read, ends)
    if isinstance(low, str | bool):
        raise ValueError(f"{name} is not a number, so it has no range", "List it as KEY=A,B.")
    if low >= high:
        raise ValueError(
            "a range must rise from LOW to HIGH", "Put the lower end first, or fix a value with -p."
        )
    if is_log and low <= 0:
        raise ValueError("a log scale cannot reach 0", "Start above 0, or leave out :log.")
    return {"low": low, "high": high, "log": is_log}


def spelled(dimension: Dimension) -> str:
    """Format a dimension in the syntax of `--space`."""
    if "choices" in dimension:
        return ",".join(map(str, dimension["choices"]))
    ends = [str(dimension[end]).removesuffix(".0") for end in ("low", "high")]
    return ":".join([*ends, "log"] if dimension["log"] else ends)


def extremes(dimension: Dimension) -> list[Any]:
    """The ends of a range, or all the choices."""
    return list(dimension.get("choices") or (dimension["low"], dimension["high"]))


def combinations(space: Space) -> float:
    """How many different trials there can be."""

    def values(dimension: Dimension) -> float:
        if "choices" in dimension:
            return len(dimension["choices"])
        low, high = extremes(dimension)
        return high - low + 1 if isinstance(low, int) else math.inf

    return math.prod(map(values, space.values()))
