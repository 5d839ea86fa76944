"""A table job: `shard` or `predict` on SageMaker. Its plan, and a handle for any process."""

import copy
import os
import shutil
import time
from collections.abc import Mapping
from typing import Any, Self

from ..backends.sagemaker.monitoring.monitor import SageMakerMonitor
from ..backends.sagemaker.tables.launcher import TableJobLauncher
from ..backends.sagemaker.tables.monitor import TableJobMonitor
from ..backends.sagemaker.tables.record import Outcome, TableJobRecord
from ..common import text
from ..common.aws import AwsError, aws_errors_as_refused
from ..common.console import announce, log, progress
from ..common.errors import Error, Problem, Refused
from ..jobs.record import LAUNCH_LOCK
from ..jobs.status import ENDED
from ..store import workspace
from ..store.layout import TABLE_JOB_RECORD
from ..store.locks import file_lock
from .resolved import check_consent
from .run import OUTAGE_SECONDS


class TableJob(text.ShownAsFacts):
    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.folder = workspace.find("runs", os.fspath(name), TABLE_JOB_RECORD)
        self.record = TableJobRecord.load(self.folder / TABLE_JOB_RECORD)
        self.id, self.monitor = self.record.id, TableJobMonitor(self.folder, self.record)

    @property
    def state(self) -> str:
        return self.monitor.status().state

    def pause(self) -> None:
        shortest, longest = SageMakerMonitor.poll_seconds
        time.sleep(min(max((time.time() - self.record.submitted) / 50, shortest), longest))

    def stop(self) -> None:
        self.monitor.stop("stopped on request")
        self._follow()

    def attach(self, detach: bool = False) -> Self:
        if self.state == "pending":
            self.monitor.adopt()
        if not detach:
            self.wait()
        return self

    def wait(self) -> dict[str, Any]:
        """The result as `--json` has it. A failure has the place that it would have here."""
        outcome = self._follow()
        if outcome.result:
            announce(outcome.result["notices"])
            if dataset := outcome.result.get("dataset"):
                workspace.remember_dataset(dataset)
            return outcome.result
        logs = f"`gbdtlaunch logs {self.id}` shows what the instances printed."
        if not (said := outcome.error):
            again = f"Run the {self.record.verb} command again, as the job keeps no checkpoint."
            raise Error(outcome.reason or outcome.state, self.id, f"{logs} {again}")
        error = Error(said["cause"], said["place"], f"{said['remedy']} {logs}")
        error.problems = [Problem(**problem) for problem in said["problems"]]
        raise error

    def _follow(self) -> Outcome:
        title = text.count(self.record.cluster.instances, "instance")
        try:
            with progress(title, 1) as bar:
                while (outcome := self._poll()).state not in ENDED:
                    bar(0, f"{title}: {outcome.phase or outcome.state}")
                    self.pause()
        except BaseException as interruption:
            interruption.add_note(self.still_billed)
            raise
        return outcome

    def _poll(self) -> Outcome:
        """Retries through a network outage, and stops a job that has been queued too long."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                outcome = self.monitor.status()
                break
            except AwsError as error:
                if error.answered or error.needs_sign_in or time.monotonic() > deadline:
                    raise
                log.warning("Trying again: %s", error.cause)
                self.pause()
        limit = SageMakerMonitor.queue_seconds
        if limit and outcome.state == "pending" and (outcome.seconds or 0) > limit:
            self.monitor.stop(f"it got no instances within {text.duration(int(limit))}")
        return outcome

    @property
    def still_billed(self) -> str:
        return (
            f"{self.id} ({self.record.instances_in_words}) may still be running, and is billed "
            f"until it ends. `gbdtlaunch resume {self.id}` attaches to it, and "
            f"`gbdtlaunch stop {self.id}` ends it."
        )

    @property
    def cost_usd(self) -> float | None:
        return self._cost(self.monitor.status())

    def _cost(self, outcome: Outcome) -> float | None:
        price, seconds = self.record.usd_per_hour, outcome.billable_seconds
        if price is None or seconds is None:
            return None
        return price * self.record.cluster.instances * seconds / 3600

    def to_dict(self) -> dict[str, Any]:
        """The command's own keys once it has completed, and those of the job."""
        outcome, record = self.monitor.status(), self.record
        result = outcome.result or {}
        return result | {
            "run": self.id,
            "command": record.verb,
            "backend": "sagemaker",
            "instances": record.cluster.instances,
            "instance_type": record.cluster.instance_type,
            "state": outcome.state,
            "reason": outcome.reason,
            "seconds": {"total": outcome.seconds},
            "billable_seconds": outcome.billable_seconds,
            "cost_usd": self._cost(outcome),
            "notices": record.notices + result.get("notices", []),
        }

    def facts(self) -> dict[str, str]:
        outcome = self.monitor.status()
        result, billed = outcome.result or {}, outcome.billable_seconds
        scores = result.get("scores") or {}
        facts = {
            "Job": f"{self.id} ({': '.join(filter(None, [outcome.state, outcome.phase]))})",
            "Reason": outcome.reason,
            "Instances": self.record.instances_in_words,
            "Time": text.seconds(outcome.seconds),
            "Cost": billed
            and f"{text.dollars(self._cost(outcome))} for {billed} billable seconds on each",
            "Dataset": result.get("dataset"),
            "Predictions": result.get("out"),
            "Rows": result and f"{result['rows']:,}",
            **{name: text.score(value) for name, value in scores.items()},
        }
        return {name: str(value) for name, value in facts.items() if value}

    def __repr__(self) -> str:
        return f"TableJob({self.id!r})"


class TableJobPlan(text.ShownAsFacts):
    """`options` are the verb's keywords on the first host, and `model` is what it scores with."""

    billed = True

    def __init__(
        self,
        launcher: TableJobLauncher,
        sources: list[str],
        options: Mapping[str, Any],
        model: bytes | None = None,
    ) -> None:
        self._launcher, self._task = launcher, (sources, options, model)
        self.record, self.max_cost_usd = launcher.record, launcher.max_cost_usd
        self.id, self.request = self.record.id, copy.deepcopy(self.record.request)

    def submit(self, yes: bool) -> TableJob:
        check_consent(self.billed, yes or self.record.cluster.max_cost, self.max_cost_usd)
        folder = workspace.home() / "runs" / self.id
        with workspace.launching():
            with aws_errors_as_refused():
                self._launcher.stage(*self._task)
            with file_lock(folder / LAUNCH_LOCK):
                # The record comes first, so that whatever happens the job can be found.
                record = self.record.model_copy(update={"submitted": time.time()})
                record.save(folder / TABLE_JOB_RECORD)
                job = TableJob(folder)
                try:
                    self._launcher.submit()
                except Refused:
                    shutil.rmtree(folder)
                    raise
                except BaseException as interruption:
                    interruption.add_note(job.still_billed)
                    raise
        return job

    def to_dict(self) -> dict[str, Any]:
        """The document that `--dry-run --json` prints."""
        return {
            "run": self.id,
            "request": self.request,
            "max_cost_usd": self.max_cost_usd,
            "notices": self.record.notices,
        }

    def facts(self) -> dict[str, str]:
        return {
            "Plan": f"{self.id} (sagemaker)",
            "Output": self.record.output,
            "Instances": self.record.instances_in_words,
            **self._launcher.facts(),
        }
