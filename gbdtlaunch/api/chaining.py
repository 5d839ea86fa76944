"""--on sagemaker before training: one job shards the raw table, and the training follows."""

from collections.abc import Callable
from dataclasses import replace

from ..backends import launcher_for, our_worker
from ..backends.sagemaker.account.instances import InstanceType
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.layers import Layer, full_key
from ..config.options import spec_of
from ..config.spec import ClusterSpec, DataSpec, Spec, SweepSpec
from ..data.datasets.dataset import is_dataset
from ..data.datasets.inputs import with_task
from ..jobs.params import TrainParams, resolve_params
from ..jobs.search import with_search_defaults
from ..runs.lineage import implied_by, with_parent, with_template
from ..runs.resolved import shard_divisors
from ..runs.table_job import TableJobPlan
from .table_jobs import dataset_of, is_job, plan_shard


def sharded_first(layer: Layer, approve: Callable[[TableJobPlan], bool]) -> Layer:
    """The settings, with the Dataset in place of the table and the cap that is left."""
    spec = spec_of(layer)
    if spec.tune:
        spec = with_search_defaults(spec, our_worker(spec.cluster))
    cluster, data = spec.cluster, spec.data
    account = Account(cluster.profile, cluster.region)
    with aws_errors_as_refused():
        if not is_job(spec) or data.source is None or is_dataset(data.source, account):
            return layer
        spec, parent = with_parent(spec)
        data = with_template(data, account, implied_by(spec, parent))
        training = replace(resolve_params(spec), parent=parent)
        _check_one_dataset_serves(spec, training)
        launcher = launcher_for(spec, training, account)  # refuses before anything is billed
        if launcher.shard_formats == ("csv",):
            _check_built_in_can_follow(data)
        counts = SweepSpec(instances=shard_divisors(spec, data, account))

    data = with_task(data, training.task)
    plan = plan_shard(Spec(data=data, cluster=_for_sharding(cluster), sweep=counts))
    job = plan.submit(approve(plan))
    location = dataset_of(job).location
    announce([f"The table is now the Dataset {location}. Give that to train on it again."])
    left = cluster.max_cost and cluster.max_cost - (job.cost_usd or plan.max_cost_usd or 0)
    return layer | {
        "data": {"source": location, "to": data.to},
        "cluster": layer["cluster"] | {"max_cost": left},
    }


def _check_one_dataset_serves(spec: Spec, training: TrainParams) -> None:
    """Refuse what would have to pay for sharding a second time."""
    for key in spec.sweep.vary if spec.sweep else ():
        if full_key(key).startswith("data."):
            raise Refused("the table is sharded once", f"--vary {key}", "Use --on dask.")
    if spec.tune and spec.tune.folds:
        remedy = "Use --on dask, or --validation 0.2 in place of the folds."
        raise Refused("the table is sharded once, and each fold is a Dataset", "--folds", remedy)
    holds_out = spec.data.validation is not None or spec.data.validation_where
    if (spec.tune or training.early_stopping_rounds) and not holds_out:
        cause = f"{'a search' if spec.tune else 'early stopping'} needs validation rows"
        raise Refused(cause, "--validation", "Hold some out with --validation 0.2.")


def _check_built_in_can_follow(data: DataSpec) -> None:
    """It would refuse such a Dataset after the bill, or need a copy made on this machine."""
    for place, is_given in {
        "--offset": data.offset is not None,
        "--group": data.group is not None,
        "--shard-format binary": data.shard_format == "binary",
    }.items():
        if is_given:
            cause = "the built-in algorithm cannot train on the Dataset that the job would make"
            raise Refused(cause, place, "Add --mode script, which can.")


def _for_sharding(cluster: ClusterSpec) -> ClusterSpec:
    """The cluster with half the cost cap, and without the image or the GPU of training."""
    changes = {"max_cost": cluster.max_cost and cluster.max_cost / 2, "image_version": None}
    if cluster.instance_type and InstanceType(cluster.instance_type).has_accelerator:
        changes |= {"instance_type": None, "price": None}
    return cluster.model_copy(update=changes)
