"""Start the process that logs a run or a sweep to MLflow, and read what it has logged.

MLflow's client keeps its settings in globals and in the environment, and prints to standard
output. In a process of its own it cannot disturb a caller that uses MLflow too, and the caller can
stop waiting for it.
"""

import hashlib
import os
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec

from ..common.console import announce, log
from ..common.errors import Error, Refused, as_error, as_notice
from ..config.spec import ClusterSpec
from ..config.tracking_uri import credentials_for, is_arn
from ..jobs.record import RunRecord
from ..jobs.status import Status
from ..store import workspace
from ..store.layout import LAUNCH_LOCK, MLFLOW_RECORD
from ..store.records import Record
from ..store.run_store import RunFiles

WAIT_SECONDS = 120.0  # for each run. After that, the logger goes on in the background.

Ended = Sequence[tuple[RunRecord, Status]]  # one run, or the points of a sweep

_LOGGER = "gbdtlaunch.tracking"
_IS_LOGGER = "GBDTLAUNCH_MLFLOW_LOGGER"  # set for a logger, so that it starts no other
_AWS_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_loggers: dict[tuple[str, int], "subprocess.Popen[bytes]"] = {}  # by location and launches


class MlflowRecord(Record):
    """What MLflow holds of a run or a sweep."""

    run: str | None = None  # MLflow's id
    ending: str | None = None  # the `ending_of` the runs, when they were last logged whole
    error: str | None = None  # why the last attempt failed

    @classmethod
    def of(cls, files: RunFiles) -> "MlflowRecord":
        """An absent or damaged record says that nothing is logged. The server knows better."""
        with suppress(Refused):
            return files.load(MLFLOW_RECORD, cls)
        return cls()


def mlflow_run(files: RunFiles, cluster: ClusterSpec) -> str | None:
    """MLflow's id, once the run is logged. It never changes, so a cached one saves a request."""
    if not cluster.mlflow:
        return None
    with suppress(OSError, Refused):
        if cached := MlflowRecord.load(files.local_folder() / MLFLOW_RECORD).run:
            return cached
    return MlflowRecord.of(files).run


def ending_of(runs: Ended) -> str:
    """A digest that changes when there is more to log, as after a resume."""
    facts = [
        (record.id, record.launches, now.state, now.rounds, len(now.history), len(now.trials))
        for record, now in runs
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def check_tracking(cluster: ClusterSpec) -> None:
    """Refuse if logging could never work from this environment."""
    if not cluster.mlflow:
        if cluster.experiment:
            raise Refused("--experiment requires --mlflow", "--experiment", "Add --mlflow URI.")
        return
    module = "sagemaker_mlflow" if is_arn(cluster.mlflow) else "mlflow"
    if not find_spec(module):
        extra = module.replace("_", "-")
        remedy = f'In a clone of gbdtlaunch, run: pip install ".[{extra}]"'
        raise Refused(f"logging to this server requires the extra {extra}", "--mlflow", remedy)


def is_tracked(files: RunFiles, record: RunRecord) -> bool:
    """Whether the run is to be logged now. A sweep logs at its end, so as not to slow a point."""
    if not record.cluster.mlflow:
        return False
    return not (record.sweep and files.follow(record.sweep).is_leased(LAUNCH_LOCK))


def track(files: RunFiles, record: RunRecord) -> None:
    """Log a run in the background, once it has ended. `catch_up` reports any failure."""
    with suppress(Error, OSError):
        if _IS_LOGGER not in os.environ and is_tracked(files, record):
            start_logger(files, [record])


def start_logger(files: RunFiles, records: Sequence[RunRecord]) -> "subprocess.Popen[bytes]":
    """Start a logger, unless this process has one at work on the same launches."""
    key, cluster = (files.location, sum(each.launches for each in records)), records[0].cluster
    if (earlier := _loggers.get(key)) and earlier.poll() is None:
        return earlier
    check_tracking(cluster)
    _loggers[key] = logger = subprocess.Popen(
        [sys.executable, "-P", "-m", _LOGGER, files.location, cluster.region or ""],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=_environment(cluster),
        start_new_session=True,  # it outlives this process and its terminal
    )
    threading.Thread(target=logger.wait, daemon=True).start()  # leave no zombie
    return logger


def _environment(cluster: ClusterSpec) -> dict[str, str]:
    environment = os.environ | {_IS_LOGGER: "1", "GBDTLAUNCH_HOME": str(workspace.home())}
    if cluster.profile:  # MLflow and its plugin make their own sessions, in which keys outrank this
        environment = {name: value for name, value in environment.items() if name not in _AWS_KEYS}
        environment["AWS_PROFILE"] = cluster.profile
    if credentials := credentials_for(cluster.mlflow or ""):
        user, password = credentials
        environment |= {"MLFLOW_TRACKING_USERNAME": user, "MLFLOW_TRACKING_PASSWORD": password}
    return environment


def catch_up(files: RunFiles, runs: Ended, name: str) -> None:
    """Log ended runs unless they are logged already, and wait for that. A failure is a notice.

    `name` is the id that the user knows them by.
    """
    try:
        why = _log_and_wait(files, runs)
    except (Error, OSError) as error:
        why = as_notice(as_error(error))
    if why:
        server, remedy = runs[0][0].cluster.mlflow, f"`gbdtlaunch status {name}` tries again."
        announce([f"{name} is not yet logged to MLflow at {server}: {why} {remedy}"])


def _log_and_wait(files: RunFiles, runs: Ended) -> str | None:
    """Return why the logging is not complete, or None if it is."""
    ending, records = ending_of(runs), [record for record, _ in runs]
    if MlflowRecord.of(files).ending == ending:
        return None
    log.info("Logging to MLflow at %s", records[0].cluster.mlflow)
    try:
        status = start_logger(files, records).wait(WAIT_SECONDS * len(runs))
    except subprocess.TimeoutExpired:
        return "it is slow, so logging goes on in the background."
    if (record := MlflowRecord.of(files)).ending == ending:
        return None
    return record.error or f"the logger ended with status {status}."
