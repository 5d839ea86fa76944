"""The registry of backends. Each is imported on first use, and only here is it known by name."""

from collections.abc import Collection, Mapping, Sequence
from pkgutil import resolve_name
from typing import Any

from ..common.aws import Account
from ..common.errors import Refused, refuse
from ..config.spec import BackendName, ClusterSpec, SageMakerSpec, ShardFormatName, Spec
from ..data.datasets.dataset import Dataset
from ..jobs.estimates.workload import Resources
from ..jobs.training.params import TrainParams
from ..store import is_supported
from ..store.s3 import is_s3
from .base import Backend, Capabilities, TrainingPlanner

# The module that defines each backend's `BACKEND`.
_MODULES: dict[BackendName, str] = {
    "local": "local",
    "dask": "dask.backend",
    "sagemaker": "sagemaker.backend",
}


def backend_of(cluster: ClusterSpec) -> Backend:
    backend: Backend = resolve_name(f"{__name__}.{_MODULES[cluster.backend]}:BACKEND")
    return backend


def implied_backend(options: Collection[str]) -> tuple[BackendName, str] | None:
    """The backend that cluster options point to without naming one, and a notice for `advise`."""
    hints = {*SageMakerSpec.model_fields, "max_cost", "stack"}
    if "backend" in options or hints.isdisjoint(options):
        return None
    notice = "These options concern SageMaker, so this is advice for --backend sagemaker."
    return "sagemaker", notice


def capabilities(cluster: ClusterSpec) -> Capabilities:
    return backend_of(cluster).scheduler.capabilities(cluster)


def script_mode_options(cluster: ClusterSpec) -> Mapping[str, Any]:
    """The cluster options that make its backend run our own worker."""
    return backend_of(cluster).planner.script_mode_options


def candidate_resources(
    spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
) -> list[Resources]:
    return backend_of(spec.cluster).planner.candidate_resources(spec, training, counts, dataset)


def store_root(spec: Spec, account: Account) -> str | None:
    """`--to`, or else the bucket of `--stack`, which every backend can use."""
    if spec.data.to and not is_supported(spec.data.to):
        remedy = "Give --to a folder, or a prefix such as s3://bucket/prefix."
        raise Refused("a store must be a folder or an S3 prefix", spec.data.to, remedy)
    if not spec.cluster.stack:
        return spec.data.to
    from .sagemaker.account.stack import root_of

    return root_of(account, spec.data.to, spec.cluster.stack)


def planner_for(spec: Spec, training: TrainParams, account: Account) -> TrainingPlanner:
    if spec.cluster.backend != "sagemaker" and is_s3(to := store_root(spec, account)):
        from .sagemaker.account.defaults import with_upload_key

        spec = spec.model_copy(update={"data": spec.data.model_copy(update={"to": to})})
        spec = with_upload_key(spec, to)  # in SageMaker Studio, uploads need the SDK's key
    planner = backend_of(spec.cluster).planner(spec, training, account)
    # A planner may check its capabilities sooner, to list those refusals along with its own.
    able = capabilities(planner.cluster)
    refuse([*able.problems(spec.cluster), *able.training_problems(training)])
    return planner


def readable_formats(planner: TrainingPlanner) -> tuple[ShardFormatName, ...] | None:
    """The shard formats that the job reads. None while its mode depends on an unseen Dataset."""
    return capabilities(planner.cluster).shard_formats if planner.is_mode_decided else None
