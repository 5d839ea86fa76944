"""The spec: every choice a user can make, in four sections."""

import os
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

Task = Literal["binary", "multiclass", "regression"]
Order = Literal["mixed", "keep"]
Distribution = Literal["sharded", "replicated"]
BackendName = Literal["local"]

MAX_SHARDS = 10_000
MAX_FACTOR = 1_000


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _fraction_or_file(value: object) -> object:
    if value is None or isinstance(value, os.PathLike):
        return _as_text(value)
    try:
        fraction = float(str(value))
    except ValueError:
        return value
    if not 0 < fraction < 1:
        raise ValueError("a fraction should be between 0 and 1, such as 0.2")
    return fraction


def _as_list(value: object) -> object:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


def _ascending(counts: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(counts)))


Count = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Factor = Annotated[int, Field(ge=1, le=MAX_FACTOR)]
_AXIS = (Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_ascending))


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DataSpec(Section):
    source: Annotated[str | None, BeforeValidator(_as_text)] = None
    to: Annotated[str | None, BeforeValidator(_as_text)] = None
    shards: Count | None = None
    label: str | int | None = None
    task: Task | None = None
    validation: Annotated[float | str | None, BeforeValidator(_fraction_or_file)] = None
    header: bool | None = None
    order: Order = "mixed"
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0


class ModelSpec(Section):
    rounds: Annotated[int, Field(ge=1)] = 100
    params: dict[str, Any] = {}


class ClusterSpec(Section):
    backend: BackendName = "local"
    instances: Count = 1
    threads: Annotated[int, Field(ge=1, le=4096)] | None = None
    factor: Factor = 1
    distribution: Distribution = "sharded"


class SweepSpec(Section):
    instances: Annotated[tuple[Count, ...], *_AXIS]
    factors: Annotated[tuple[Factor, ...], *_AXIS] | None = None


class Spec(Section):
    version: Literal[1] = 1
    data: DataSpec = Field(default_factory=DataSpec)
    model: ModelSpec = Field(default_factory=ModelSpec)
    cluster: ClusterSpec = Field(default_factory=ClusterSpec)
    sweep: SweepSpec | None = None

    @property
    def instance_counts(self) -> tuple[int, ...]:
        return self.sweep.instances if self.sweep else (self.cluster.instances,)

    def to_yaml(self) -> str:
        given = self.model_dump(mode="json", exclude_none=True, exclude=self._unset_data_options())
        return yaml.safe_dump(given, sort_keys=False)

    def _unset_data_options(self) -> dict[str, set[str]]:
        """An existing Dataset takes no data options, not even their defaults."""
        return {"data": set(DataSpec.model_fields) - self.data.model_fields_set}
