"""A Dask cluster on this machine, in a process of its own.

If the user's process started the workers, they would rerun the user's script and get its Ctrl-C.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...common.errors import Error
from . import cluster, security


@contextmanager
def started(workers: int, folder: Path) -> Iterator[str]:
    """Start the cluster, and yield its scheduler's address."""
    security.own_cluster_options()  # report bad TLS settings here, where the user sees them
    # Workers import the modules of the user's steps from where this process does.
    environment = security.child_environment() | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(
        [sys.executable, "-m", __name__, str(workers), str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=environment,
        text=True,
        start_new_session=True,
    ) as process:
        assert process.stdout
        if not (address := process.stdout.readline().strip()):
            remedy = "See its messages above, or start a cluster yourself and pass --scheduler."
            raise Error("Dask could not be started on this machine", "--on dask", remedy)
        yield address


def _serve(workers: int, folder: str) -> None:
    """Run the cluster until standard input closes, which it does when the parent exits."""
    parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a step prints must not fill the pipe
    with cluster.own_cluster(workers, folder) as address:
        with parent:
            print(address, file=parent)
        sys.stdin.read()


if __name__ == "__main__":
    _serve(int(sys.argv[1]), sys.argv[2])
