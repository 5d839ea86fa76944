"""The verbs' keywords, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class ExportOptions(TypedDict, total=False):
    """Of `export`."""

    steps: Sequence[Callable[[Any], Any]] | None
    """Functions that map each batch, a polars DataFrame."""
    prepared: bool | None
    """The rows have already been through the Python steps that the model was trained with."""
    config: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    """YAML that other options override; by default gbdtlaunch.yaml. Options go under data:, model:,
    cluster:, sweep: and tune:, as in model: {rounds: 50, params: {eta: 0.1}}. DATA is
    data.source."""
    profile: str | None
    """The AWS profile."""
    region: str | None
    """The AWS region."""
    stack: str | None
    """A stack from `gbdtlaunch setup`, which gives `to` and `role`."""
    kms_key: str | None
    """Encrypt shards, models and volumes with this KMS key."""
    role: str | None
    """The role that SageMaker assumes."""
    image_version: str | None
    """3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or an image URI."""
    subnets: Sequence[str] | str | None
    """Run in a VPC, in these subnets."""
    security_groups: Sequence[str] | str | None
    """The VPC's security groups, which must admit their members."""
    network_isolation: bool | None
    """Cut the job off from the network."""
    tags: Mapping[str, str] | None
    """Tags for the job."""


class PredictOptions(TypedDict, total=False):
    """Of `predict`."""

    to: str | PathLike[str] | None
    """Keep datasets/ and runs/ here, not in the workspace."""
    scheduler: str | None
    """A Dask scheduler. Without one, Dask runs on this machine."""
    max_cost: float | None
    """Limit the runtime so that all of it costs at most this."""
    max_runtime: int | str | None
    """End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default."""
    steps: Sequence[Callable[[Any], Any]] | None
    """Functions that map each batch, a polars DataFrame."""
    prepared: bool | None
    """The rows have already been through the Python steps that the model was trained with."""
    header: bool | None
    """Whether the first line names the columns."""
    names: Sequence[str] | str | int | None
    """Names for all the columns."""
    delimiter: str | None
    """The character between cells, or tab, or a code: \\x01."""
    escape: str | None
    """The escape character within quotes."""
    missing: Sequence[str | float] | str | float | None
    """More markers of a missing value."""
    not_missing: Sequence[str | float] | str | float | None
    """Usual markers, such as NA, that are values here."""
    union_columns: bool | None
    """A column that some files lack is missing there."""
    encoding: str | None
    """Such as utf-8, utf-16 or cp1252."""
    skip_lines: int | None
    """How many lines stand above the table."""
    decimal: Literal[".", ","] | None
    """The decimal mark."""
    date_order: Literal["dmy", "mdy"] | None
    """How to read 03/04/2024."""
    timezone: str | None
    """The zone of times that have none, and of the time of day taken from all times."""
    on: Literal["local", "sagemaker", "dask"] | None
    """Where the table is read: local (default), dask or sagemaker."""
    workers: int | None
    """How many workers read it. By default all on Dask, and one instance on SageMaker."""
    profile: str | None
    """The AWS profile."""
    region: str | None
    """The AWS region."""
    stack: str | None
    """A stack from `gbdtlaunch setup`, which gives `to` and `role`."""
    kms_key: str | None
    """Encrypt shards, models and volumes with this KMS key."""
    role: str | None
    """The role that SageMaker assumes."""
    instance_type: str | None
    """By default ml.m5.xlarge."""
    image_version: str | None
    """3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or an image URI."""
    price: float | None
    """The price of an instance-hour, in place of AWS's."""
    subnets: Sequence[str] | str | None
    """Run in a VPC, in these subnets."""
    security_groups: Sequence[str] | str | None
    """The VPC's security groups, which must admit their members."""
    tags: Mapping[str, str] | None
    """Tags for the job."""


class ResumeOptions(TypedDict, total=False):
    """Of `resume`."""

    trials: int | None
    """How many sets of parameters to try. The first is your own. By default 30."""
    threads: int | None
    """Threads for each worker. By default the cores over the largest count."""
    scheduler: str | None
    """A Dask scheduler. Without one, Dask runs on this machine."""
    max_cost: float | None
    """Limit the runtime so that all of it costs at most this."""
    max_runtime: int | str | None
    """End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default."""
    retries: int | None
    """After a failure, restart from the last checkpoint up to N times."""
    heartbeat_timeout: int | str | None
    """A worker that is silent for this long has frozen. By default 30s."""
    external_memory: bool | None
    """Train from disk, in less memory."""
    ignore_memory: bool | None
    """Start a job that is estimated not to fit."""
    instance_type: str | None
    """By default ml.m5.xlarge."""
    price: float | None
    """The price of an instance-hour, in place of AWS's."""


class ShardOptions(PredictOptions, total=False):
    """Of `shard`."""

    label: str | int | None
    """The label's name, or its position from 0. By default the column called label, target, class
    or y, else the first."""
    validation: Any | None
    """A second table, or a share of each class: 0.2."""
    task: Literal["binary", "multiclass", "regression", "ranking"] | None
    """binary, multiclass, regression or ranking. By default the labels decide."""
    like: Any | None
    """Use its label, features and encodings. New categories get new codes."""
    weight: str | int | None
    """The column of row weights."""
    group: str | int | None
    """The column of query groups, for ranking."""
    offset: str | int | None
    """A column that is added to the margin, such as log(exposure)."""
    drop: Sequence[str | int] | str | int | None
    """Columns to leave out."""
    keep: Sequence[str | int] | str | int | None
    """Columns to keep, though they look like ids or free text."""
    categorical: Sequence[str | int] | str | int | None
    """Columns to read as categories, whatever they hold."""
    positive: str | int | float | None
    """The positive class. By default a rare one, else the last."""
    types: (
        Mapping[str | int, Literal["number", "text", "boolean", "date", "count", "target"]] | None
    )
    """Read a column as number, text, boolean or date; or an id as its count of rows, or as target,
    its mean label."""
    min_count: int | None
    """Categories with fewer training rows share one."""
    split_by: str | int | None
    """With `validation` FRACTION: hold out the latest rows by this column."""
    split_group: str | int | None
    """With `validation` FRACTION: hold out whole entities, such as users."""
    validation_where: str | None
    """Hold out the rows that meet this SQL condition."""
    seed: int | None
    """Seeds the mixing and the validation rows. By default 0."""
    bad_rows: Literal["refuse", "skip"] | None
    """skip sets faulty rows aside, with their reasons. By default refuse."""
    where: str | None
    """Keep the rows that meet this SQL condition."""
    sample: float | None
    """Keep a seeded share of the training rows."""
    dedup: bool | None
    """Remove duplicate rows, across all files."""
    shards: int | None
    """How many shards. By default 24, or what `instances` needs."""
    shard_format: Literal["csv", "binary"] | None
    """By default csv, but binary when train shards a typed table for our own worker."""
    order: Literal["mixed", "keep"] | None
    """Spread each class evenly, or keep blocks. By default mixed."""
    config: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    """YAML that other options override; by default gbdtlaunch.yaml. Options go under data:, model:,
    cluster:, sweep: and tune:, as in model: {rounds: 50, params: {eta: 0.1}}. DATA is
    data.source."""
    set: Mapping[str, Any] | None
    """Set a key of the config, over files and other options."""


class TrainOptions(ShardOptions, total=False):
    """Of `train`."""

    rounds: int | None
    """Boosting rounds. By default 100."""
    params: Mapping[str, Any] | None
    """XGBoost's hyperparameters, under any of their names."""
    backend: Literal["local", "sagemaker", "dask"] | None
    """Where to train: local, sagemaker or dask. By default local."""
    from_: Any | None
    """Add `rounds` more to this model, with its hyperparameters. It implies `like`."""
    experts: int | None
    """Divide the rows among K models that train apart. This changes the model."""
    gate: Literal["learned", "uniform"] | None
    """How a row finds its expert: a small tree (default), or chance."""
    threads: int | None
    """Threads for each worker. By default the cores over the largest count."""
    factor: int | None
    """Train on K copies of the training rows. By default 1."""
    distribution: Literal["sharded", "replicated", "classes"] | None
    """sharded divides the rows; replicated gives every instance all; classes gives every instance
    all, and divides the classes. By default sharded."""
    deadline: int | str | None
    """The time that advice, or `instances` auto, must meet."""
    bandwidth: float | None
    """Each instance's link speed in Gbit/s, for estimates."""
    retries: int | None
    """After a failure, restart from the last checkpoint up to N times."""
    heartbeat_timeout: int | str | None
    """A worker that is silent for this long has frozen. By default 30s."""
    external_memory: bool | None
    """Train from disk, in less memory."""
    ignore_memory: bool | None
    """Start a job that is estimated not to fit."""
    mode: Literal["auto", "builtin", "script"] | None
    """auto (default) uses AWS's built-in algorithm where it honours the whole job, and otherwise
    script, our worker in its image."""
    spot: bool | None
    """Use spot instances."""
    network_isolation: bool | None
    """Cut the job off from the network."""


class SweepOptions(TrainOptions, total=False):
    """Of `sweep`."""

    factors: Sequence[int] | str | int | None
    """Scale factors: copies of the rows."""
    repeats: int | None
    """Runs of each point, for a median and a spread. By default 1."""
    vary: Mapping[str, Sequence[Any]] | None
    """Values to try for any other key, such as max_bin."""


class TuneOptions(TrainOptions, total=False):
    """Of `tune`."""

    trials: int | None
    """How many sets of parameters to try. The first is your own. By default 30."""
    folds: int | None
    """Cross-validate each trial, in place of `validation`."""
    space: Mapping[str, Any] | None
    """What to search, in place of the default space: LOW:HIGH, LOW:HIGH:log or A,B."""


class AdviseOptions(TrainOptions, total=False):
    """Of `advise`."""


class ReplayOptions(TrainOptions, total=False):
    """Of `replay`."""
