"""Choose the numbers of shards and validation rows, and check the hold-out options."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, get_args

from ...common.errors import Refused
from ...common.text import count
from ...config.options import flag
from ...config.spec import MAX_SHARDS, DataSpec
from .holdout.summary import HoldOutOption

DEFAULT_SHARDS = 24


def check_divides(shards: int | None, instances: Sequence[int]) -> None:
    """Refuse shards that do not divide evenly, since the busiest instance would slow all others."""
    step = math.lcm(*instances)
    if step > MAX_SHARDS:
        cause = f"these counts divide no shard count up to the limit of {MAX_SHARDS:,}"
        raise Refused(cause, "--instances", "Use counts with common factors, such as 1,2,4,8.")
    if shards is not None and shards % step:
        below = shards // step * step
        nearest = " or ".join(f"--shards {near}" for near in (below, below + step) if near)
        raise Refused(uneven(shards, instances), "--shards", f"Use {nearest}.")


def uneven(shards: int, instances: Sequence[int]) -> str:
    misfits = " or ".join(str(number) for number in instances if shards % number)
    return f"{count(shards, 'shard')} cannot be divided evenly among {misfits} instances"


def usual_shards(instances: Sequence[int]) -> int:
    step = math.lcm(*instances)
    return math.ceil(DEFAULT_SHARDS / step) * step


def choose_shards(
    shards: int | None, instances: Sequence[int], rows: int, place: str, unit: str
) -> int:
    """Choose or check the shard count. In ranking, `rows` counts groups, which cannot be split."""
    if shards is None:
        shards = usual_shards(instances)
        if shards > rows:
            # A tiny table: keep as many of the common instance counts possible as it allows.
            steps = [math.lcm(*instances, common) for common in (8, 4, 2, 1)]
            shards = next((rows // step * step for step in steps if step <= rows), steps[-1])
    if shards > rows:
        cause = f"{count(rows, f'training {unit}')} cannot fill {shards} shards"
        raise Refused(cause, place, f"Use at most {rows} shards, and no more instances than that.")
    return shards


def hold_out_option(spec: DataSpec, folds: int | None) -> HoldOutOption | None:
    """The option that chooses the validation rows; None if they are random or come from a file."""
    given: list[HoldOutOption] = [
        n for n in get_args(HoldOutOption) if getattr(spec, n) is not None
    ]
    if spec.gap and spec.split_by is None:
        raise Refused("--gap requires --split-by", "--gap", "Name the column of times.")
    amounts = {
        "--validation": spec.validation,
        "--validation-where": spec.validation_where,
        "--folds": folds,
    }
    by_column = [flag(name) for name in given if name != "validation_where"]
    for rivals in (list(map(flag, given)), [n for n in amounts if amounts[n] is not None]):
        if len(rivals) > 1:
            cause = f"{' and '.join(rivals)} each choose the validation rows"
            raise Refused(cause, rivals[-1], "Give only one of them.")
    if given == ["split_group"] and not any(amounts.values()) and has_target_encoding(spec.types):
        return None  # nothing is held out, but the encoding is cross-fitted by entity
    if by_column and not folds and not isinstance(spec.validation, float):
        cause = "this option requires a share of the table to hold out"
        raise Refused(cause, by_column[0], "Give --validation a fraction, such as 0.2.")
    return given[0] if given else None


def for_all_rows(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options for a search's final model: those of the folds, without the hold-out.

    A target encoding stays cross-fitted by entity, or the model would not be the one validated.
    """
    by_entity = has_target_encoding(options.get("types"))
    dividing = {"split_by", "gap"} if by_entity else {"split_by", "gap", "split_group"}
    return {name: value for name, value in options.items() if name not in dividing}


def has_target_encoding(types: Mapping[Any, str] | None) -> bool:
    return "target" in (types or {}).values()


def held_out_counts(class_rows: Sequence[int], fraction: float, place: str) -> list[int]:
    """Each class's share of the validation rows. Every class keeps a row to train on."""
    rows = sum(class_rows)
    held = [min(math.floor(fraction * size), max(size - 1, 0)) for size in class_rows]
    most_owed = sorted(range(len(held)), key=lambda c: held[c] - fraction * class_rows[c])
    able = [c for c in most_owed if held[c] < class_rows[c] - 1]
    for c in able[: max(0, round(fraction * rows) - sum(held))]:
        held[c] += 1
    if not sum(held):
        cause = f"a fraction of {fraction} holds out none of {count(rows, 'row')}"
        raise Refused(cause, place, "Raise --validation, or give it a file.")
    return held
