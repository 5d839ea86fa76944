"""What each host of a table job does inside SageMaker's container.

The hosts form a Dask cluster that admits only holders of the job's key. The first host runs the
scheduler, calls the job's Task, and stores its result or error.
"""

import json
import logging
import os
import socket
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from ....common.aws import Account
from ....common.console import log
from ....common.errors import Error, as_error
from ....common.machine import cores
from ....jobs.definition import TASK, Task
from ....jobs.status import JOB_STATUS, JobStatus
from ....runtime.util.retrying import retry
from ....store import open_storage
from . import tls

_PORT = 8786
_SLOW_START_SECONDS = 15 * 60  # what AWS's own container allows for a host's name to resolve
_ROLE_REMEDY = (
    "The job's role was denied access. The stack's role reads tables/, and writes datasets/ and "
    "scores/, in the stack's bucket. Attach a policy to it for any other place."
)


def main(root: Path) -> int:
    """Return the host's exit status. `root` is /opt/ml."""
    import dask.config

    dask.config.set(_tls_settings())
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    config = json.loads((root / "input/config/resourceconfig.json").read_text())
    hosts, own = sorted(config["hosts"]), _address_of(config["current_host"])
    scheduler = f"tls://{_address_of(hosts[0])}:{_PORT}"
    # One process for each core, as some of the work holds the GIL. There is no memory limit,
    # because the tasks hold nothing that Dask could spill to disk.
    sizes = [f"--nworkers={cores()}", "--nthreads=1", "--memory-limit=0"]
    with _dask(
        "worker", own, scheduler, *sizes, f"--death-timeout={_SLOW_START_SECONDS}"
    ) as workers:
        if config["current_host"] != hosts[0]:
            workers.wait()  # until the scheduler shuts down
            return 0  # only the first host's status tells whether the job failed
        with _dask("scheduler", own, f"--port={_PORT}"):
            return _lead(root, scheduler, cores() * len(hosts))


def _tls_settings() -> dict[str, Any]:
    return tls.dask_settings(str(Path(tls.KEY_FILE).absolute()))


def _address_of(host: str) -> str:
    """Retry, because a host's name may not resolve at first."""
    return retry(lambda: socket.gethostbyname(host), OSError, seconds=_SLOW_START_SECONDS, pause=1)


@contextmanager
def _dask(part: str, address: str, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
    """Run Dask's scheduler or workers. By default they would serve plain HTTP on every address."""
    command = [sys.executable, "-m", f"distributed.cli.dask_{part}", *arguments]
    command += ["--protocol=tls", f"--host={address}"]
    command += ["--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    settings = _tls_settings() | {"logging.distributed": "warning"}
    variables = {
        "DASK_" + name.upper().replace(".", "__").replace("-", "_"): str(value)
        for name, value in settings.items()
    }
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            yield process
        finally:
            process.terminate()


def _lead(root: Path, scheduler: str, workers: int) -> int:
    from distributed import Client  # only the first host needs it

    task = Task.load(Path(TASK))
    account = Account(region=task.options["region"])
    storage = open_storage(task.storage, account, task.options["kms_key"])
    with Client(scheduler, timeout=_SLOW_START_SECONDS, set_as_default=False) as client:
        try:
            client.wait_for_workers(workers, _SLOW_START_SECONDS)
            log.info("%d workers have joined.", workers)
            result = resolve_name(task.entry)(task, scheduler)
            storage.write(JOB_STATUS, JobStatus(result=result).dump())
        except Exception as exception:
            traceback.print_exc()  # running the job again with --debug would cost money
            error = _explained(exception)
            log.error("error: %s", error)
            (root / "output/failure").write_text(str(error))  # in case S3 is what failed
            storage.write(JOB_STATUS, JobStatus(error=error.to_dict()).dump())
            return 1
        finally:
            client.shutdown()
    return 0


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
