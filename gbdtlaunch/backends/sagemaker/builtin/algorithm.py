"""Built-in mode: AWS's own algorithm trains, and cannot do all that our worker can."""

from collections.abc import Iterator
from typing import Any

from ....common import text
from ....common.errors import Problem
from ....config.objectives import reported_name
from ....config.options import flag
from ....config.spec import ClusterSpec, DataSpec
from ....data.datasets import transfer
from ....data.datasets.dataset import Dataset
from ....data.preprocess.schema import Schema
from ....jobs.definition import Input
from ....jobs.strategies import DISTRIBUTIONS
from ....jobs.training.params import TrainParams
from ....jobs.training.spec import JobSpec
from ....runtime.objectives.base import IDENTITY
from ....runtime.objectives.losses import PseudoHuberError, SquaredLogError
from ....runtime.objectives.objective import objective_of
from ....store.s3 import S3Prefix
from ...base import Capabilities
from ..account.instances import InstanceType
from ..images import NEWEST_XGBOOST
from ..training.script import Script

# The hyperparameters that both the planner and the container accept.
_ACCEPTED = frozenset(
    """alpha base_score booster colsample_bylevel colsample_bynode colsample_bytree eta eval_metric
    gamma grow_policy lambda max_bin max_delta_step max_depth max_leaves min_child_weight
    monotone_constraints normalize_type num_class num_parallel_tree objective one_drop rate_drop
    sample_type sampling_method scale_pos_weight seed skip_drop subsample tree_method
    tweedie_variance_power verbosity""".split()  # noqa: SIM905
)
_NOT_SENT = ("seed_per_iteration", "device")
# If eval_metric names these, the container computes them and averages them over hosts.
_CONTAINER_METRICS = ("rmse", "mae")
_HOST_AVERAGED = ("auc", "aucpr")  # XGBoost itself averages these over hosts
_TIES = "the built-in algorithm's ranking metrics break ties by the order of the rows"
_USE_SCRIPT = "Add --mode script, which can."
_LEAVE_OUT = "Leave it out, or add --mode script, which takes it."
_ONE_LABEL = Problem(
    "the built-in algorithm reads one label, in the first column", "--label", _USE_SCRIPT
)


class BuiltIn:
    capabilities = Capabilities(
        xgboost=NEWEST_XGBOOST,
        unsupported={
            "retries": ("the built-in algorithm never resumes from its checkpoints", _USE_SCRIPT),
            "heartbeat_timeout": ("the built-in algorithm sends no heartbeats", _USE_SCRIPT),
            "external_memory": ("the built-in algorithm holds all its rows in memory", _USE_SCRIPT),
            **Script.capabilities.unsupported,
        },
        shard_formats=("csv",),
        unsupported_roles={
            "offset": (
                "the built-in algorithm reads no base margin, and would take it for a feature",
                _USE_SCRIPT,
            ),
            "label_upper": ("the built-in algorithm reads no bounds of a label", _USE_SCRIPT),
        },
        no_parent_model=("the built-in algorithm takes no model to start from", _USE_SCRIPT),
        no_model_changes=("the built-in algorithm trains a single model", _USE_SCRIPT),
        no_refit=("the built-in algorithm cannot train again on all rows", _USE_SCRIPT),
        unsupported_distributions={
            name: (f"the built-in algorithm cannot divide the work {each.label}", _USE_SCRIPT)
            for name, each in DISTRIBUTIONS.items()
            if each.has_own_trainer
        },
    )

    def __init__(self, version: str, kind: InstanceType) -> None:
        self._version, self._kind = version, kind

    def problems(self, cluster: ClusterSpec, training: TrainParams) -> Iterator[Problem]:
        """The algorithm's refusals that follow from the options alone."""
        yield from _hardware_problems(training, self._version, self._kind)
        yield from self.capabilities.problems(cluster)
        yield from self.capabilities.training_problems(training)
        for name in training.functions.by_option:
            yield Problem("the built-in algorithm runs no code of yours", flag(name), _USE_SCRIPT)
        if training.members:
            yield Problem("the built-in algorithm averages no models", "model.members", _USE_SCRIPT)
        for option in training.decision.flags:
            cause = "the built-in algorithm stores no threshold or calibration in its model"
            yield Problem(cause, option, _USE_SCRIPT)

    def table_problems(self, data: DataSpec) -> Iterator[Problem]:
        """Refusals of data options, for a table that a job will shard straight to S3."""
        yield from self.capabilities.role_problems(data)
        cause = "the built-in algorithm cannot train on the Dataset that the job would make"
        if data.group is not None:  # groups need a libsvm copy, which a job cannot make
            yield Problem(cause, "--group", _USE_SCRIPT)
        if isinstance(data.label, tuple) and len(data.label) > 1:  # A,B may be one column's name
            yield _ONE_LABEL
        if data.shard_format == "binary":
            yield Problem(cause, "--shard-format binary", _USE_SCRIPT)

    def data_problems(
        self, training: TrainParams, schema: Schema, hosts: int, factor: int
    ) -> Iterator[Problem]:
        """The refusals that need the Dataset, and the parameters as fitted to it."""
        yield from self.capabilities.role_problems(schema)
        if schema.more_labels:
            yield _ONE_LABEL
            return
        if schema.weight is not None and objective_of(training.params).has_risk_sets:
            cause = "the built-in algorithm cannot apply weights to the risk sets of survival:cox"
            yield Problem(cause, "--weight", _USE_SCRIPT)
        if schema.group is not None:
            yield from _ranking_problems(training, schema, factor)
        yield from _unsupported(training, self._version, self._kind)
        yield from metric_problems(training, self._version, hosts, schema.layout.has_weight)

    def shortfalls(self, training: TrainParams, dataset: Dataset, hosts: int) -> Iterator[str]:
        """Reasons why script mode would give a better model, or truer scores, for this job."""
        manifest, params = dataset.manifest, training.params
        schema, options = manifest.encoding, manifest.options
        if categorical := [each.name for each in schema.inputs if each.categories]:
            yield f"the built-in algorithm would take categories for numbers ({categorical[0]!r})"
        if schema.group is not None:
            yield _TIES
        if schema.layout.has_weight:
            yield "the built-in algorithm's model depends on the weights' scale and on weights of 0"
        if objective_of(params).refits_leaves and hosts > 1:
            yield f"the built-in algorithm would average the hosts' leaves of {params['objective']}"
        if objective_of(params).has_risk_sets:
            yield "the built-in algorithm's Cox model depends on the order of rows with tied times"
        if "base_score" not in params:  # its intercept is then one Newton step from 0
            if params.get("scale_pos_weight", 1) != 1:
                yield "the built-in algorithm only approximates scale_pos_weight's intercept"
            if isinstance(objective_of(params), PseudoHuberError | SquaredLogError):
                yield f"the built-in algorithm starts {params['objective']} far from the labels"
        for metric in self.inexact_metrics(training) if hosts > 1 else []:
            # Hosts with equal random shares of the rows have almost the same mean error.
            if metric in _HOST_AVERAGED or options.order != "mixed":
                yield f"the built-in algorithm would average train-{metric} over the hosts"
        if not (dataset.storage.local_path or dataset.shard_format.content_type):
            yield f"the built-in algorithm cannot read the {options.format} shards on S3"

    def inexact_metrics(self, training: TrainParams) -> list[str]:
        averaged = {*_CONTAINER_METRICS, *_HOST_AVERAGED}
        return [metric for metric in _named_metrics(training) if metric in averaged]

    def inputs(self, storage: str) -> list[Input]:
        return []

    def request_parts(self, job_spec: JobSpec, storage: str) -> dict[str, Any]:
        schema = job_spec.dataset.manifest.encoding
        csv_weights = schema.layout.has_weight and not schema.is_sparse
        return {"HyperParameters": _hyperparameters(job_spec.training, self._kind, csv_weights)}

    def stage(self, job_spec: JobSpec, data: S3Prefix, root: S3Prefix) -> None:
        transfer.scale(data, job_spec.dataset.manifest, job_spec.cluster.factor)

    def notices(self, job_spec: JobSpec) -> Iterator[str]:
        version, manifest = self._version, job_spec.dataset.manifest
        if job_spec.cluster.spot or job_spec.launch > 1:
            yield (
                "After an interruption the built-in algorithm starts again from round 0, and the "
                "time so far is lost and billed. --mode script goes on from a checkpoint."
            )
        if manifest.sparsity and manifest.sparsity.padded:
            yield (
                f"Every libsvm row ends in {manifest.encoding.feature_count}:0, as each host takes "
                "its width from its own rows. The fetched model has no such feature."
            )
        if manifest.encoding.group is not None:
            yield f"The run will report no scores, as {_TIES}. `gbdtlaunch predict` gives them."
        if self._kind.has_accelerator:
            yield "tree_method is sent as gpu_hist, so that the GPU is used."
        if version < "2":
            yield f"Image {version} saves a model that XGBoost 3.1 and later cannot load."
        if version == "3.0-5":
            yield (
                "Image 3.0-5 gets no more patches, and fails if one host finishes loading "
                "10 s after the first."
            )
        if categorical := [each.name for each in manifest.encoding.inputs if each.categories]:
            yield (
                "The built-in algorithm knows no categories, so "
                f"{text.count(len(categorical), 'column')} such as {categorical[0]!r} will be "
                "split as ordered numbers, which needs deeper trees. --mode script treats them as "
                "categories."
            )
        if (
            objective_of(job_spec.training.params).refits_leaves
            and manifest.options.order == "keep"
        ):
            yield (
                "reg:absoluteerror averages its leaves over hosts, and does badly if their rows "
                "differ. Shard with --order mixed unless the file is already shuffled."
            )


def _named_metrics(training: TrainParams) -> list[str]:
    """The metrics to send as eval_metric. With none, XGBoost reports the objective's exact loss.

    Early stopping is silently off unless a metric is named.
    """
    params = training.params
    metrics: list[str] = params["eval_metric"]
    loss = objective_of(params).loss
    better_unnamed = loss in (*_CONTAINER_METRICS, "tweedie-nloglik")
    is_default = metrics == [reported_name(loss, params)]
    return [] if better_unnamed and is_default and not training.early_stopping_rounds else metrics


def _hyperparameters(training: TrainParams, kind: InstanceType, weighted: bool) -> dict[str, str]:
    params = {name: value for name, value in training.params.items() if name not in _NOT_SENT}
    params |= {
        "num_round": training.rounds,
        "eval_metric": ",".join(_named_metrics(training)) or None,
        "early_stopping_rounds": training.early_stopping_rounds,
        "nthread": training.threads,
        "csv_weights": 1 if weighted else None,
    }
    if kind.has_accelerator:
        params["tree_method"] = "gpu_hist"
    return {name: _to_string(value) for name, value in sorted(params.items()) if value is not None}


def _to_string(value: Any) -> str:
    if isinstance(value, list):
        return str(tuple(value)).replace(" ", "")
    return str(int(value) if isinstance(value, bool) else value).removesuffix(".0")


def _hardware_problems(
    training: TrainParams, version: str, kind: InstanceType
) -> Iterator[Problem]:
    """Refuse a GPU that is missing, or that would be paid for and left idle."""
    place = f"--instance-type {kind.name}"
    if not kind.has_accelerator:
        if training.wants_gpu:
            remedy = "Use a type such as ml.g5.xlarge with --mode script, or device=cpu."
            yield Problem(
                "gpu_hist and device=cuda need a GPU, and this type has none", place, remedy
            )
    elif not kind.has_one_gpu:
        cause = "the built-in algorithm uses one NVIDIA GPU on each instance; the rest would idle"
        yield Problem(cause, place, "Use several instances of a type such as ml.g5.xlarge.")
    elif version == "3.2-0":
        cause = "image 3.2-0 takes neither device nor gpu_hist, so the GPU would idle"
        yield Problem(cause, place, "Add --mode script -p device=cuda, or --image-version 3.0-5.")
    elif training.params["tree_method"] != "hist" or training.params.get("device") == "cpu":
        cause = "only tree_method=hist runs on the GPU in this image, so it would idle"
        yield Problem(cause, place, "Use hist and leave out device, or use a CPU type.")


def _ranking_problems(training: TrainParams, schema: Schema, factor: int) -> Iterator[Problem]:
    if not schema.is_sparse:
        cause = "the built-in algorithm reads no groups from CSV, and would rank all rows as one"
        yield Problem(cause, "--group", _USE_SCRIPT)
    elif schema.weight is not None:
        cause = "the built-in algorithm reads a weight for each row, and ranking weighs groups"
        yield Problem(cause, "--weight", _USE_SCRIPT)
    elif factor > 1:
        cause = "the built-in algorithm would merge a query with its copy in the next file"
        yield Problem(cause, "--factor", _USE_SCRIPT)
    elif training.early_stopping_rounds:
        yield Problem(_TIES, "-p early_stopping_rounds", _LEAVE_OUT)


def _unsupported(training: TrainParams, version: str, kind: InstanceType) -> Iterator[Problem]:
    params, oldest = training.params, version == "1.5-1"
    objective, method = params["objective"], params["tree_method"]
    constrained = "monotone_constraints" in params
    faults = dict.fromkeys(params.keys() - {*_ACCEPTED, *_NOT_SENT}, "has no such hyperparameter")
    rules = [
        ("interaction_constraints", "interaction_constraints" in params, "fails on them with CSV"),
        ("objective", objective == "reg:quantileerror", "has no such objective"),
        ("objective", objective == "reg:absoluteerror" and oldest, "has no such objective"),
        ("monotone_constraints", constrained and oldest, "fails on them"),
        (
            "monotone_constraints",
            constrained and (method == "approx" or kind.has_accelerator),
            "takes them only with hist or exact on a CPU",
        ),
        ("max_depth", params.get("max_depth") == 0 and oldest, "needs a limit on depth"),
        ("base_score", params.get("base_score", 0) < 0, "takes no value below 0"),
        ("seed", params.get("seed", 0) >= 2**31 - 1, "takes only values below 2147483647"),
        ("tweedie_variance_power", params.get("tweedie_variance_power") == 1, "needs it above 1"),
    ]
    faults |= {name: why for name, broken, why in rules if broken}
    for name, why in sorted(faults.items()):
        cause = f"the built-in algorithm of image {version} {why}"
        value = "" if name in training.given_constraints else f"={_to_string(params[name])}"
        yield Problem(cause, f"-p {name}{value}", _LEAVE_OUT)


def metric_problems(
    training: TrainParams, version: str, hosts: int, weighted: bool
) -> Iterator[Problem]:
    objective, metrics = objective_of(training.params), _named_metrics(training)
    predicts_margins = objective.task == "regression" and objective.link is IDENTITY
    another = "Choose another with -p eval_metric, or add --mode script, which computes it."
    for metric in metrics:
        place = f"-p eval_metric={metric}"
        if metric.startswith(("quantile", "tweedie", "pre")) or metric.endswith("-"):
            yield Problem("the built-in algorithm cannot be asked for this metric", place, another)
        elif metric in _HOST_AVERAGED and objective.task != "binary":
            yield Problem(
                "the built-in algorithm computes this only for two classes", place, another
            )
        elif metric in _CONTAINER_METRICS and weighted:
            cause = "once this metric is named, the built-in algorithm ignores its weights"
            yield Problem(cause, place, another)
        elif metric in _CONTAINER_METRICS and version < "2" and not predicts_margins:
            cause = f"image {version} computes this on margins, and reports a wrong value"
            yield Problem(cause, place, another)
    own = [metric for metric in metrics if metric in _CONTAINER_METRICS]
    if own and hosts > 1 and len(metrics) - len(own) > 1:
        cause = f"beside {own[0]}, hosts put XGBoost's metrics in different orders and mix them up"
        remedy = f"Leave out {' and '.join(own)}, keep only one other metric, or add --mode script."
        yield Problem(cause, f"-p eval_metric={','.join(metrics)}", remedy)
