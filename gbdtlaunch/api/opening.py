"""Open the handle for an id. Its kind is read from the stored record."""

import os
from collections.abc import Callable
from typing import Any

from ..runs.job import Job
from ..runs.run import Run, open_job
from ..store.layout import RUN_RECORD, SEARCH_RECORD, STUDY_RECORD
from ..store.run_store import RunFiles, RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study

Name = str | os.PathLike[str]  # an id, or a location

_STUDIES: dict[str | None, Callable[[RunFiles], Study | Search]] = {
    STUDY_RECORD: Study,
    SEARCH_RECORD: Search,
}


def open_by_id(name: Name, store: RunStore) -> Job[Any] | Study | Search:
    files = store.find(name)
    return _STUDIES.get(files.record_name, open_job)(files)


def open_run_or_study(name: Name, store: RunStore) -> Run | Study | Search:
    """Like `open_by_id`, but a job that trains nothing is refused."""
    files = store.find(name)
    return _STUDIES.get(files.record_name, Run)(files)


def job_of(files: RunFiles) -> Job[Any]:
    """The job itself, or the one that runs a search. A sweep has many, and is refused."""
    if files.record_name == SEARCH_RECORD:
        return Search(files).run
    if files.record_name == STUDY_RECORD:
        return Run(files.store.find(files.id, RUN_RECORD))
    return open_job(files)
