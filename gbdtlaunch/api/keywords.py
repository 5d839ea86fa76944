"""The verbs' keywords, for editors and type checkers. `make generate` writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict


class UndeployOptions(TypedDict, total=False):
    """The keywords of `undeploy`."""

    to: str | PathLike[str] | None
    """The store of Datasets, runs and named models, in place of the workspace."""
    config: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    """YAML that other options override; by default gbdtlaunch.yaml. Options go under data:, model:,
    cluster:, sweep: and tune:, as in model: {rounds: 50, params: {eta: 0.1}}. DATA is
    data.source."""
    profile: str | None
    """The AWS profile."""
    region: str | None
    """The AWS region."""
    stack: str | None
    """A stack from `gbdtlaunch setup`, which supplies `to` and `role`."""


class ExportOptions(UndeployOptions, total=False):
    """The keywords of `export`."""

    steps: Sequence[Callable[[Any], Any]] | None
    """Functions that map each batch, a polars DataFrame."""
    prepared: bool | None
    """The rows have already been through the Python steps that the model was trained with."""
    kms_key: str | None
    """Encrypt shards, models and volumes with this KMS key."""
    role: str | None
    """The role that SageMaker assumes."""
    image_version: str | None
    """The XGBoost image: 3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or a URI."""
    subnets: Sequence[str] | str | None
    """Run in a VPC, in these subnets."""
    security_groups: Sequence[str] | str | None
    """The VPC's security groups, which must allow traffic among their members."""
    network_isolation: bool | None
    """Cut the job off from the network."""
    tags: Mapping[str, str] | None
    """Tags for the job."""


class DeployOptions(ExportOptions, total=False):
    """The keywords of `deploy`."""


class EvaluateOptions(TypedDict, total=False):
    """The keywords of `evaluate`."""

    to: str | PathLike[str] | None
    """The store of Datasets, runs and named models, in place of the workspace."""
    scheduler: str | None
    """A Dask scheduler. Without one, Dask runs on this machine."""
    steps: Sequence[Callable[[Any], Any]] | None
    """Functions that map each batch, a polars DataFrame."""
    prepared: bool | None
    """The rows have already been through the Python steps that the model was trained with."""
    header: bool | None
    """Whether the first line names the columns."""
    names: Sequence[str] | str | int | None
    """Names for all the columns."""
    query: str | None
    """The query that gives the rows of a database, such as postgresql://."""
    since: Any | None
    """Read a kafka:// topic from this ISO time, or from where that Dataset or run ended."""
    delimiter: str | None
    """The delimiter: a character, tab, or a code such as \\x01."""
    escape: str | None
    """The escape character within quotes."""
    missing: Sequence[str | float] | str | float | None
    """Extra markers to read as missing."""
    not_missing: Sequence[str | float] | str | float | None
    """Default markers, such as NA, to read as values."""
    union_columns: bool | None
    """Read a column as missing in files that lack it."""
    encoding: str | None
    """The text encoding, such as utf-16 or cp1252."""
    skip_lines: int | None
    """The number of lines to skip above the table."""
    decimal: Literal[".", ","] | None
    """The decimal mark."""
    date_order: Literal["dmy", "mdy"] | None
    """How to read 03/04/2024."""
    timezone: str | None
    """The time zone for date features, and of times that have no zone."""
    on: Literal["local", "sagemaker", "dask"] | None
    """Where the table is read: local (default), dask or sagemaker."""
    workers: int | None
    """How many workers read the table. By default all on Dask, and 1 on SageMaker."""
    profile: str | None
    """The AWS profile."""
    region: str | None
    """The AWS region."""
    stack: str | None
    """A stack from `gbdtlaunch setup`, which supplies `to` and `role`."""
    kms_key: str | None
    """Encrypt shards, models and volumes with this KMS key."""


class PredictOptions(EvaluateOptions, total=False):
    """The keywords of `predict`."""

    max_cost: float | None
    """Cap the total cost, by limiting each job's runtime."""
    max_runtime: int | str | None
    """End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default."""
    role: str | None
    """The role that SageMaker assumes."""
    instance_type: str | None
    """The instance type. By default ml.m5.xlarge."""
    image_version: str | None
    """The XGBoost image: 3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or a URI."""
    price: float | None
    """The price of an instance-hour, in place of AWS's."""
    subnets: Sequence[str] | str | None
    """Run in a VPC, in these subnets."""
    security_groups: Sequence[str] | str | None
    """The VPC's security groups, which must allow traffic among their members."""
    tags: Mapping[str, str] | None
    """Tags for the job."""


class ResumeOptions(UndeployOptions, total=False):
    """The keywords of `resume`."""

    trials: int | None
    """How many sets of parameters to try. The first is your own. By default 30."""
    objective_function: str | Callable[..., Any] | None
    """Your own loss: f(margin, label) gives (gradient, hessian). The link is unchanged."""
    metric_function: str | Callable[..., Any] | None
    """Your own metric of the validation rows: f(prediction, label, weight) gives a number. Early
    stopping and tuning go by it."""
    threads: int | None
    """Threads for each worker. By default the cores divided by the largest instance count."""
    scheduler: str | None
    """A Dask scheduler. Without one, Dask runs on this machine."""
    max_cost: float | None
    """Cap the total cost, by limiting each job's runtime."""
    max_runtime: int | str | None
    """End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default."""
    retries: int | None
    """After a failure, restart from the last checkpoint up to N times."""
    heartbeat_timeout: int | str | None
    """Count a worker as frozen if it is silent this long. By default 30s."""
    external_memory: bool | None
    """Train from disk, to use less memory."""
    ignore_memory: bool | None
    """Launch despite a memory estimate that does not fit."""
    instance_type: str | None
    """The instance type. By default ml.m5.xlarge."""
    price: float | None
    """The price of an instance-hour, in place of AWS's."""


class ShardOptions(PredictOptions, total=False):
    """The keywords of `shard`."""

    label: Sequence[str | int] | int | str | None
    """The label's name, or its position from 0; A,B for several targets. By default the column
    called label, target, class or y, else the first."""
    validation: Any | None
    """A validation table, or a share to hold out."""
    task: Literal["binary", "multiclass", "regression", "ranking"] | None
    """binary, multiclass, regression or ranking. By default the labels decide."""
    like: Any | None
    """Reuse the label, features and encodings of this. New categories get new codes."""
    label_upper: str | int | None
    """For survival:aft, the upper bound of a time whose lower bound is the label. An empty cell is
    censored."""
    weight: str | int | None
    """The column of row weights."""
    group: str | int | None
    """The column of query groups, for ranking."""
    offset: str | int | None
    """A column that is added to the margin, such as log(exposure)."""
    drop: Sequence[str | int] | str | int | None
    """Columns to leave out."""
    keep: Sequence[str | int] | str | int | None
    """Columns to keep even if they look like ids or free text."""
    categorical: Sequence[str | int] | str | int | None
    """Columns to read as categories, whatever they hold."""
    positive: str | int | float | Sequence[str | int | float] | None
    """The positive class, or that of each label. By default the rare one, else the last."""
    types: (
        Mapping[
            str | int, Literal["number", "text", "boolean", "date", "calendar", "count", "target"]
        ]
        | None
    )
    """Read a column as number, text, boolean, calendar (a date with its weekday and days of the
    month and year) or date (without them); or encode an id by count (its number of rows) or target
    (its mean label)."""
    derive: Mapping[str, str] | None
    """Compute a column from the row, as in 'rate=a / b'. The model keeps it."""
    min_count: int | None
    """Merge categories with fewer than N training rows into one."""
    split_by: str | int | None
    """With `validation` FRACTION: hold out the latest rows by this column."""
    gap: str | float | None
    """With `split_by`: leave out this stretch before the validation rows, such as 7d, or 7 in a
    column of numbers."""
    split_group: str | int | None
    """With `validation` FRACTION: hold out whole entities, such as users."""
    validation_where: str | None
    """Hold out the rows that meet this SQL condition."""
    seed: int | None
    """The seed for mixing and holding out rows. By default 0."""
    bad_rows: Literal["refuse", "skip"] | None
    """skip writes bad rows to rejected.jsonl and goes on. By default refuse."""
    where: str | None
    """Keep the rows that meet this SQL condition."""
    sample: float | None
    """Keep a random share of the training rows, by `seed`."""
    sample_negatives: float | None
    """Keep this share of the common class's training rows, and weight them back. Training then
    calibrates, unless you pass `no_calibrate`."""
    dedup: bool | None
    """Remove duplicate rows, across all files."""
    shards: int | None
    """The shard count. By default 24, or one that suits `instances`."""
    shard_format: Literal["csv", "binary"] | None
    """By default csv, but binary when train shards a typed or large table for our worker."""
    order: Literal["mixed", "keep"] | None
    """Mix the rows, or keep the file's order. By default mixed."""
    config: Sequence[str | PathLike[str]] | str | PathLike[str] | None
    """YAML that other options override; by default gbdtlaunch.yaml. Options go under data:, model:,
    cluster:, sweep: and tune:, as in model: {rounds: 50, params: {eta: 0.1}}. DATA is
    data.source."""
    set: Mapping[str, Any] | None
    """Set a config key, overriding files and other options."""


class TrainOptions(ShardOptions, total=False):
    """The keywords of `train`."""

    rounds: int | None
    """Boosting rounds, unless `preset` chooses them. By default 100."""
    params: Mapping[str, Any] | None
    """XGBoost's hyperparameters, under any of their names."""
    preset: Literal["auto", "xgboost"] | None
    """auto chooses hyperparameters from the table, and the rounds by early stopping; xgboost keeps
    XGBoost's defaults. By default auto, unless you give `rounds` or a hyperparameter that it would
    choose."""
    backend: Literal["local", "sagemaker", "dask"] | None
    """Where to train: local, sagemaker or dask. By default local."""
    from_: Any | None
    """Continue this model for `rounds` more, with its hyperparameters. Implies `like`."""
    refit: bool | None
    """Once the validation rows have chosen the rounds, train again on them too. By default only on
    rows that were set aside, and in tune with `validation` FRACTION."""
    threshold: float | str | None
    """Predict the positive class from this probability, or from one chosen on the validation rows
    for f1, precision=P or recall=P."""
    calibrate: bool | None
    """Fit the probabilities to the validation rows, by Platt scaling."""
    objective_function: str | Callable[..., Any] | None
    """Your own loss: f(margin, label) gives (gradient, hessian). The link is unchanged."""
    metric_function: str | Callable[..., Any] | None
    """Your own metric of the validation rows: f(prediction, label, weight) gives a number. Early
    stopping and tuning go by it."""
    maximize: bool | None
    """A higher value of `metric_function` is better."""
    experts: int | None
    """Divide the rows among K independent models. This changes the model."""
    gate: Literal["learned", "uniform"] | None
    """Route rows to experts by a small tree (default), or at random."""
    threads: int | None
    """Threads for each worker. By default the cores divided by the largest instance count."""
    factor: int | None
    """Train on K copies of the training rows. By default 1."""
    distribution: Literal["sharded", "replicated", "classes"] | None
    """sharded divides the rows; replicated gives every instance all the rows; classes does too, and
    divides the classes. By default sharded."""
    deadline: int | str | None
    """The target time for advise and `instances` auto."""
    bandwidth: float | None
    """Each instance's link speed in Gbit/s, for estimates."""
    retries: int | None
    """After a failure, restart from the last checkpoint up to N times."""
    heartbeat_timeout: int | str | None
    """Count a worker as frozen if it is silent this long. By default 30s."""
    external_memory: bool | None
    """Train from disk, to use less memory."""
    ignore_memory: bool | None
    """Launch despite a memory estimate that does not fit."""
    name: str | None
    """Start it once: the same command again attaches to the run, returns it or resumes it."""
    mlflow: str | None
    """Log the run to this server, or to SageMaker's by its ARN."""
    experiment: str | None
    """The experiment to log to. By default gbdtlaunch."""
    mode: Literal["auto", "builtin", "script"] | None
    """auto (default) uses AWS's built-in algorithm if it supports the whole job, and otherwise
    script mode."""
    spot: bool | None
    """Use spot instances."""
    network_isolation: bool | None
    """Cut the job off from the network."""


class SweepOptions(TrainOptions, total=False):
    """The keywords of `sweep`."""

    factors: Sequence[int] | str | int | None
    """How many copies of the training rows to try."""
    repeats: int | None
    """Runs of each point, for a median and a spread. By default 1."""
    vary: Mapping[str, Sequence[Any]] | None
    """Values to try for any other key, such as max_bin."""


class TuneOptions(TrainOptions, total=False):
    """The keywords of `tune`."""

    trials: int | None
    """How many sets of parameters to try. The first is your own. By default 30."""
    folds: int | None
    """Cross-validate each trial, in place of `validation`."""
    space: Mapping[str, Any] | None
    """What to search, in place of the default space: LOW:HIGH, LOW:HIGH:log or A,B."""
    average: int | None
    """Average up to N good trials in one model, if that scores better. 1 gives the best trial
    alone. By default 4."""


class AdviseOptions(ShardOptions, total=False):
    """The keywords of `advise`."""

    rounds: int | None
    """Boosting rounds, unless `preset` chooses them. By default 100."""
    params: Mapping[str, Any] | None
    """XGBoost's hyperparameters, under any of their names."""
    preset: Literal["auto", "xgboost"] | None
    """auto chooses hyperparameters from the table, and the rounds by early stopping; xgboost keeps
    XGBoost's defaults. By default auto, unless you give `rounds` or a hyperparameter that it would
    choose."""
    backend: Literal["local", "sagemaker", "dask"] | None
    """Where to train: local, sagemaker or dask. By default local."""
    from_: Any | None
    """Continue this model for `rounds` more, with its hyperparameters. Implies `like`."""
    refit: bool | None
    """Once the validation rows have chosen the rounds, train again on them too. By default only on
    rows that were set aside, and in tune with `validation` FRACTION."""
    threshold: float | str | None
    """Predict the positive class from this probability, or from one chosen on the validation rows
    for f1, precision=P or recall=P."""
    calibrate: bool | None
    """Fit the probabilities to the validation rows, by Platt scaling."""
    objective_function: str | Callable[..., Any] | None
    """Your own loss: f(margin, label) gives (gradient, hessian). The link is unchanged."""
    metric_function: str | Callable[..., Any] | None
    """Your own metric of the validation rows: f(prediction, label, weight) gives a number. Early
    stopping and tuning go by it."""
    maximize: bool | None
    """A higher value of `metric_function` is better."""
    experts: int | None
    """Divide the rows among K independent models. This changes the model."""
    gate: Literal["learned", "uniform"] | None
    """Route rows to experts by a small tree (default), or at random."""
    threads: int | None
    """Threads for each worker. By default the cores divided by the largest instance count."""
    factor: int | None
    """Train on K copies of the training rows. By default 1."""
    distribution: Literal["sharded", "replicated", "classes"] | None
    """sharded divides the rows; replicated gives every instance all the rows; classes does too, and
    divides the classes. By default sharded."""
    deadline: int | str | None
    """The target time for advise and `instances` auto."""
    bandwidth: float | None
    """Each instance's link speed in Gbit/s, for estimates."""
    retries: int | None
    """After a failure, restart from the last checkpoint up to N times."""
    heartbeat_timeout: int | str | None
    """Count a worker as frozen if it is silent this long. By default 30s."""
    external_memory: bool | None
    """Train from disk, to use less memory."""
    ignore_memory: bool | None
    """Launch despite a memory estimate that does not fit."""
    mode: Literal["auto", "builtin", "script"] | None
    """auto (default) uses AWS's built-in algorithm if it supports the whole job, and otherwise
    script mode."""
    spot: bool | None
    """Use spot instances."""
    network_isolation: bool | None
    """Cut the job off from the network."""


class ReplayOptions(AdviseOptions, total=False):
    """The keywords of `replay`."""

    mlflow: str | None
    """Log the run to this server, or to SageMaker's by its ARN."""
    experiment: str | None
    """The experiment to log to. By default gbdtlaunch."""
