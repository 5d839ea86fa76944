"""Where --on reads a table: with an Executor that this process leads, or in a job."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ..common.errors import Refused
from ..common.executor import Executor
from ..config.spec import ClusterSpec
from ..data.datasets.sharding import on_this_machine
from ..data.sources.files import File
from ..store import Storage


def runs_as_job(cluster: ClusterSpec) -> bool:
    """Whether --on names a backend to submit a job to, so that this process reads no rows."""
    return not cluster.reads_here and cluster.on != "dask"


def check_placement(cluster: ClusterSpec) -> None:
    """Refuse the options that would have no effect on a command that only reads a table."""
    _check_workers(cluster)
    if cluster.scheduler and cluster.on != "dask" and cluster.backend != "dask":
        cause = "--scheduler requires --on dask or --backend dask"
        raise Refused(cause, "--scheduler", "Add --on dask.")


def for_training(cluster: ClusterSpec) -> ClusterSpec:
    """The cluster options of the training: --scheduler is dropped if only --on uses it."""
    _check_workers(cluster)
    if cluster.on == "dask" and cluster.backend != "dask":
        return cluster.model_copy(update={"scheduler": None})
    return cluster


def writes_in_place(cluster: ClusterSpec) -> bool:
    """Whether the executor's workers write shards straight to where they are to stay."""
    return cluster.on == "dask"


def _check_workers(cluster: ClusterSpec) -> None:
    if cluster.workers and cluster.reads_here:
        raise Refused(
            "--workers requires --on dask or --on sagemaker", "--workers", "Add --on dask."
        )


def open_executor(
    cluster: ClusterSpec, root: Storage, scratch: Path, files: Sequence[File]
) -> AbstractContextManager[Executor]:
    """Scratch files go in `scratch` on this machine, and under `root` on a cluster."""
    if cluster.on == "dask":
        from .dask.executor import open_dask

        return open_dask(cluster, root, scratch, files)
    if cluster.reads_here:
        return on_this_machine(root, scratch, files)
    cause = f"--on {cluster.on} is not supported here, as this command starts no billed job"
    remedy = f"Run `gbdtlaunch shard --on {cluster.on}` first, and give its Dataset."
    raise Refused(cause, f"--on {cluster.on}", remedy)
