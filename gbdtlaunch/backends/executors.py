"""--on -> the Executor that reads a table."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ..common.errors import Refused
from ..common.executor import Executor
from ..config.spec import ClusterSpec
from ..data.datasets.sharding import on_this_machine
from ..data.sources.files import File
from ..store import Storage


def check_placement(cluster: ClusterSpec) -> None:
    """Refuse the options that would have no effect on a command that only reads a table."""
    _check_workers(cluster)
    if cluster.scheduler and cluster.on != "dask" and cluster.backend != "dask":
        raise Refused("nothing is to run on Dask", "--scheduler", "Add --on dask.")


def for_training(cluster: ClusterSpec) -> ClusterSpec:
    """Without a scheduler that serves only to read the table."""
    _check_workers(cluster)
    if cluster.on == "dask" and cluster.backend != "dask":
        return cluster.model_copy(update={"scheduler": None})
    return cluster


def writes_in_place(cluster: ClusterSpec) -> bool:
    """Whether the executor's workers write shards straight to where they are to stay."""
    return cluster.on == "dask"


def _check_workers(cluster: ClusterSpec) -> None:
    if cluster.workers and cluster.reads_here:
        raise Refused("this machine reads the table alone", "--workers", "Add --on dask.")


def open_executor(
    cluster: ClusterSpec, root: Storage, scratch: Path, files: Sequence[File]
) -> AbstractContextManager[Executor]:
    """To read `files`. Temporary files go in `scratch` here, and under `root` on a cluster."""
    if cluster.on == "dask":
        from .dask.executor import open_dask

        return open_dask(cluster, root, scratch, files)
    if cluster.reads_here:
        return on_this_machine(root, scratch, files)
    cause = "this needs the shards, and starts no job that would cost money to make them"
    remedy = f"Run `gbdtlaunch shard --on {cluster.on}` first, and give its Dataset."
    raise Refused(cause, f"--on {cluster.on}", remedy)
