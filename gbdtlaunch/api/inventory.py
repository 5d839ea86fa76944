"""What a root holds. A record that cannot be read is reported, and never hides the others."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..common import text
from ..common.console import announce
from ..common.errors import Error, as_error, as_notice
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import MANIFEST
from ..jobs.record import RUN_RECORD
from ..runs.run import Run
from ..runs.table_job import TableJob
from ..store import workspace
from ..store.layout import SEARCH_RECORD, TABLE_JOB_RECORD
from ..studies.search.search import Search
from ..studies.sweep.record import STUDY_RECORD
from ..studies.sweep.study import Study

T = TypeVar("T")


@dataclass(frozen=True)
class Listing(Generic[T]):
    opened: dict[Path, T]  # by folder
    unreadable: dict[Path, Error]

    @property
    def notices(self) -> list[str]:
        return [as_notice(error) for error in self.unreadable.values()]


class Overview:
    """The workspace's runs and studies, as `gbdtlaunch runs` shows them."""

    def __init__(self) -> None:
        self._home = workspace.home()
        found_runs, found_studies = runs(self._home), studies(self._home)
        self.notices = found_runs.notices + found_studies.notices + datasets(self._home).notices
        found_searches = searches(self._home)
        self.notices += found_searches.notices
        listings = (found_studies, found_searches)
        self._studies = sorted(
            f.name for each in listings for f in [*each.opened, *each.unreadable]
        )
        self._documents: list[dict[str, Any]] = []
        self._table_jobs: list[dict[str, Any]] = []
        self._table = [["Run", "State", "Backend", "Instances", "Factor", "Score", "Time", "Cost"]]
        for folder, error in found_runs.unreadable.items():
            self._documents.append({"run": folder.name, "state": None, "error": error.to_dict()})
            self._table.append([folder.name, "unreadable", *[text.UNKNOWN] * 6])
        for run in sorted(found_runs.opened.values(), key=lambda run: run.record.submitted):
            self._add(run)
        found_jobs = table_jobs(self._home)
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

    def _add_table_job(self, job: TableJob) -> None:
        try:
            document = job.to_dict()
        except (Error, OSError) as failure:
            document = {"run": job.id, "state": None, "error": as_error(failure).to_dict()}
            self.notices.append(as_notice(as_error(failure)))
        self._table_jobs.append(document)
        seconds, cost = document.get("seconds", {}).get("total"), document.get("cost_usd")
        row = [job.id, document["state"] or "unknown", "sagemaker", job.record.instances_in_words]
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
            text.columns(self._table) if self._table[1:] else f"There are no runs in {self._home}."
        ]
        if self._studies:
            lines += ["", "Studies", *self._studies]
        return "\n".join(lines)


def open_by_id(name: str | os.PathLike[str]) -> Run | Study | Search | TableJob:
    """From an id or a folder."""
    return TableJob(name) if is_table_job(name) else open_run_or_study(name)


def open_run_or_study(name: str | os.PathLike[str]) -> Run | Study | Search:
    if "study-" not in Path(name).name:
        return Run(name)
    folders = (workspace.home() / "studies" / name, Path(name))
    return Search(name) if any((f / SEARCH_RECORD).is_file() for f in folders) else Study(name)


def is_table_job(name: str | os.PathLike[str]) -> bool:
    return Path(name).name.startswith(("shard-", "predict-"))


def table_jobs(root: Path) -> Listing[TableJob]:
    return _open_all(root, f"runs/*/{TABLE_JOB_RECORD}", TableJob)


def runs(root: Path) -> Listing[Run]:
    return _open_all(root, f"runs/*/{RUN_RECORD}", Run)


def studies(root: Path) -> Listing[Study]:
    return _open_all(root, f"studies/*/{STUDY_RECORD}", Study)


def searches(root: Path) -> Listing[Search]:
    return _open_all(root, f"studies/*/{SEARCH_RECORD}", Search)


def datasets(root: Path) -> Listing[Dataset]:
    return _open_all(root, f"datasets/[!.]*/{MANIFEST}", Dataset)


def _open_all(root: Path, pattern: str, open_folder: Callable[[Path], T]) -> Listing[T]:
    listing = Listing[T]({}, {})
    for record in sorted(root.glob(pattern)):
        try:
            listing.opened[record.parent] = open_folder(record.parent)
        except (Error, OSError) as error:
            listing.unreadable[record.parent] = as_error(error)
    return listing
