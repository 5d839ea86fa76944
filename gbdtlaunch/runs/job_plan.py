"""A JobPlan: a job of any kind that has been checked, and the steps that submit it."""

import copy
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..backends import backend_of
from ..backends.base import DryRun
from ..common import text
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import always_show, announce
from ..common.errors import Refused
from ..config.spec import ClusterSpec
from ..jobs.definition import JobDef
from ..jobs.record import JobRecord, Kind, read_record
from ..runtime.run_directory import OUTCOME, Outcome
from ..store import owners, workspace
from ..store.layout import LAUNCH_LOCK, RUN_RECORD
from ..store.run_store import RunFiles, RunStore
from .job import Job, TaskJob, stop_on_interrupt

J = TypeVar("J", bound=Job[Any])


class JobPlan(text.ShownAsFacts, Generic[J]):
    """`view` opens the job once its record is stored. `store` is where the job is listed."""

    def __init__(
        self,
        record: JobRecord,
        dry_run: DryRun,
        files: RunFiles,
        store: RunStore,
        view: Callable[[RunFiles], J],
    ) -> None:
        self.record, self.files = record, files
        self._dry_run, self._store, self._view = dry_run, store, view
        self.run: J | None = None

    @property
    def id(self) -> str:
        """The id that the job will have."""
        return self.record.id

    @property
    def request(self) -> dict[str, Any]:
        """Exactly what `submit()` hands to the backend."""
        return copy.deepcopy(self.record.request)

    @property
    def requests(self) -> dict[str, dict[str, Any]]:
        """What a dry run prints, by id."""
        return {self.id: self.request}

    @property
    def max_cost_usd(self) -> float | None:
        """The most that the instances can cost, or None if their price is unknown."""
        return self._dry_run.max_cost_usd

    @property
    def billed(self) -> bool:
        return backend_of(self.record.cluster).scheduler.billed

    @property
    def notices(self) -> list[str]:
        return self.record.notices

    def upload(self) -> None:
        """Put the data where the request expects it, and check it there. `submit()` does too."""
        with aws_errors_as_refused():
            self._dry_run.stage()

    def submit(self, *, yes: bool = False) -> J:
        """Start the job and return at once. A second call returns the same job.

        A launch that costs money needs `yes=True`, or a `max_cost` in the plan.
        """
        if self.run is None:
            check_consent(self.billed, yes or self.record.cluster.max_cost, self.max_cost_usd)
            with workspace.launching(Path(self.files.store.location)):
                self._check_inputs()
                self.upload()
                with self.files.lease(LAUNCH_LOCK):
                    if self._was_launched_elsewhere():
                        self.run = self._view(self.files)
                    else:
                        self._start()
        assert self.run
        return self.run

    def launch(self, yes: bool, detach: bool = False) -> J:
        """Submit the job and, unless `detach`, wait for it."""
        with stop_on_interrupt(lambda: [self.run] if self.run else []):
            job = self.submit(yes=yes)
            return job if detach else job.wait()

    def _check_inputs(self) -> None:
        """Refuse if something that the job reads has gone since planning."""

    def _write_inputs(self) -> None:
        """Write the files that the job's kind keeps beside its record."""

    def _was_launched_elsewhere(self) -> bool:
        is_recorded = self.files.exists(RUN_RECORD)
        return is_recorded and read_record(self.files).launches >= self.record.launches

    def _start(self) -> None:
        self.run = self._save()  # first, so that whatever happens the job can be found
        always_show(f"Run {self.id}")
        try:
            self.run.scheduler.submit()
        except Refused as refusal:
            if self.record.launches > 1:  # its checkpoint must stay
                self.record_failure(str(refusal))
                self.record = self.record.model_copy(update={"launches": self.record.launches + 1})
            else:
                self.files.discard()
            self.run = None
            raise

    def record_failure(self, reason: str) -> None:
        """Keep a job that the backend refused, so that its study shows it as failed."""
        self.run = self._save()
        self.files.write(OUTCOME, json.dumps(vars(Outcome("failed", reason))).encode())

    def _save(self) -> J:
        self._write_inputs()
        is_resumed, root = self.files.exists(RUN_RECORD), self.files.store.storage
        owner = read_record(self.files).owner if is_resumed else owners.caller(root)
        launch = {"submitted": time.time(), "owner": owner}
        self.files.save(RUN_RECORD, self.record.model_copy(update=launch))
        self._store.register(self.files)
        return self._view(self.files.store.at(self.files.location))

    def to_dict(self) -> dict[str, Any]:
        """The document that `--dry-run --json` prints."""
        return {
            "run": self.id,
            "request": self.request,
            "max_cost_usd": self.max_cost_usd,
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        return {
            "Plan": f"{self.id} ({self.record.cluster.backend})",
            "Instances": self.record.instances_in_words,
            **self._dry_run.facts,
        }

    def __repr__(self) -> str:
        return f"<Plan {self.id}>"


def plan_task(kind: Kind, job: JobDef, store: RunStore) -> JobPlan[TaskJob]:
    with aws_errors_as_refused():
        dry_run = backend_of(job.cluster).scheduler.dry_run(job)
    announce(dry_run.notices)
    record = JobRecord(
        id=job.id,
        kind=kind,
        cluster=dry_run.cluster,
        notices=dry_run.notices,
        request=dry_run.request,
        context=dry_run.context,
    )
    root = store_for(record.cluster, dry_run.root, store)
    return JobPlan(record, dry_run, root.files("runs", job.id), store, TaskJob)


def store_for(cluster: ClusterSpec, root: str | None, store: RunStore) -> RunStore:
    """The store that a job on this cluster is recorded in: that of `root`, or else `store`."""
    account = Account(cluster.profile, cluster.region)
    return store.under(root, account, cluster.kms_key) if root else store


def check_consent(billed: bool, consent: object, max_cost_usd: float | None) -> None:
    if billed and not consent:
        cause = f"this launch costs money: {text.worst_case(max_cost_usd)}"
        raise Refused(cause, "yes", "Pass yes=True to go ahead, or cap the cost with max_cost.")
