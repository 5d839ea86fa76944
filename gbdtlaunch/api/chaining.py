"""Training with a remote --on: one job shards the raw table, and the training follows."""

from collections.abc import Callable
from dataclasses import replace

from ..backends import backend_of, planner_for, script_mode_options
from ..backends.executors import runs_as_job
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.layers import Layer, full_key
from ..config.options import spec_of
from ..config.spec import ClusterSpec, Spec, SweepSpec
from ..data.datasets.dataset import is_table
from ..data.datasets.inputs import with_task
from ..jobs.training.params import TrainParams, resolve_params
from ..jobs.training.search import with_search_defaults
from ..runs.job import TaskJob
from ..runs.job_plan import JobPlan
from ..runs.lineage import implied_by, with_parent, with_template
from ..runs.preset import Preset, uses_preset
from ..runs.refit import for_refit
from ..runs.resolved import shard_divisors
from ..store.run_store import RunStore
from .table_jobs import plan_shard


def sharded_first(
    layer: Layer, store: RunStore, approve: Callable[[JobPlan[TaskJob]], bool]
) -> Layer:
    """Run the sharding job. Return the settings with its Dataset, and with the cap that is left."""
    spec = spec_of(layer)
    if spec.tune:
        spec = with_search_defaults(spec, script_mode_options(spec.cluster))
    cluster, data = spec.cluster, spec.data
    account = Account(cluster.profile, cluster.region)
    with aws_errors_as_refused():
        if not runs_as_job(cluster) or not is_table(data.source, account):
            return layer
        spec, parent = with_parent(spec, store=store)
        data = with_template(data, account, implied_by(spec, parent), store=store)
        training = replace(resolve_params(spec), parent=parent)
        _check_one_dataset_serves(spec, training)
        planner_for(spec, training, account).check_table(data)  # before anything is billed
        counts = SweepSpec(instances=shard_divisors(spec, data, account))

    if uses_preset(spec) and not spec.sweep:
        data = Preset(spec, training).for_sharding(data, account)
    data = for_refit(with_task(data, training.task), spec, training, account)
    plan = plan_shard(Spec(data=data, cluster=_for_sharding(cluster), sweep=counts), store)
    job = plan.launch(approve(plan))
    cost = job.cost_usd(job.status())
    left = cluster.max_cost and cluster.max_cost - (cost or plan.max_cost_usd or 0)
    return with_dataset_of(job, layer) | {"cluster": layer["cluster"] | {"max_cost": left}}


def with_dataset_of(job: TaskJob, layer: Layer) -> Layer:
    """The settings with the Dataset of a completed sharding job in place of the table."""
    location = job.result["dataset"]
    announce([f"The table is now the Dataset {location}. Give that to train on it again."])
    return layer | {"data": {"source": location, "to": layer["data"].get("to")}}


def _check_one_dataset_serves(spec: Spec, training: TrainParams) -> None:
    """Refuse what would have to pay for sharding a second time."""
    on = f"--on {spec.cluster.on}"
    for key in spec.sweep.vary if spec.sweep else ():
        if full_key(key).startswith("data."):
            cause = f"--vary on a data option is not supported with {on}"
            raise Refused(cause, f"--vary {key}", "Use --on dask.")
    if spec.tune and spec.tune.folds:
        remedy = "Use --on dask, or --validation 0.2 in place of the folds."
        raise Refused(f"--folds is not supported with {on}", "--folds", remedy)
    holds_out = spec.data.validation is not None or spec.data.validation_where
    decision = training.decision.with_default(spec.data.is_thinned, training.params)
    needs = {
        "a search": spec.tune,
        "early stopping": training.early_stopping_rounds,
        "--refit": training.refit and not uses_preset(spec),
        "--calibrate, which --sample-negatives implies,": decision.flags != training.decision.flags,
        " with ".join(training.decision.flags): training.decision.needs_validation,
    }
    if not holds_out and (what := next(filter(needs.get, needs), None)):
        cause = f"{what} needs validation rows"
        raise Refused(cause, "--validation", "Hold some out with --validation 0.2.")


def _for_sharding(cluster: ClusterSpec) -> ClusterSpec:
    """The cluster with half the cost cap, and without the options that suit only training."""
    scheduler = backend_of(cluster.model_copy(update={"backend": cluster.on})).scheduler
    half = {"max_cost": cluster.max_cost and cluster.max_cost / 2}
    return scheduler.cluster_for_tasks(cluster).model_copy(update=half)
