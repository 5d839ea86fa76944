"""A Run: a handle on one training, which any process can open."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from ..backends import monitor_for
from ..common import text
from ..common.aws import AwsError
from ..common.console import announce, log, progress
from ..common.errors import Error, Refused
from ..jobs.experts import ExpertStatus
from ..jobs.record import CONFIG, RUN_RECORD, RunRecord
from ..jobs.status import ENDED, State, Status, WorkerUse
from ..store import workspace
from ..store.records import damaged
from .best import save_best_config

OUTAGE_SECONDS = 900.0


class RunFailed(Error):
    """A run ended without a model. `run` is that Run."""

    run: "Run"


class Run(text.ShownAsFacts):
    """One training. `train()` and `Plan.submit()` make one; `Run(id)` opens one.

    Members that the reference does not list serve studies and the CLI, and may change.
    """

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self.folder = workspace.find("runs", os.fspath(run), RUN_RECORD)
        self._read_record()

    def _read_record(self) -> None:
        path = self.folder / RUN_RECORD
        self._written, self.record = path.stat().st_mtime_ns, RunRecord.load(path)
        try:
            self.monitor = monitor_for(self.folder, self.record)
        except KeyError as missing:  # the record leaves the backend's request unchecked
            raise damaged(f"it lacks {missing}", str(path)) from None

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def state(self) -> State:
        """pending, running, stopping, completed, failed or stopped."""
        return self.status().state

    @property
    def metrics(self) -> dict[str, float | None]:
        """The scores of the latest round, or of the best one after early stopping."""
        return self.status().metrics

    @property
    def model(self) -> str | None:
        """A path that `xgboost.Booster` loads, once the run has completed."""
        return self.status().model

    def wait(self) -> Self:
        """Block until the run ends, and raise RunFailed unless it completed."""
        status = self.follow()
        announce(status.notices)
        if status.state != "completed":
            remedy = (
                f"`gbdtlaunch logs {self.id}` shows what the instances printed, and "
                f"`gbdtlaunch resume {self.record.resume_id}` takes the run up again."
            )
            failure = RunFailed(status.reason or status.state, self.id, remedy)
            failure.run = self
            raise failure
        return self

    def stop(self) -> None:
        """End the run, and return once nothing of it is left running."""
        self.request_stop()
        self.follow()

    def request_stop(self) -> None:
        self.monitor.stop("stopped on request")

    def logs(self) -> str:
        """What the workers have printed so far, each line behind its rank."""
        return "".join(f"{line}\n" for line in self.monitor.logs())

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --json` prints."""
        status, record = self.status(), self.record
        return {
            "run": record.id,
            "backend": record.cluster.backend,
            "mode": record.cluster.mode or ("builtin" if record.resources.is_builtin else None),
            "dataset": record.dataset,
            "parent": record.parent and record.parent.model_dump(),
            "instances": record.cluster.instances,
            "instance_type": record.cluster.instance_type,
            "factor": record.cluster.factor,
            "threads": record.cluster.threads,
            "shared_cores": record.resources.shared_cores,
            **{name: value for name, value in asdict(status).items() if name != "trials"},
            "config": str(self.folder / CONFIG),
            "notices": record.notices + status.notices,
        }

    def status(self) -> Status:
        if (self.folder / RUN_RECORD).stat().st_mtime_ns != self._written:  # it was resumed
            self._read_record()
        status = self.monitor.status()
        if self.record.study and status.state == "completed":
            with suppress(PermissionError):  # a workspace that we may only read
                save_best_config(self.folder / CONFIG, status)
        return status

    def poll(self) -> Status:
        """Like `status`, but retries, and stops a run that has been queued too long."""
        status, limit = self._status_with_retries(), self.monitor.queue_seconds
        if limit and status.state == "pending" and time.time() - self.record.submitted > limit:
            self.monitor.stop(f"it got no instances within {text.duration(int(limit))}")
        return status

    def _status_with_retries(self) -> Status:
        """Retry through a network outage, as the job keeps running meanwhile."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return self.status()
            except AwsError as error:
                if error.answered or time.monotonic() > deadline:
                    raise
                log.warning("Trying again: %s", error.cause)
                self.pause()

    def pause(self) -> None:
        """Sleep between polls: a fiftieth of the run's age, so that long runs make few calls."""
        shortest, longest = self.monitor.poll_seconds
        time.sleep(min(max((time.time() - self.record.submitted) / 50, shortest), longest))

    def follow(self) -> Status:
        record = self.record
        title = text.count(record.cluster.instances, "instance")
        with progress(title, record.rounds) as bar:
            while (status := self.poll()).state not in ENDED:
                bar(status.rounds, f"{title}: {activity(status, record)}")
                self.pause()
        return status

    def facts(self) -> dict[str, str]:
        status, record = self.status(), self.record
        phases = {name: text.seconds(value) for name, value in asdict(status.seconds).items()}
        current = "" if status.state in ENDED else f": {activity(status, record)}"
        resumed = ", resumed" if status.resumed else ""
        billed = f"{status.billable_seconds} billable seconds on each instance"
        facts = {
            "Run": f"{record.id} ({status.state}{current}{resumed})",
            "Reason": status.reason,
            "Search": record.study and f"{record.study}; this run keeps its best trial's model",
            "Instances": record.instances_in_words,
            "Adds to": record.parent and str(record.parent),
            "Rounds": f"{status.rounds} of {record.rounds}"
            + (f"; the model is cut to round {status.best_round}" if status.best_round else ""),
            "Metrics": ", ".join(f"{name} {text.score(v)}" for name, v in status.metrics.items()),
            "Time": "{total} (start-up {startup}, load {load}, training {train})".format(**phases),
            "Cost": status.billable_seconds and f"{text.dollars(status.cost_usd)} for {billed}",
            **{f"Expert {e.expert}": _share_and_loss(e, record.loss) for e in status.experts},
            **{f"Worker {use.rank}": _usage(use) for use in status.workers},
            "Model": status.model,
            "Artifact": status.artifact,
        }
        return {name: value for name, value in facts.items() if value}

    def __repr__(self) -> str:
        return f"Run({self.id!r})"


def find_model(model: Run | str | os.PathLike[str]) -> Path:
    """The model file of a Run, a run's id or a path."""
    if not isinstance(model, Run):
        remedy = "Give a run, its id, or the model.ubj of one."
        if not isinstance(model, str | os.PathLike):
            remedy += " A Search has a `best` run, and a Study its `runs`."
            raise Refused("this is no model of gbdtlaunch's", f"the {type(model).__name__}", remedy)
        if (path := workspace.absolute(os.fspath(model))).is_file():
            return path
        if path.suffix == ".ubj" and "://" not in os.fspath(model):
            raise Refused("there is no such file", str(path), remedy)
        model = Run(model)
    if model.model is None:
        remedy = f"See `gbdtlaunch status {model.id}`."
        raise Refused(f"the run is {model.state}, and has no model that loads", model.id, remedy)
    return Path(model.model)


@contextmanager
def stop_on_interrupt(unfinished: Callable[[], list[Run]]) -> Iterator[None]:
    """If the block is cut short, stop the runs that are free, and name those that are billed.

    A billed run is left going, as a stray Ctrl-C should not throw away what has been paid for.
    """
    try:
        yield
    except RunFailed:
        raise
    except BaseException as interruption:
        for run in unfinished():
            name = run.record.resume_id
            if run.monitor.billed:
                interruption.add_note(
                    f"{name} ({run.record.instances_in_words}) may still be running, and is "
                    f"billed until it ends. Follow it with `gbdtlaunch status {name}`, "
                    f"or end it with `gbdtlaunch stop {name}`."
                )
            else:
                run.stop()
                interruption.add_note(f"`gbdtlaunch resume {name}` takes the run up again.")
        raise


def activity(status: Status, record: RunRecord) -> str:
    if status.state == "stopping":
        return "stopping"
    if status.trials:
        return f"{len(status.trials)} of {text.count(record.trials or 0, 'trial')}"
    if status.rounds:
        loss = text.score(status.metrics.get(record.loss))
        return f"round {status.rounds} of {record.rounds}, {record.loss} {loss}"
    if status.phase:
        return status.phase.lower()
    if status.seconds.load is None:
        return "starting" if status.seconds.startup is None else "loading"
    return "training"


def _share_and_loss(expert: ExpertStatus, loss: str) -> str:
    share = f"{expert.share:.1%} of the rows ({expert.rows:,})"
    if loss not in expert.metrics:
        return share
    scored = text.count(expert.validation_rows, "row")
    return f"{share}, {loss} {text.score(expert.metrics[loss])} on {scored}"


def _usage(use: WorkerUse) -> str:
    parts = {
        "{:,} rows": use.rows,
        "peak {}": use.peak_memory_bytes and text.size(use.peak_memory_bytes),
        "{:.0f}% of memory": use.memory_utilization,
        "CPU {:.1f} s": use.cpu_seconds,
        "CPU {:.0f}%": use.cpu_utilization,
        "sent {}": text.size(use.sent_bytes) if use.sent_bytes else None,
    }
    known = [form.format(value) for form, value in parts.items() if value is not None]
    return ", ".join(known) or "nothing reported"
