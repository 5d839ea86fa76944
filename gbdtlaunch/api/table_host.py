"""One host of a table job: `python -m gbdtlaunch.api.table_host /opt/ml`.

The hosts form a Dask cluster that admits only holders of the job's key, and the first calls the
verb with `on="dask"`.
"""

import json
import logging
import socket
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..backends.dask.security import child_environment
from ..backends.sagemaker.tables import tls
from ..backends.sagemaker.tables.record import MODEL, OUTCOME, TASK, Outcome, Task
from ..common.aws import Account
from ..common.console import log
from ..common.errors import Error, as_error
from ..common.machine import cores
from ..store import open_storage

_PORT = 8786
_SLOW_START_SECONDS = 15 * 60  # what AWS's own container allows for a host's name to resolve
_ROLE_REMEDY = (
    "The job's role was denied this. The stack's role reads tables/, and writes datasets/ and "
    "scores/, in the stack's bucket. Attach a policy to it for any other place."
)


def main(root: Path) -> int:
    import dask.config

    dask.config.set(tls.dask_settings(str(Path(tls.KEY_FILE).absolute())))
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    config = json.loads((root / "input/config/resourceconfig.json").read_text())
    hosts, own = sorted(config["hosts"]), _address_of(config["current_host"])
    scheduler = f"tls://{_address_of(hosts[0])}:{_PORT}"
    # A process for each core, as some of the work holds the GIL. Dask can spill none of its memory.
    sizes = [f"--nworkers={cores()}", "--nthreads=1", "--memory-limit=0"]
    with _dask(
        "worker", own, scheduler, *sizes, f"--death-timeout={_SLOW_START_SECONDS}"
    ) as workers:
        if config["current_host"] != hosts[0]:
            workers.wait()  # until the scheduler shuts down
            return 0  # the first host alone judges the job
        with _dask("scheduler", own, f"--port={_PORT}"):
            return _lead(root, scheduler, cores() * len(hosts))


def _address_of(host: str) -> str:
    """A host's name may not resolve at first."""
    deadline = time.monotonic() + _SLOW_START_SECONDS
    while True:
        try:
            return socket.gethostbyname(host)
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)


@contextmanager
def _dask(part: str, address: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Left to itself, Dask would guess an address, and serve plain HTTP on all of them."""
    command = [sys.executable, "-m", f"distributed.cli.dask_{part}", *arguments]
    command += ["--protocol=tls", f"--host={address}"]
    command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    quiet = {"DASK_LOGGING__DISTRIBUTED": "warning"}
    with subprocess.Popen(command, env=child_environment() | quiet) as process:
        try:
            yield process
        finally:
            process.terminate()


def _lead(root: Path, scheduler: str, workers: int) -> int:
    from distributed import Client  # the other hosts need neither this nor the verbs

    task = Task.load(Path(TASK))
    account = Account(region=task.options["region"])
    storage = open_storage(task.storage, account, task.options["kms_key"])
    with Client(scheduler, timeout=_SLOW_START_SECONDS, set_as_default=False) as client:
        try:
            client.wait_for_workers(workers, _SLOW_START_SECONDS)
            log.info("%d workers have joined.", workers)
            storage.write(OUTCOME, Outcome(result=_call(task, scheduler)).dump())
        except Exception as exception:
            traceback.print_exc()  # a job cannot be run again with --debug for free
            error = _explained(exception)
            log.error("error: %s", error)
            (root / "output/failure").write_text(str(error))  # in case S3 is what failed
            storage.write(OUTCOME, Outcome(error=error.to_dict()).dump())
            return 1
        finally:
            client.shutdown()
    return 0


def _call(task: Task, scheduler: str) -> dict[str, Any]:
    from . import verbs

    options: dict[str, Any] = task.options | {"on": "dask", "scheduler": scheduler}
    if task.verb == "shard":
        return verbs.shard(task.sources, **options).to_dict()
    return verbs.predict(MODEL, task.sources, **options).to_dict()


def _explained(exception: Exception) -> Error:
    if not isinstance(exception, Error | OSError):
        cause = f"{type(exception).__name__}: {exception}"
        return Error(cause, "the job", "Try again, and report it if it recurs.")
    error = as_error(exception)
    if "AccessDenied" in error.cause or "403: Forbidden" in error.cause:
        error.remedy = _ROLE_REMEDY
    return error


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
