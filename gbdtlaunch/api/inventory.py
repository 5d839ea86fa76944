"""Lists a store's runs and studies. One that cannot be read is reported, and hides no others."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from ..backends.sagemaker.serving.listing import EndpointListing
from ..common import text
from ..common.aws import aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Error, Refused, as_error, as_notice
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import MANIFEST
from ..jobs.record import trains
from ..runs.job import TaskJob
from ..runs.run import Run
from ..runs.summary import Summary
from ..runtime.model_file.decision import caveat
from ..store import workspace
from ..store.layout import RECORDS, RUN_RECORD, SEARCH_RECORD, STUDY_RECORD, TABLE_JOB_RECORD
from ..store.run_store import RunFiles, RunStore
from ..store.s3_run_store import S3RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study
from .contents import Contents

T = TypeVar("T")

_COLUMNS = ["Run", "Name", "State", "Backend", "Instances", "Factor", "Score", "Time", "Cost"]


@dataclass(frozen=True)
class Listing(Generic[T]):
    opened: dict[str, T]  # by id
    unreadable: dict[str, Error]

    @property
    def notices(self) -> list[str]:
        return [as_notice(error) for error in self.unreadable.values()]


class Overview:
    """The runs and studies of the workspace and its shared store, as `gbdtlaunch runs` shows them.

    Unless `must_reach`, a shared store that cannot be read only gives a notice.
    """

    def __init__(self, store: RunStore, must_reach: bool = False) -> None:
        self._location, found, bucket = store.location, Contents(), None
        try:
            with aws_errors_as_refused():
                if shared := store.shared:
                    self._location += f" or {shared.location}"
                    found.add_store(shared)
                    bucket = shared.storage if isinstance(shared, S3RunStore) else None
        except Refused as error:
            if must_reach:
                raise
            found.notices.append(as_notice(error))
        found.add_store(store)
        self._endpoints = EndpointListing(bucket)
        self.notices = list(
            dict.fromkeys([*found.notices, *self._endpoints.notices, *_damaged_datasets()])
        )
        self._studies = sorted(found.studies)
        self._documents: list[dict[str, Any]] = []
        self._table_jobs: list[dict[str, Any]] = []
        self._table = [_COLUMNS]
        for id, fault in found.unreadable.items():
            self._documents.append({"run": id, "state": None, "error": fault.to_dict()})
            self._table.append([id, "", "unreadable", *[text.UNKNOWN] * 6])
        for job in sorted(found.jobs.values(), key=lambda job: (not job.loss, job.submitted)):
            self._add(job)
        announce(self.notices)

    def _add(self, job: Summary) -> None:
        document, training = job.document, ["", ""]
        if job.loss:
            score = f"{job.loss} {text.score(document.get('metrics', {}).get(job.loss))}"
            is_calibrated = bool((document.get("decision") or {}).get("calibration"))
            score += caveat(job.loss, is_calibrated, bool(document.get("refit")))
            training = [str(job.factor), score if document["state"] else text.UNKNOWN]
        seconds, cost = document.get("seconds", {}).get("total"), document.get("cost_usd")
        name, state = document.get("name") or "", document["state"] or "unknown"
        row = [document["run"], name, state, job.backend, job.instances]
        self._table.append([*row, *training, text.seconds(seconds), text.dollars(cost)])
        (self._documents if job.loss else self._table_jobs).append(document)

    def to_dict(self) -> dict[str, Any]:
        return {
            "runs": self._documents,
            "studies": self._studies,
            "table_jobs": self._table_jobs,
            "endpoints": self._endpoints.documents,
            "notices": self.notices,
        }

    def __str__(self) -> str:
        table = self._table
        if not any(name for _, name, *_ in table[1:]):
            table = [[run, *rest] for run, _, *rest in table]
        lines = [text.columns(table) if table[1:] else f"There are no runs in {self._location}."]
        if self._studies:
            lines += ["", "Studies", *self._studies]
        if self._endpoints.documents:
            lines += ["", str(self._endpoints)]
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
