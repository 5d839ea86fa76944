"""A Job: the handle on a submitted job of any kind, which any process can open."""

import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Generic, Self, TypeVar

from ..backends import backend_of
from ..common import text
from ..common.aws import AwsError
from ..common.console import announce, log, progress
from ..common.errors import Error, Problem
from ..jobs.kinds.table import result_facts
from ..jobs.record import JobRecord, read_record
from ..jobs.status import ENDED, JobStatus, State, Status
from ..runtime.util.retrying import retry
from ..store import workspace
from ..store.layout import RUN_RECORD
from ..store.records import damaged
from ..store.run_store import RunFiles
from .summary import Summary

OUTAGE_SECONDS = 900.0

S = TypeVar("S", JobStatus, Status)
Progress = Callable[[S], tuple[int, str]]  # gives the steps done, and a label for the bar


class JobFailed(Error):
    """A job ended without a result."""


class Job(text.ShownAsFacts, Generic[S]):
    """Follows and stops a job. A view of it, such as Run, adds its kind's status and result."""

    record: JobRecord

    def __init__(self, files: RunFiles) -> None:
        self.files = files
        self._open()

    def _open(self) -> None:
        self.stamp, self.record = self.files.stamp(RUN_RECORD), read_record(self.files)
        try:
            self.scheduler = backend_of(self.record.cluster).scheduler(self.files, self.record)
        except KeyError as missing:  # the record leaves the backend's request unchecked
            raise damaged(f"it lacks {missing}", self.files.uri(RUN_RECORD)) from None

    def _reopen_if_resumed(self) -> None:
        if self.files.stamp(RUN_RECORD) != self.stamp:
            self._open()

    @abstractmethod
    def status(self) -> S: ...

    @abstractmethod
    def wait(self) -> Self:
        """Block until the job ends, and raise JobFailed unless it completed."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def shared_summary(self) -> Summary:
        """What the listing of a bucket shows of the job."""
        return Summary.of(self.record, self.to_dict())

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def state(self) -> State:
        """pending, running, stopping, completed, failed or stopped."""
        return self.status().state

    @property
    def billed(self) -> bool:
        return self.scheduler.billed

    @property
    def status_notices(self) -> list[str]:
        """What `gbdtlaunch status` warns of."""
        return []

    def log_to_mlflow(self) -> None:
        """Make up any logging that is due. Only a job that trains has any."""

    def stop(self) -> None:
        """End the job, and return once nothing of it is left running."""
        self.request_stop()
        self.follow()

    def request_stop(self, reason: str = "stopped on request") -> None:
        self.scheduler.cancel(reason)

    def adopt(self) -> None:
        """Start the job if the process that was submitting it died first."""
        if self.state not in ENDED:
            self.scheduler.adopt()

    def logs(self) -> str:
        """What the instances have printed so far, each line prefixed with its rank."""
        return "".join(f"{line}\n" for line in self.scheduler.logs())

    def poll(self) -> S:
        """Like `status`, but it outlasts a network outage, and stops a job queued too long."""
        pause, limit = self._pause_seconds(), self.scheduler.queue_seconds
        status = retry(self.status, AwsError, seconds=OUTAGE_SECONDS, pause=pause, when=_is_outage)
        if limit and status.state == "pending" and time.time() - self.record.submitted > limit:
            self.request_stop(f"it got no instances within {text.duration(int(limit))}")
        return status

    def pause(self) -> None:
        self.scheduler.pause(self._pause_seconds())

    def _pause_seconds(self) -> float:
        """A fiftieth of the job's age, so that a long job makes few calls."""
        shortest, longest = self.scheduler.poll_seconds
        return min(max((time.time() - self.record.submitted) / 50, shortest), longest)

    def follow(self) -> S:
        """Show the job's progress until it ends, and return its final status."""
        title = text.count(self.record.cluster.instances, "instance")
        return self.follow_as(title, 1, lambda now: (0, f"{title}: {now.phase or now.state}"))

    def follow_as(self, title: str, steps: int, progress_of: Progress[S]) -> S:
        with progress(title, steps) as bar:
            while (status := self.poll()).state not in ENDED:
                bar(*progress_of(status))
                self.pause()
        return status

    @property
    def billing_note(self) -> str:
        """What the user is told when a command ends while the job may still be running."""
        name = self.record.resume_id
        return (
            f"{name} ({self.record.instances_in_words}) may still be running, and is billed "
            f"until it ends. Follow it with `gbdtlaunch status {name}` or "
            f"`gbdtlaunch resume {name}`, or end it with `gbdtlaunch stop {name}`."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r})"


class TaskJob(Job[JobStatus]):
    """The view of a job whose result is the JSON document of its command: `shard` or `predict`."""

    def status(self) -> JobStatus:
        status = self.scheduler.describe()
        if status.state in ENDED:  # such a job is never launched again
            self.files.settle()
        return status

    def wait(self) -> Self:
        """An error on the job's instances is raised here with its own cause, place and remedy."""
        status = self.follow()
        if status.result:
            announce(status.result["notices"])
            if dataset := status.result.get("dataset"):
                workspace.remember_dataset(dataset)
            return self
        logs = f"`gbdtlaunch logs {self.id}` shows what the instances printed."
        if not (reported := status.error):
            again = f"Run the {self.record.kind} command again, as the job keeps no checkpoint."
            raise JobFailed(status.reason or status.state, self.id, f"{logs} {again}")
        error = JobFailed(reported["cause"], reported["place"], f"{reported['remedy']} {logs}")
        error.problems = [Problem(**problem) for problem in reported["problems"]]
        raise error

    @property
    def result(self) -> dict[str, Any]:
        """Empty until the job has completed."""
        return self.status().result or {}

    def cost_usd(self, status: JobStatus) -> float | None:
        price, seconds = self.record.context.get("usd_per_hour"), status.billable_seconds
        if price is None or seconds is None:
            return None
        return float(price * self.record.cluster.instances * seconds / 3600)

    def to_dict(self) -> dict[str, Any]:
        """The command's own keys once it has completed, and those of the job."""
        status, record = self.status(), self.record
        result = status.result or {}
        return result | {
            "run": self.id,
            "owner": record.owner,
            "command": record.kind,
            "backend": record.cluster.backend,
            "instances": record.cluster.instances,
            "instance_type": record.cluster.instance_type,
            "state": status.state,
            "reason": status.reason,
            "seconds": {"total": status.seconds},
            "billable_seconds": status.billable_seconds,
            "cost_usd": self.cost_usd(status),
            "notices": record.notices + result.get("notices", []),
        }

    def facts(self) -> dict[str, str]:
        status = self.status()
        billed = status.billable_seconds
        facts = {
            "Job": f"{self.id} ({': '.join(filter(None, [status.state, status.phase]))})",
            "Reason": status.reason,
            "Owner": self.record.owner,
            "Instances": self.record.instances_in_words,
            "Time": text.seconds(status.seconds),
            "Cost": billed
            and f"{text.dollars(self.cost_usd(status))} for {billed} billable seconds on each",
            **(result_facts(status.result) if status.result else {}),
        }
        return {name: str(value) for name, value in facts.items() if value}


def _is_outage(error: AwsError) -> bool:
    if is_outage := not (error.answered or error.needs_sign_in):
        log.warning("Trying again: %s", error.cause)
    return is_outage


@contextmanager
def stop_on_interrupt(unfinished: Callable[[], Sequence[Job[Any]]]) -> Iterator[None]:
    """If the block is cut short, stop the jobs that are free, and name those that are billed.

    A billed job is left going, as a stray Ctrl-C should not throw away what has been paid for.
    """
    try:
        yield
    except JobFailed:
        raise
    except BaseException as interruption:
        for job in unfinished():
            if job.billed:
                interruption.add_note(job.billing_note)
            else:
                job.stop()
                name = job.record.resume_id
                interruption.add_note(f"`gbdtlaunch resume {name}` takes the run up again.")
        raise
