"""The spec: every choice that a user can make, in five sections.

A field marked with `Option` is the only declaration of that option. Its flag, SDK keyword, config
key and help follow from it. After changing one, run `make generate`.
"""

from collections.abc import Callable
from os import PathLike
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from .declaration import (
    AWS,
    COLUMNS,
    CONFIG,
    LIMITS,
    MLFLOW,
    PLACEMENT,
    READING,
    RECOVERY,
    RETRIED_TASKS,
    ROWS,
    SAGEMAKER,
    SEARCH,
    SHARDS,
    SWEEP,
    TRAINING,
    Accepts,
    Option,
)
from .threshold import Threshold
from .tracking_uri import read_tracking_uri
from .values import (
    Character,
    Columns,
    Distance,
    Duration,
    Encoding,
    FractionOrTable,
    Location,
    Markers,
    Names,
    Positive,
    Reference,
    Start,
    Tables,
    TimeZone,
    as_list,
    ascending,
)

Task = Literal["binary", "multiclass", "regression", "ranking"]
Kind = Literal["number", "text", "boolean", "date", "calendar", "count", "target"]
DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]
Order = Literal["mixed", "keep"]
Distribution = Literal["sharded", "replicated", "classes"]
Gate = Literal["learned", "uniform"]
BackendName = Literal["local", "sagemaker", "dask"]
ShardFormatName = Literal["csv", "binary"]
Mode = Literal["auto", "builtin", "script"]

MAX_SHARDS = 10_000
MAX_FACTOR = 1_000
MAX_EXPERTS = 128
MAX_TRIALS, MAX_FOLDS, MAX_MEMBERS = 10_000, 20, 16

# The options that name code. No config holds them, and a run records only their checksums.
FUNCTION_OPTIONS = ("objective_function", "metric_function")

Count = Annotated[int, Field(ge=1, le=MAX_SHARDS)]
Factor = Annotated[int, Field(ge=1, le=MAX_FACTOR)]
_AXIS = (
    Field(min_length=1),
    BeforeValidator(as_list),
    AfterValidator(ascending),
    Accepts(str | int),
)
_UNSTORED = Field(exclude=True)
_TABLE_JOBS = ("shard", "predict")  # with --on sagemaker
_SCORING = ("predict", "evaluate")
_SERVING = ("export", "deploy")
# The commands that look for a run, a model or an endpoint in a store that is named or configured.
_LOOKING_UP = (
    *("runs", "status", "logs", "stop", "resume", "report", "diff", "promote", "models"),
    *(*_SERVING, "undeploy"),
)
_USING_A_STORE = ("doctor", "clean", *_SCORING, *_LOOKING_UP)
_USING_AWS = (*_USING_A_STORE, "setup")


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class DataSpec(Section):
    source: Tables = None
    to: Annotated[
        Location | None,
        Option(
            SHARDS,
            "DIR|s3://",
            "The store of Datasets, runs and named models, in place of the workspace.",
            also=_USING_A_STORE,
            common=True,
        ),
    ] = None
    shards: Annotated[
        Count | None,
        Option(SHARDS, "N", "The shard count. By default 24, or one that suits --instances."),
    ] = None
    shard_format: Annotated[
        ShardFormatName | None,
        Option(
            SHARDS,
            "",
            "By default csv, but binary when train shards a typed or large table for our worker.",
        ),
    ] = None
    label: Annotated[
        Annotated[tuple[str | int, ...], Field(min_length=1)] | int | str | None,
        Option(
            COLUMNS,
            "COL",
            "The label's name, or its position from 0; A,B for several targets. By default the "
            "column called label, target, class or y, else the first.",
            common=True,
        ),
    ] = None
    task: Annotated[
        Task | None,
        Option(
            COLUMNS,
            "KIND",
            "binary, multiclass, regression or ranking. By default the labels decide.",
        ),
    ] = None
    validation: Annotated[
        FractionOrTable,
        Option(ROWS, "FILE|FRACTION", "A validation table, or a share to hold out.", common=True),
    ] = None
    split_by: Annotated[
        str | int | None,
        Option(ROWS, "COL", "With --validation FRACTION: hold out the latest rows by this column."),
    ] = None
    gap: Annotated[
        Distance | None,
        Option(
            ROWS,
            "SIZE",
            "With --split-by: leave out this stretch before the validation rows, such as 7d, or 7 "
            "in a column of numbers.",
        ),
    ] = None
    split_group: Annotated[
        str | int | None,
        Option(ROWS, "COL", "With --validation FRACTION: hold out whole entities, such as users."),
    ] = None
    validation_where: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        Option(ROWS, "EXPR", "Hold out the rows that meet this SQL condition."),
    ] = None
    header: Annotated[
        bool | None,
        Option(
            READING, "", "Whether the first line names the columns.", flag="--header/--no-header"
        ),
    ] = None
    order: Annotated[Order, Option(SHARDS, "", "Mix the rows, or keep the file's order.")] = "mixed"
    seed: Annotated[
        int, Field(ge=0, lt=2**32), Option(ROWS, "N", "The seed for mixing and holding out rows.")
    ] = 0

    like: Annotated[
        Reference | None,
        Option(
            COLUMNS,
            "RUN|MODEL|DATASET",
            "Reuse the label, features and encodings of this. New categories get new codes.",
        ),
    ] = None
    label_upper: Annotated[
        str | int | None,
        Option(
            COLUMNS,
            "COL",
            "For survival:aft, the upper bound of a time whose lower bound is the label. An empty "
            "cell is censored.",
        ),
    ] = None
    weight: Annotated[str | int | None, Option(COLUMNS, "COL", "The column of row weights.")] = None
    group: Annotated[
        str | int | None, Option(COLUMNS, "COL", "The column of query groups, for ranking.")
    ] = None
    offset: Annotated[
        str | int | None,
        Option(COLUMNS, "COL", "A column that is added to the margin, such as log(exposure)."),
    ] = None
    drop: Annotated[Columns | None, Option(COLUMNS, "COLS", "Columns to leave out.")] = None
    keep: Annotated[
        Columns | None,
        Option(COLUMNS, "COLS", "Columns to keep even if they look like ids or free text."),
    ] = None
    categorical: Annotated[
        Columns | None,
        Option(COLUMNS, "COLS", "Columns to read as categories, whatever they hold."),
    ] = None
    positive: Annotated[
        str | int | float | tuple[str | int | float, ...] | None,
        Option(
            COLUMNS,
            "VALUE",
            "The positive class, or that of each label. By default the rare one, else the last.",
        ),
    ] = None
    names: Annotated[
        Names | None,
        Accepts(int),
        Option(READING, "A,B,C", "Names for all the columns.", adds_up=False),
    ] = None
    types: Annotated[
        dict[str | int, Kind] | None,
        Option(
            COLUMNS,
            "COL=KIND",
            "Read a column as number, text, boolean, calendar (a date with its weekday and days "
            "of the month and year) or date (without them); or encode an id by count (its number "
            "of rows) or target (its mean label).",
            flag="--type",
        ),
    ] = None
    derive: Annotated[
        dict[str, str] | None,
        Option(
            COLUMNS,
            "NAME=SQL",
            "Compute a column from the row, as in 'rate=a / b'. The model keeps it.",
        ),
    ] = None
    min_count: Annotated[
        Annotated[int, Field(ge=1)] | None,
        Option(COLUMNS, "N", "Merge categories with fewer than N training rows into one."),
    ] = None

    query: Annotated[
        Annotated[str, Field(pattern=r"\S")] | None,
        Option(
            READING, "SQL", "The query that gives the rows of a database, such as postgresql://."
        ),
    ] = None
    since: Annotated[
        Start | None,
        Option(
            READING,
            "TIME|DATASET|RUN",
            "Read a kafka:// topic from this ISO time, or from where that Dataset or run ended.",
        ),
    ] = None
    delimiter: Annotated[
        Character | None,
        Option(READING, "C", "The delimiter: a character, tab, or a code such as \\x01."),
    ] = None
    escape: Annotated[
        Character | None, Option(READING, "C", "The escape character within quotes.")
    ] = None
    missing: Annotated[
        Markers | None, Option(READING, "A,B", "Extra markers to read as missing.")
    ] = None
    not_missing: Annotated[
        Markers | None, Option(READING, "A,B", "Default markers, such as NA, to read as values.")
    ] = None
    union_columns: Annotated[
        bool | None, Option(READING, "", "Read a column as missing in files that lack it.")
    ] = None
    encoding: Annotated[
        Encoding | None, Option(READING, "NAME", "The text encoding, such as utf-16 or cp1252.")
    ] = None
    skip_lines: Annotated[
        Annotated[int, Field(ge=0, le=1000)] | None,
        Option(READING, "N", "The number of lines to skip above the table."),
    ] = None
    decimal: Annotated[DecimalMark | None, Option(READING, "", "The decimal mark.")] = None
    date_order: Annotated[DateOrder | None, Option(READING, "", "How to read 03/04/2024.")] = None
    timezone: Annotated[
        TimeZone | None,
        Option(
            READING,
            "ZONE",
            "The time zone for date features, and of times that have no zone.",
        ),
    ] = None

    bad_rows: Annotated[
        Literal["refuse", "skip"] | None,
        Option(ROWS, "", "skip writes bad rows to rejected.jsonl and goes on. By default refuse."),
    ] = None
    where: Annotated[
        str | None, Option(ROWS, "EXPR", "Keep the rows that meet this SQL condition.")
    ] = None
    sample: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Option(ROWS, "FRACTION", "Keep a random share of the training rows, by --seed."),
    ] = None
    sample_negatives: Annotated[
        Annotated[float, Field(gt=0, le=1)] | None,
        Option(
            ROWS,
            "FRACTION",
            "Keep this share of the common class's training rows, and weight them back. Training "
            "then calibrates, unless you pass --no-calibrate.",
        ),
    ] = None
    dedup: Annotated[bool | None, Option(ROWS, "", "Remove duplicate rows, across all files.")] = (
        None
    )
    # A config is data, and never names code.
    steps: Annotated[
        SkipJsonSchema[tuple[Callable[[Any], Any], ...] | None],
        _UNSTORED,
        Option(
            ROWS,
            "",
            "Functions that map each batch, a polars DataFrame.",
            also=(*_SCORING, *_SERVING),
            sdk_only=True,
        ),
    ] = None
    prepared: Annotated[
        bool | None,
        Option(
            ROWS,
            "",
            "The rows have already been through the Python steps that the model was trained with.",
            also=(*_SCORING, *_SERVING),
        ),
    ] = None
    # The share that the preset holds out if no option names validation rows.
    set_aside: SkipJsonSchema[Literal["auto"] | Annotated[float, Field(gt=0, lt=1)] | None] = None
    # A refit is to follow, so a category that only the validation rows have gets a code too.
    for_refit: SkipJsonSchema[bool | None] = None
    # The options that came from a config file. They are accepted with a Dataset made with them.
    inherited: Annotated[SkipJsonSchema[frozenset[str]], _UNSTORED] = frozenset()
    # What `like` names, once it has been opened: a `preprocess.template.Template`.
    template: Annotated[SkipJsonSchema[Any], _UNSTORED] = None
    # The two classes of the run that is being repeated, negative first. Empty if its config is from
    # a release that did not record them, where they were in sorted order.
    earlier_classes: Annotated[SkipJsonSchema[tuple[Any, ...] | None], _UNSTORED] = None
    # The dates that had calendar features in that run, unless all of them did.
    earlier_calendars: Annotated[SkipJsonSchema[tuple[str, ...] | None], _UNSTORED] = None
    # The tables that `since` read, once that Dataset or run has been opened.
    earlier_tables: Annotated[SkipJsonSchema[tuple[str, ...]], _UNSTORED] = ()
    # The names or positions of the features that the training to follow will keep monotone.
    monotone: Annotated[SkipJsonSchema[tuple[str | int, ...]], _UNSTORED] = ()
    # The columns to be copied to out-of-fold predictions, which steps pass on even if dropped.
    carried: Annotated[SkipJsonSchema[tuple[str, ...]], _UNSTORED] = ()

    @property
    def sources(self) -> list[Any]:
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def names_validation(self) -> bool:
        return self.validation is not None or self.validation_where is not None

    def as_given(self) -> dict[str, Any]:
        """The options that were set, without the table and where it goes."""
        given = self.model_dump(
            mode="json", exclude={"source", "to", "validation"}, exclude_unset=True
        )
        if self.validation is not None:
            is_frame = not isinstance(self.validation, str | float)
            given["validation"] = type(self.validation).__name__ if is_frame else self.validation
        return given


class MemberSpec(Section):
    """One of the models that are averaged, with the hyperparameters that are its own."""

    rounds: Annotated[int, Field(ge=1)]
    params: dict[str, Any] = {}


class ModelSpec(Section):
    rounds: Annotated[
        int,
        Field(ge=1),
        Option(TRAINING, "N", "Boosting rounds, unless --preset chooses them.", common=True),
    ] = 100
    params: Annotated[
        dict[str, Any],
        Option(
            TRAINING,
            "KEY=VALUE",
            "XGBoost's hyperparameters, under any of their names.",
            flag="-p",
            common=True,
        ),
    ] = {}
    # The trials that a search averaged, best first. `rounds` and `params` are those of the best.
    members: Annotated[list[MemberSpec], Field(max_length=MAX_MEMBERS)] | None = None
    preset: Annotated[
        Literal["auto", "xgboost"] | None,
        Option(
            TRAINING,
            "",
            "auto chooses hyperparameters from the table, and the rounds by early stopping; "
            "xgboost keeps XGBoost's defaults. By default auto, unless you give --rounds or a "
            "hyperparameter that it would choose.",
            common=True,
        ),
    ] = None
    from_: Annotated[
        Reference | None,
        Field(alias="from"),
        Option(
            TRAINING,
            "RUN|MODEL",
            "Continue this model for --rounds more, with its hyperparameters. Implies --like.",
        ),
    ] = None
    refit: Annotated[
        bool | None,
        Option(
            TRAINING,
            "",
            "Once the validation rows have chosen the rounds, train again on them too. By default "
            "only tune does, with --validation FRACTION.",
            flag="--refit/--no-refit",
        ),
    ] = None
    threshold: Annotated[
        Threshold | None,
        Option(
            TRAINING,
            "P|RULE",
            "Predict the positive class from this probability, or from one chosen on the "
            "validation rows for f1, precision=P or recall=P.",
        ),
    ] = None
    calibrate: Annotated[
        bool | None,
        Option(
            TRAINING,
            "",
            "Fit the probabilities to the validation rows, by Platt scaling.",
            flag="--calibrate/--no-calibrate",
        ),
    ] = None
    objective_function: Annotated[
        SkipJsonSchema[str | Callable[..., Any] | None],
        _UNSTORED,
        Option(
            TRAINING,
            "FILE.py:NAME",
            "Your own loss: f(margin, label) gives (gradient, hessian). The link is unchanged.",
            also=("resume",),
        ),
    ] = None
    metric_function: Annotated[
        SkipJsonSchema[str | Callable[..., Any] | None],
        _UNSTORED,
        Option(
            TRAINING,
            "FILE.py:NAME",
            "Your own metric of the validation rows: f(prediction, label, weight) gives a number. "
            "Early stopping and tuning go by it.",
            also=("resume",),
        ),
    ] = None
    maximize: Annotated[
        bool | None, Option(TRAINING, "", "A higher value of --metric-function is better.")
    ] = None
    experts: Annotated[
        Annotated[int, Field(ge=1, le=MAX_EXPERTS)] | None,
        Option(
            TRAINING,
            "K",
            "Divide the rows among K independent models. This changes the model.",
        ),
    ] = None
    gate: Annotated[
        Gate | None,
        Option(TRAINING, "", "Route rows to experts by a small tree (default), or at random."),
    ] = None


class SageMakerSpec(Section):
    role: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "ARN",
            "The role that SageMaker assumes.",
            also=("doctor", *_TABLE_JOBS, *_SERVING),
        ),
    ] = None
    instance_type: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "TYPE",
            "The instance type. By default ml.m5.xlarge.",
            also=("resume", "doctor", *_TABLE_JOBS),
        ),
    ] = None
    image_version: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "V|URI",
            "The XGBoost image: 3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or a URI.",
            also=("doctor", *_TABLE_JOBS, *_SERVING),
        ),
    ] = None
    mode: Annotated[
        Mode | None,
        Option(
            SAGEMAKER,
            "",
            "auto (default) uses AWS's built-in algorithm if it supports the whole job, and "
            "otherwise script mode.",
        ),
    ] = None
    spot: Annotated[bool | None, Option(SAGEMAKER, "", "Use spot instances.", also=("doctor",))] = (
        None
    )
    price: Annotated[
        Positive | None,
        Option(
            SAGEMAKER,
            "USD",
            "The price of an instance-hour, in place of AWS's.",
            also=("resume", *_TABLE_JOBS),
        ),
    ] = None
    subnets: Annotated[
        Names | None,
        Option(SAGEMAKER, "IDS", "Run in a VPC, in these subnets.", also=(*_TABLE_JOBS, *_SERVING)),
    ] = None
    security_groups: Annotated[
        Names | None,
        Option(
            SAGEMAKER,
            "IDS",
            "The VPC's security groups, which must allow traffic among their members.",
            also=(*_TABLE_JOBS, *_SERVING),
        ),
    ] = None
    network_isolation: Annotated[
        bool | None, Option(SAGEMAKER, "", "Cut the job off from the network.", also=_SERVING)
    ] = None
    tags: Annotated[
        dict[str, str] | None,
        Option(
            SAGEMAKER,
            "KEY=VALUE",
            "Tags for the job.",
            flag="--tag",
            also=(*_TABLE_JOBS, *_SERVING),
        ),
    ] = None


class ClusterSpec(SageMakerSpec):
    backend: Annotated[
        BackendName,
        Option(TRAINING, "NAME", "Where to train: local, sagemaker or dask.", common=True),
    ] = "local"
    instances: Annotated[Count, Accepts(Literal["auto"])] = 1
    threads: Annotated[
        Annotated[int, Field(ge=1, le=4096)] | None,
        Option(
            TRAINING,
            "N",
            "Threads for each worker. By default the cores divided by the largest instance count.",
            also=("resume",),
        ),
    ] = None
    factor: Annotated[Factor, Option(TRAINING, "K", "Train on K copies of the training rows.")] = 1
    distribution: Annotated[
        Distribution,
        Option(
            TRAINING,
            "KIND",
            "sharded divides the rows; replicated gives every instance all the rows; classes "
            "does too, and divides the classes.",
        ),
    ] = "sharded"
    max_cost: Annotated[
        Positive | None,
        Option(
            LIMITS,
            "USD",
            "Cap the total cost, by limiting each job's runtime.",
            also=("resume", *_TABLE_JOBS),
        ),
    ] = None
    max_runtime: Annotated[
        Duration | None,
        Option(
            LIMITS,
            "TIME",
            "End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default.",
            also=("resume", *_TABLE_JOBS),
        ),
    ] = None

    profile: Annotated[str | None, Option(AWS, "NAME", "The AWS profile.", also=_USING_AWS)] = None
    region: Annotated[str | None, Option(AWS, "NAME", "The AWS region.", also=_USING_AWS)] = None
    stack: Annotated[
        str | None,
        Option(
            AWS,
            "NAME",
            "A stack from `gbdtlaunch setup`, which supplies --to and --role.",
            also=_USING_A_STORE,
        ),
    ] = None
    kms_key: Annotated[
        str | None,
        Option(
            AWS,
            "KEY",
            "Encrypt shards, models and volumes with this KMS key.",
            also=(*_SCORING, "promote", *_SERVING),
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(
            TRAINING,
            "ADDRESS",
            "A Dask scheduler. Without one, Dask runs on this machine.",
            also=("resume", "shard", *_SCORING),
        ),
    ] = None
    # These two change no result, so a saved config leaves them out.
    on: Annotated[
        BackendName | None,
        _UNSTORED,
        Option(PLACEMENT, "NAME", "Where the table is read: local (default), dask or sagemaker."),
    ] = None
    workers: Annotated[
        Count | None,
        _UNSTORED,
        Option(
            PLACEMENT,
            "N",
            "How many workers read the table. By default all on Dask, and 1 on SageMaker.",
        ),
    ] = None
    name: Annotated[
        str | None,
        _UNSTORED,  # a replay is another run
        Option(
            RETRIED_TASKS,
            "KEY",
            "Start it once: the same command again attaches to the run, returns it or resumes it.",
        ),
    ] = None
    mlflow: Annotated[
        Annotated[str, AfterValidator(read_tracking_uri)] | None,
        Option(MLFLOW, "URI", "Log the run to this server, or to SageMaker's by its ARN."),
    ] = None
    experiment: Annotated[
        Annotated[str, Field(pattern=r"\S", max_length=256)] | None,
        Option(MLFLOW, "NAME", "The experiment to log to. By default gbdtlaunch."),
    ] = None
    retries: Annotated[
        Annotated[int, Field(ge=0, le=100)] | None,
        Option(RECOVERY, "N", "After a failure, restart from the last checkpoint up to N times."),
    ] = None
    heartbeat_timeout: Annotated[
        Annotated[Duration, Field(ge=2)] | None,
        Option(
            RECOVERY, "TIME", "Count a worker as frozen if it is silent this long. By default 30s."
        ),
    ] = None
    external_memory: Annotated[
        bool | None, Option(RECOVERY, "", "Train from disk, to use less memory.")
    ] = None
    ignore_memory: Annotated[
        bool | None,
        Option(RECOVERY, "", "Launch despite a memory estimate that does not fit."),
    ] = None
    deadline: Annotated[
        Duration | None,
        Option(LIMITS, "TIME", "The target time for advise and --instances auto."),
    ] = None
    bandwidth: Annotated[
        Positive | None,
        Option(LIMITS, "GBIT", "Each instance's link speed in Gbit/s, for estimates."),
    ] = None
    # True from `instances: auto` until the advisor has chosen a count.
    auto_instances: Annotated[SkipJsonSchema[bool], _UNSTORED] = False

    @property
    def reads_here(self) -> bool:
        """Whether this machine reads the table itself."""
        return self.on in (None, "local")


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
    ] = {}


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
    ] = {}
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
            also=_LOOKING_UP,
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
