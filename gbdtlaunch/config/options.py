"""The flat options of the SDK and the command line, and their places in a spec."""

import reprlib
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from pydantic import ValidationError

from ..errors import Problem, did_you_mean, refuse
from .file import read_config
from .spec import (
    BackendName,
    ClusterSpec,
    DataSpec,
    DateOrder,
    DecimalMark,
    Distribution,
    Kind,
    ModelSpec,
    Order,
    Section,
    Spec,
    SweepSpec,
    Task,
)


class ReadingOptions(TypedDict, total=False):
    header: bool | None
    delimiter: str | None
    encoding: str | None
    skip_lines: int | None
    decimal: DecimalMark | None
    date_order: DateOrder | None
    names: Sequence[str] | None
    profile: str | None
    region: str | None


class DataOptions(ReadingOptions, total=False):
    config: str | PathLike[str] | None
    shards: int | None
    to: str | PathLike[str] | None
    label: str | int | None
    task: Task | None
    validation: Any
    order: Order | None
    seed: int | None
    weight: str | int | None
    group: str | int | None
    drop: Sequence[str | int] | None
    keep: Sequence[str | int] | None
    categorical: Sequence[str | int] | None
    positive: str | int | float | None
    types: Mapping[str | int, Kind] | None
    bad_rows: Literal["refuse", "skip"] | None
    where: str | None
    sample: float | None
    dedup: bool | None
    steps: Sequence[Callable[[Any], Any]] | None
    stack: str | None
    kms_key: str | None


class JobOptions(DataOptions, total=False):
    backend: BackendName | None
    rounds: int | None
    params: Mapping[str, Any] | None
    threads: int | None
    factor: int | None
    distribution: Distribution | None
    max_cost: float | None
    max_runtime: int | str | None
    role: str | None
    instance_type: str | None
    image_version: str | None
    mode: Literal["builtin"] | None
    spot: bool | None
    price: float | None
    subnets: Sequence[str] | None
    security_groups: Sequence[str] | None
    network_isolation: bool | None
    tags: Mapping[str, str] | None


_SECTIONS: dict[str, type[Section]] = {"data": DataSpec, "model": ModelSpec, "cluster": ClusterSpec}
_SECTION_OF = {name: section for section, kind in _SECTIONS.items() for name in kind.model_fields}


def flag(option: str) -> str:
    irregular = {"source": "DATA", "params": "-p", "tags": "--tag", "types": "--type"}
    return irregular.get(option, "--" + option.replace("_", "-"))


def check_names(options: Mapping[str, object], allowed: Sequence[str]) -> None:
    listing = f"The options are: {', '.join(allowed)}."
    refuse(
        [
            Problem("there is no such option", name, did_you_mean(name, allowed, listing))
            for name in options
            if name not in allowed
        ]
    )


def build_spec(options: Mapping[str, object], sweep: Mapping[str, object] | None = None) -> Spec:
    """Sort options into their sections and check them. None means "not given", and leaves
    the value of the `config` file, if there is one.
    """
    sections = read_config(str(config)) if (config := options.get("config")) else {}
    for name, value in options.items():
        if value is not None and name != "config":
            section = sections.setdefault(_SECTION_OF[name], {})
            merges = isinstance(value, Mapping) and isinstance(section.get(name), dict)
            section[name] = {**section[name], **value} if merges else value  # type: ignore[dict-item]
    if sweep is None:
        sections.pop("sweep", None)
    else:
        sections["sweep"] = {name: sweep.get(name) for name in SweepSpec.model_fields}
    try:
        return Spec.model_validate(sections)
    except ValidationError as invalid:
        refuse(_problems(invalid))
        raise


def _problems(invalid: ValidationError) -> list[Problem]:
    problems = {}
    for error in invalid.errors():
        option = flag(str(error["loc"][1]))
        reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        cause = f"{reprlib.repr(error['input'])} is not allowed: {reason}"
        problems[option] = Problem(cause, option, f"Give {option} another value.")
    return list(problems.values())
