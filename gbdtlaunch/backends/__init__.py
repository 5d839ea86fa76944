"""The registry of backends. Each is imported on first use, and only here is it known by name."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ..common.aws import Account
from ..config.spec import BackendName, ClusterSpec, SageMakerSpec, Spec
from ..data.datasets.dataset import Dataset
from ..jobs.params import TrainParams
from ..jobs.record import RunRecord
from ..jobs.workload import Resources
from .base import Capabilities, JobMonitor, Launcher

_BACKENDS: dict[BackendName, tuple[str, str]] = {
    "local": ("local:LocalLauncher", "supervised:SupervisedMonitor"),
    "dask": ("dask.launcher:DaskLauncher", "supervised:SupervisedMonitor"),
    "sagemaker": (
        "sagemaker.launcher:SageMakerLauncher",
        "sagemaker.monitoring.monitor:SageMakerMonitor",
    ),
}


def _launcher_class(cluster: ClusterSpec) -> type[Launcher]:
    launcher: type[Launcher] = resolve_name(f"{__name__}.{_BACKENDS[cluster.backend][0]}")
    return launcher


def implied_backend(options: Collection[str]) -> tuple[BackendName, str] | None:
    """The backend that cluster options point to without naming one, and a notice for `advise`."""
    hints = {*SageMakerSpec.model_fields, "max_cost", "stack"}
    if "backend" in options or hints.isdisjoint(options):
        return None
    notice = "These options concern SageMaker, so this is advice for --backend sagemaker."
    return "sagemaker", notice


def capabilities(cluster: ClusterSpec) -> Capabilities:
    """What a job on this cluster can do. It needs no data, credentials or network."""
    return _launcher_class(cluster).capabilities(cluster)


def our_worker(cluster: ClusterSpec) -> Mapping[str, Any]:
    """The cluster options with which its backend runs our own worker."""
    return _launcher_class(cluster).our_worker


def candidate_resources(
    spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
) -> list[Resources]:
    launcher = _launcher_class(spec.cluster)
    if dataset:
        return launcher.candidates_for(spec, training, counts, dataset)
    return launcher.candidate_resources(spec, training, counts)


def launcher_for(spec: Spec, training: TrainParams, account: Account) -> Launcher:
    return _launcher_class(spec.cluster)(spec, training, account)


def monitor_for(folder: Path, record: RunRecord) -> JobMonitor:
    monitor: type[JobMonitor] = resolve_name(f"{__name__}.{_BACKENDS[record.cluster.backend][1]}")
    return monitor(folder, record)
