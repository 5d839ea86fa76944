"""The flat options of the SDK and the command line, and their places in a spec."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from pydantic import ValidationError

from ..errors import Problem, did_you_mean, refuse
from .spec import (
    BackendName,
    ClusterSpec,
    DataSpec,
    Distribution,
    ModelSpec,
    Order,
    Section,
    Spec,
    SweepSpec,
    Task,
)


class DataOptions(TypedDict, total=False):
    shards: int | None
    to: str | PathLike[str] | None
    label: str | int | None
    task: Task | None
    validation: float | str | PathLike[str] | None
    header: bool | None
    order: Order | None
    seed: int | None
    profile: str | None
    region: str | None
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
    return "--" + option.replace("_", "-")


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
    """Sort options into their sections and check them. None means "not given"."""
    sections: dict[str, dict[str, object]] = defaultdict(dict)
    for name, value in options.items():
        if value is not None:
            sections[_SECTION_OF[name]][name] = value
    if sweep is not None:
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
        cause = f"{error['input']!r} is not allowed: {reason}"
        problems[option] = Problem(cause, option, f"Give {option} another value.")
    return list(problems.values())
