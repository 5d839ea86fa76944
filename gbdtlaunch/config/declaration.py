"""The annotations that make a field of the spec an option, and the groups of options."""

from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Group:
    """A heading of `--help` and of the manual, and the commands that take its options."""

    title: str
    commands: tuple[str, ...]


@dataclass(frozen=True)
class Option:
    group: Group
    metavar: str  # empty for a switch, or to list a Literal's choices
    help: str
    _: KW_ONLY
    common: bool = False  # listed first, ahead of the groups
    also: tuple[str, ...] = ()  # commands that take it besides its group's
    flag: str = ""  # if it is not the field's name with dashes
    adds_up: bool = True  # whether repeats of a list's flag extend the list, or replace it
    sdk_only: bool = False


@dataclass(frozen=True)
class Accepts:
    """Extra input types that a field's validator converts, such as text for a duration."""

    types: Any


_TRAINING = ("train", "sweep", "tune", "advise", "replay")
_SHARDING = ("shard", *_TRAINING)

# In the order of --help.
GROUPS = (
    SWEEP := Group("Sweep", ("sweep",)),
    SEARCH := Group("Search", ("tune",)),
    TRAINING := Group("Training", _TRAINING),
    LIMITS := Group("Time and cost", _TRAINING),
    RECOVERY := Group("Failures and memory", (*_TRAINING, "resume")),
    RETRIED_TASKS := Group("Retried tasks", ("train", "sweep", "tune")),
    MLFLOW := Group("MLflow", ("train", "sweep", "tune", "replay")),
    COLUMNS := Group("Columns", _SHARDING),
    ROWS := Group("Rows", _SHARDING),
    SHARDS := Group("Shards", _SHARDING),
    READING := Group("Reading", (*_SHARDING, "predict", "evaluate")),
    PLACEMENT := Group("Large tables", (*_SHARDING, "predict", "evaluate")),
    CONFIG := Group("Config", _SHARDING),
    AWS := Group("AWS account", _SHARDING),
    SAGEMAKER := Group("SageMaker", _TRAINING),
)
