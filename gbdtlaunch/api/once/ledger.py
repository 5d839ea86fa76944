"""The jobs that a name stands for, and what they have cost."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...common.errors import Refused
from ...common.text import dollars
from ...runs.job import TaskJob
from ...runs.run import Run
from ...store.names import Name, NameRecord, located
from ...store.run_store import RunFiles, RunStore
from ...studies.sweep.study import Study
from .request import Request


class Ledger:
    """A name's record as one command sees it. Opening it refuses a request that differs."""

    def __init__(self, store: RunStore, workspace: RunStore, name: Name, request: Request) -> None:
        """`store` has the name, and `workspace` opens a job under any other root."""
        self._workspace = workspace
        self._store, self._name, self._request = store, name, request
        self._spent_usd = 0.0
        self.record = self._read()
        self._first_revision = self.record.revision

    @property
    def was_launched_meanwhile(self) -> bool:
        """Whether another command has made an attempt since this one began.

        The two then raced, and this one reports that attempt's end and does not make another.
        """
        return self.record.revision != self._first_revision

    @contextmanager
    def leased(self) -> Iterator[None]:
        """Hold the name's lease, with `record` up to date."""
        with self._name.lease():
            self.record = self._read()
            try:
                yield
            except Refused:
                is_recorded = self.record.location or self.record.unloaded
                if self.record.state != "refused" and is_recorded and not self.stored():
                    self.save(state="refused")  # nothing started, so the settings may be changed
                raise

    def _read(self) -> NameRecord:
        """The stored record with this command's cap, or a new one if the name is free."""
        asked, stored = self._request.record, self._name.read()
        if stored is None:
            return asked
        has_run = bool(stored.location and self.open(stored.location).record_name)
        if stored.state in ("started", "ended") and not has_run:  # `clean` has deleted it
            return asked
        if stored.state == "refused" and not has_run and self._request.differences(stored):
            return asked.model_copy(update={"earlier_cost_usd": self._sharding_cost(stored)})
        self._request.check_same(stored)
        return stored.model_copy(update={"max_cost": asked.max_cost or stored.max_cost})

    def save(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update=changes)
        self._name.save(self.record)

    def reference_to(self, files: RunFiles) -> str:
        return files.location.removeprefix(f"{self._store.location}/")

    def open(self, reference: str) -> RunFiles:
        location = located(reference, self._store.storage)
        return (self._workspace if location == reference else self._store).at(location)

    def stored(self) -> RunFiles | None:
        """The files of the name's run or study, if its own record has been written."""
        files = self.open(self.record.location) if self.record.location else None
        return files if files and files.record_name else None

    def last_sharding_job(self) -> TaskJob | None:
        return next(reversed(self._sharding_jobs(self.record)), None)

    def _sharding_jobs(self, record: NameRecord) -> list[TaskJob]:
        found = map(self.open, record.sharding_jobs)
        return [TaskJob(files) for files in found if files.record_name]

    def _sharding_cost(self, record: NameRecord) -> float:
        costs = (job.cost_usd(job.status()) or 0 for job in self._sharding_jobs(record))
        return record.earlier_cost_usd + sum(costs)

    def cap_left(self, subject: Run | Study | None = None) -> float | None:
        """What the next attempt may cost, once sharding and `subject`'s launches have ended."""
        if (cap := self.record.max_cost) is None:
            return None
        runs = subject.runs if isinstance(subject, Study) else [subject] if subject else []
        statuses = [run.status() for run in runs]
        if any(each.billable_seconds and each.cost_usd is None for each in statuses):
            cause = (
                f"an attempt under {self._name.key!r} had no known price, so no cap can cover it"
            )
            raise Refused(cause, "--max-cost", "Limit this attempt with --max-runtime instead.")
        training = sum(each.cost_usd or 0 for each in statuses)
        self._spent_usd = self._sharding_cost(self.record) + training
        if self._spent_usd >= cap:
            raise Refused("nothing is left", "--max-cost", "Raise it.")
        return cap - self._spent_usd

    @contextmanager
    def explaining_the_cap(self) -> Iterator[None]:
        """Planning sees only `cap_left`, so its refusal would quote a sum that nobody gave."""
        try:
            yield
        except Refused as refusal:
            if refusal.place != "--max-cost" or not self._spent_usd:
                raise
            spent = f"{dollars(self._spent_usd)} of {dollars(self.record.max_cost)}"
            cause = f"the attempts under {self._name.key!r} have cost {spent}, and {refusal.cause}"
            remedy = "Raise --max-cost, which covers all the attempts under one name."
            raise Refused(cause, refusal.place, remedy) from refusal
