"""The spec: every choice that a user can make. Its sections are in `sections/`."""

from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import Field

from .declaration import CONFIG, Accepts, Option
from .sections.base import LOOKING_UP, MAX_SHARDS, Section
from .sections.cluster import BackendName, ClusterSpec, Distribution, SageMakerSpec
from .sections.data import DataSpec, Order, ShardFormatName, Task
from .sections.model import FUNCTION_OPTIONS, Gate, MemberSpec, ModelSpec
from .sections.studies import SweepSpec, TuneSpec

__all__ = [
    "FUNCTION_OPTIONS",
    "MAX_SHARDS",
    "SECTIONS",
    "BackendName",
    "ClusterSpec",
    "ConfigOptions",
    "DataSpec",
    "Distribution",
    "Gate",
    "MemberSpec",
    "ModelSpec",
    "Order",
    "Provenance",
    "SageMakerSpec",
    "Section",
    "ShardFormatName",
    "Spec",
    "SweepSpec",
    "Task",
    "TuneSpec",
]


class ConfigOptions(Section):
    """The options that say where settings come from. They are not part of the spec."""

    config: Annotated[
        list[str | PathLike[str]] | None,
        Accepts(str | PathLike[str]),
        Option(
            CONFIG,
            "FILE",
            "YAML that other options override; by default gbdtlaunch.yaml. Options go under "
            "data:, model:, cluster:, sweep: and tune:, as in "
            "model: {rounds: 50, params: {eta: 0.1}}. DATA is data.source.",
            also=LOOKING_UP,
        ),
    ] = None
    set: Annotated[
        dict[str, Any] | None,
        Option(CONFIG, "a.b=c", "Set a config key, overriding files and other options."),
    ] = None


class Provenance(Section):
    """What a saved config ran with, so that a replay can tell what has changed."""

    dataset: str  # its id
    location: str
    recipe: dict[str, Any]  # the data section that makes it again
    instances: list[int]
    versions: dict[str, str]
    machine: str
    derived: list[str]  # the options of the cluster that the plan worked out
    folds: list[str] | None = None  # the locations of a search's folds, which `recipe` makes
    steps: list[str] | None = None  # the names of the Python steps, which `recipe` cannot hold
    functions: dict[str, str] | None = None  # the name and checksum of each of FUNCTION_OPTIONS
    preset: list[str] | None = None  # the options and hyperparameters that the preset chose


class Spec(Section):
    version: Literal[1] = 1
    data: DataSpec = Field(default_factory=DataSpec)
    model: ModelSpec = Field(default_factory=ModelSpec)
    cluster: ClusterSpec = Field(default_factory=ClusterSpec)
    sweep: SweepSpec | None = None
    tune: TuneSpec | None = None
    provenance: Provenance | None = None

    @property
    def instance_counts(self) -> tuple[int, ...]:
        return (self.sweep and self.sweep.instances) or (self.cluster.instances,)

    @property
    def factors(self) -> tuple[int, ...]:
        return (self.sweep and self.sweep.factors) or (self.cluster.factor,)

    @property
    def paid_instances(self) -> int:
        """The instances of all the jobs together."""
        repeats = self.sweep.repeats if self.sweep else 1
        return sum(self.instance_counts) * len(self.factors) * repeats

    def to_dict(self) -> dict[str, Any]:
        unset = self._unset_data_options()
        return self.model_dump(mode="json", by_alias=True, exclude_none=True, exclude=unset)

    def _unset_data_options(self) -> dict[str, set[str]]:
        """The data options to leave out when saving, since a Dataset refuses even defaults."""
        return {"data": set(DataSpec.model_fields) - self.data.model_fields_set}


SECTIONS: dict[str, type[Section]] = {
    "data": DataSpec,
    "model": ModelSpec,
    "cluster": ClusterSpec,
    "sweep": SweepSpec,
    "tune": TuneSpec,
    "provenance": Provenance,
}
