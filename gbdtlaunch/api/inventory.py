"""Lists a store's runs and studies. One that cannot be read is reported, and hides no others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..common import text
from ..common.console import announce
from ..common.errors import Error, as_error, as_notice
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import MANIFEST
from ..jobs.record import trains
from ..runs.job import TaskJob
from ..runs.run import Run
from ..store import workspace
from ..store.layout import RECORDS, RUN_RECORD, SEARCH_RECORD, STUDY_RECORD, TABLE_JOB_RECORD
from ..store.run_store import RunFiles, RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study

T = TypeVar("T")


@dataclass(frozen=True)
class Listing(Generic[T]):
    opened: dict[str, T]  # by id
    unreadable: dict[str, Error]

    @property
    def notices(self) -> list[str]:
        return [as_notice(error) for error in self.unreadable.values()]


class Overview:
    """The workspace's runs and studies, as `gbdtlaunch runs` shows them."""

    def __init__(self, store: RunStore) -> None:
        self._location = store.location
        found_runs, found_studies = runs(store), studies(store)
        self.notices = found_runs.notices + found_studies.notices + [*_damaged_datasets()]
        found_searches = searches(store)
        self.notices += found_searches.notices
        listings = (found_studies, found_searches)
        self._studies = sorted(id for each in listings for id in [*each.opened, *each.unreadable])
        self._documents: list[dict[str, Any]] = []
        self._table_jobs: list[dict[str, Any]] = []
        self._table = [["Run", "State", "Backend", "Instances", "Factor", "Score", "Time", "Cost"]]
        for id, error in found_runs.unreadable.items():
            self._documents.append({"run": id, "state": None, "error": error.to_dict()})
            self._table.append([id, "unreadable", *[text.UNKNOWN] * 6])
        for run in sorted(found_runs.opened.values(), key=lambda run: run.record.submitted):
            self._add(run)
        found_jobs = table_jobs(store)
        self.notices += found_jobs.notices
        for job in sorted(found_jobs.opened.values(), key=lambda job: job.record.submitted):
            self._add_table_job(job)
        self.notices = list(dict.fromkeys(self.notices))
        announce(self.notices)

    def _add(self, run: Run) -> None:
        record = run.record
        try:
            document = run.to_dict()
        except (Error, OSError) as failure:  # a damaged report, or an account out of reach
            error = as_error(failure)
            document = {"run": run.id, "state": None, "error": error.to_dict()}
            self.notices.append(as_notice(error))
            results = [text.UNKNOWN] * 3
        else:
            results = [
                f"{record.loss} {text.score(document['metrics'].get(record.loss))}",
                text.seconds(document["seconds"]["total"]),
                text.dollars(document["cost_usd"]),
            ]
        setting = [record.cluster.backend, record.instances_in_words, str(record.cluster.factor)]
        self._documents.append(document)
        self._table.append([run.id, document["state"] or "unknown", *setting, *results])

    def _add_table_job(self, job: TaskJob) -> None:
        try:
            document = job.to_dict()
        except (Error, OSError) as failure:
            document = {"run": job.id, "state": None, "error": as_error(failure).to_dict()}
            self.notices.append(as_notice(as_error(failure)))
        self._table_jobs.append(document)
        seconds, cost = document.get("seconds", {}).get("total"), document.get("cost_usd")
        setting = [job.record.cluster.backend, job.record.instances_in_words]
        row = [job.id, document["state"] or "unknown", *setting]
        self._table.append([*row, "", "", text.seconds(seconds), text.dollars(cost)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": self._documents,
            "studies": self._studies,
            "table_jobs": self._table_jobs,
            "notices": self.notices,
        }

    def __str__(self) -> str:
        lines = [
            text.columns(self._table)
            if self._table[1:]
            else f"There are no runs in {self._location}."
        ]
        if self._studies:
            lines += ["", "Studies", *self._studies]
        return "\n".join(lines)


def table_jobs(store: RunStore) -> Listing[TaskJob]:
    """A damaged `run.json` does not tell its kind, and is left to `runs` to report."""
    released = _open_all(store, TABLE_JOB_RECORD, TaskJob)
    current = _open_all(store, RUN_RECORD, lambda files: None if trains(files) else TaskJob(files))
    return Listing(released.opened | current.opened, released.unreadable)


def runs(store: RunStore) -> Listing[Run]:
    return _open_all(store, RUN_RECORD, lambda files: Run(files) if trains(files) else None)


def studies(store: RunStore) -> Listing[Study]:
    return _open_all(store, STUDY_RECORD, Study)


def searches(store: RunStore) -> Listing[Search]:
    return _open_all(store, SEARCH_RECORD, Search)


def _open_all(store: RunStore, record: str, handle: Callable[[RunFiles], T | None]) -> Listing[T]:
    listing = Listing[T]({}, {})
    for files in store.list(RECORDS[record]):
        try:
            if files.exists(record) and (opened := handle(files)):
                listing.opened[files.id] = opened
        except (Error, OSError) as error:
            listing.unreadable[files.id] = as_error(error)
    return listing


def _damaged_datasets() -> Iterator[str]:
    """A notice for each of the workspace's Datasets that cannot be opened."""
    for manifest in sorted(workspace.home().glob(f"datasets/[!.]*/{MANIFEST}")):
        try:
            Dataset(manifest.parent)
        except (Error, OSError) as error:
            yield as_notice(as_error(error))
