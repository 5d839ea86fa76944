"""The job file, job.json: everything that the workers of one run need to know."""

import json
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from .functions.source import Functions
from .objectives.base import target_count
from .shards.layout import RowLayout

JOB_VERSION = 3
_FEWEST_CELLS_FOR_THREADS = 200_000
_MAXIMISED = ("auc", "aucpr", "interval-regression-accuracy", "map", "ndcg", "pre")


@dataclass(frozen=True)
class ShardFile:
    uri: str
    rows: int
    crc32: int


@dataclass(frozen=True)
class Channel:
    shards: list[ShardFile]
    assignment: list[list[int]]  # for each rank, the shards that it reads
    copies: int  # how many times it reads each of them

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    def rows_of(self, rank: int) -> int:
        return self.copies * sum(self.shards[shard].rows for shard in self.assignment[rank])

    def summarised_by(self, rank: int) -> set[int]:
        """The shards from which this rank samples for bins: those that no lower rank reads."""
        return set(self.assignment[rank]).difference(*self.assignment[:rank])

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Channel":
        return replace(cls(**fields), shards=[ShardFile(**shard) for shard in fields["shards"]])


@dataclass(frozen=True)
class Fold:
    train: Channel
    validation: Channel
    categories: list[int]


@dataclass(frozen=True)
class Member:
    """One of the models that are averaged."""

    params: dict[str, Any]  # in place of the job's
    rounds: int


@dataclass(frozen=True)
class SearchSettings:
    """The settings of a hyperparameter search. The job's model is made from its best trials."""

    trials: int
    space: dict[str, dict[str, Any]]
    first: dict[str, Any]  # the first trial's values, which are the job's own parameters
    first_rounds: int  # the first trial does not stop early before this round
    seed: int
    is_distributed: bool  # all workers train each trial together; else each runs its own trials
    seconds: float | None  # the time limit, after which no trial starts and running ones are pruned
    folds: list[Fold]  # without any, trials are scored on the job's validation rows
    launch: int = 1  # each launch gets `seconds` again, shared by its retries and interruptions
    startup_seconds: float = 0.0  # the part of `seconds` that passes before the workers start
    portfolio: list[dict[str, Any]] = field(default_factory=list)  # values for trial 1 onwards
    average: int = 1  # the most trials that the model may average

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "SearchSettings":
        folds = [
            Fold(Channel.from_dict(f["train"]), Channel.from_dict(f["validation"]), f["categories"])
            for f in fields["folds"]
        ]
        fields = fields | {"folds": folds}
        fields.pop("sampler", None)  # before version 3, it named a module to import
        return cls(**fields)


@dataclass(frozen=True)
class Job:
    run: str
    storage: str
    instances: int
    threads: int
    tracker_host: str
    train: Channel
    validation: Channel | None
    weighted: bool
    grouped: bool
    categories: list[int]  # each feature's number of categories; 0 if it is numeric
    params: dict[str, Any]
    rounds: int
    early_stopping_rounds: int | None
    feature_names: list[str] | None
    model_attributes: dict[str, str]
    max_seconds: int | None = None
    dataset: str = ""  # the Dataset's id
    retries: int = 0
    silence_seconds: float = 30.0  # a worker that is silent for this long has frozen
    checkpoint_seconds: float = 2.0  # the shortest time between checkpoints
    external_memory: bool = False
    region: str | None = None  # the AWS region of shards on S3
    profile: str | None = None  # the AWS profile, for the workers that have it
    gpu_slots: list[int] | None = None  # each rank's index into its visible GPUs
    sparse: bool = False  # the shards hold only the cells that are not missing
    trainer: str = "rows"  # a key in training/registry.py
    experts: int = 0  # expert k is trained by rank k % instances
    gate: str | None = None  # with experts: learned or uniform
    category_names: list[list[str] | list[int]] | None = None  # of the categorical features
    parent_categories: list[int] | None = None  # `categories` of the model that is continued
    search: SearchSettings | None = None
    has_offset: bool = False
    keeps_zero_weights: bool = False  # to resume a checkpoint whose bins counted such rows
    threshold: float | str | None = None  # a probability, or the rule that chooses one, such as f1
    calibrate: bool = False
    functions: Functions | None = None  # the user's own loss and metric
    has_upper: bool = False  # the label is a lower bound, and the rows also have an upper one
    refit: bool = False  # once the rounds are chosen, train again with the validation rows
    members: list[Member] = field(default_factory=list)  # to average. `rounds` is the sum of theirs
    cache: str | None = None  # a folder that all the workers share; see `runtime.cache`

    @property
    def watched_metric(self) -> str:
        return watched_metric(self.params, self.functions.metric_name if self.functions else None)

    @property
    def maximises(self) -> bool:
        """Whether higher is better for the watched metric."""
        return is_maximised(self.watched_metric, bool(self.functions and self.functions.maximize))

    @property
    def decides_by_validation(self) -> bool:
        return is_chosen_on_validation(self.threshold, self.calibrate)

    @property
    def drops_zero_weights(self) -> bool:
        """Rows of weight 0 are dropped, as XGBoost's bins, Cox loss and groups would count them."""
        return self.weighted and not self.keeps_zero_weights

    @property
    def layout(self) -> RowLayout:
        roles = self.weighted, self.has_offset, self.grouped
        targets = target_count(self.params)
        return RowLayout(len(self.categories), *roles, targets, self.has_upper)

    def fold_jobs(self) -> list["Job"]:
        """A copy of this job for each fold of its search, or this job alone if it has none."""
        folds = self.search.folds if self.search else []
        return [replace(self, **vars(fold)) for fold in folds] or [self]

    def averaging(self, members: list[Member]) -> "Job":
        """The job that trains the average of these members, or just the one."""
        return replace(
            self,
            params=self.params | members[0].params,
            rounds=sum(member.rounds for member in members),
            early_stopping_rounds=None,
            members=members if len(members) > 1 else [],
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"version": JOB_VERSION}

    @classmethod
    def from_json(cls, text: bytes) -> "Job":
        return cls.from_dict(json.loads(text))

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Job":
        fields = dict(stored)
        if (version := fields.pop("version")) > JOB_VERSION:
            raise ValueError(f"job format {version} is newer than this worker; upgrade it")
        if fields.pop("by_class", False):  # before version 3, flags chose the trainer
            fields["trainer"] = "classes"
        elif fields.get("experts"):
            fields.setdefault("trainer", "experts")
        for name in ("train", "validation"):
            if channel := fields[name]:
                fields[name] = Channel.from_dict(channel)
        if search := fields.get("search"):
            fields["search"] = SearchSettings.from_dict(search)
        if functions := fields.get("functions"):
            fields["functions"] = Functions.from_dict(functions)
        fields["members"] = [Member(**member) for member in fields.get("members", [])]
        return cls(**fields)


def watched_metric(params: dict[str, Any], metric_function: str | None = None) -> str:
    """The score that early stopping follows and trials are compared by, as in validation-auc."""
    return f"validation-{metric_function or params['eval_metric'][-1]}"


def is_maximised(metric: str, maximize: bool = False) -> bool:
    """Whether higher is better for a metric such as auc, or validation-ndcg@5.

    `maximize` is that option, which says so of a user's metric.
    """
    name = metric.removeprefix("validation-").removeprefix("train-").partition("@")[0]
    return maximize or name.removesuffix("-") in _MAXIMISED


def is_chosen_on_validation(threshold: float | str | None, calibrate: bool) -> bool:
    """Whether a model's threshold or calibration needs validation rows. A rule is text."""
    return calibrate or isinstance(threshold, str)


def gains_from_threads(rows: int, features: int) -> bool:
    """On a small table, waking threads for each step of a tree costs more than they save."""
    return rows * features >= _FEWEST_CELLS_FOR_THREADS


def is_sampled(params: dict[str, Any]) -> bool:
    """Whether a tree sees only some of the rows or columns."""
    names = ("subsample", "colsample_bytree", "colsample_bylevel", "colsample_bynode")
    return any(params.get(name, 1) < 1 for name in names)


def is_hist_on_cpu(params: dict[str, Any]) -> bool:
    """Whether the trees grow in the one way that gives the same model at any instance count."""
    return (params["tree_method"], params.get("device", "cpu")) == ("hist", "cpu")


def samples_by_identity(params: dict[str, Any]) -> bool:
    """Whether we sample the rows, by their place in the Dataset, instead of XGBoost.

    A forest's trees then grow in separate boosters, which could not drop trees as dart does.
    """
    is_dart_forest = params.get("booster") == "dart" and params.get("num_parallel_tree", 1) > 1
    return params.get("subsample", 1) < 1 and is_hist_on_cpu(params) and not is_dart_forest
