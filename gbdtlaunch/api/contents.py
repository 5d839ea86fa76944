"""Summarises the jobs and studies in stores. In a bucket, ended jobs come from its index."""

from collections import defaultdict
from collections.abc import Sequence, Set
from contextlib import suppress

from pydantic import ValidationError

from ..common.aws import AwsError
from ..common.errors import Error, as_error, as_notice
from ..jobs.status import ENDED
from ..runs.run import open_job
from ..runs.summary import Summary
from ..store.layout import RUN_RECORD, SEARCH_RECORD
from ..store.run_index import Entry, RunIndex
from ..store.run_store import RunFiles, RunStore
from ..store.s3_run_store import S3RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study


class Contents:
    """A job or study that cannot be read is reported, and hides no others."""

    def __init__(self) -> None:
        self.jobs: dict[str, Summary] = {}  # by id
        self.unreadable: dict[str, Error] = {}
        self.studies: set[str] = set()
        self.notices: list[str] = []
        self._listed_buckets: set[str] = set()

    def add_store(self, store: RunStore) -> None:
        if isinstance(store, S3RunStore):
            self._add_bucket(store)
            return
        runs, studies = store.list("runs"), store.list("studies")
        cached = defaultdict(list)
        for files in (*runs, *studies):
            if files.needs_network and files.store.location not in self._listed_buckets:
                cached[files.store.location].append(files)
        for group in cached.values():
            self._add_cached(group, {files.id for files in runs})
        for files in runs:
            is_deleted = files.store.location in self._listed_buckets and files.id not in self.jobs
            if not (files.needs_network or is_deleted):
                self._add_job(files)  # a completed run's cache has what the index leaves out
        for files in studies:
            if not files.is_remote:
                self._add_study(files)

    def _add_cached(self, group: Sequence[RunFiles], run_ids: Set[str]) -> None:
        """Add what the workspace knows of a bucket that the command did not name."""
        bucket, ids = group[0].store, {files.id for files in group}
        assert isinstance(bucket, S3RunStore)
        try:
            bucket.storage.account.renewing(lambda: self._add_bucket(bucket, only=ids))
        except AwsError as failure:
            self.unreadable |= dict.fromkeys(sorted(ids & run_ids), self._reported(failure))
            self.studies |= ids - run_ids

    def _add_bucket(self, store: S3RunStore, only: Set[str] | None = None) -> None:
        """Open only the jobs that the index lacks, and add those that have ended to it."""
        index = RunIndex(store.storage)
        stamps = {id: each for id, each in index.stamps().items() if only is None or id in only}
        for id, summary in index.summaries(stamps).items():
            with suppress(ValidationError):
                self.jobs[id] = Summary.model_validate(summary)
        ended = {}
        for id in sorted(stamps.keys() - self.jobs.keys()):
            self._add_job(store.files("runs", id), is_shared=True)
            job = self.jobs.get(id)
            if job and job.document["state"] in ENDED and not job.is_provisional:
                ended[id] = job.model_dump()
        if ended:
            now = index.stamps()  # collecting a job has changed them
            entries = {
                id: Entry(stamps=now[id], summary=summary)
                for id, summary in ended.items()
                if now.get(id, {}).get(RUN_RECORD) == stamps[id][RUN_RECORD]  # not resumed since
            }
            index.add(entries, now.keys())
        self.studies |= {f.id for f in store.list("studies") if only is None or f.id in only}
        if only is None:
            self._listed_buckets.add(store.location)

    def _add_job(self, files: RunFiles, is_shared: bool = False) -> None:
        try:
            if not files.record_name:
                return
            job = open_job(files)
        except (Error, OSError) as failure:
            self.unreadable[files.id] = self._reported(failure)
            return
        try:
            summary = job.shared_summary() if is_shared else Summary.of(job.record, job.to_dict())
        except (Error, OSError) as failure:  # a damaged report, or an account out of reach
            document = {"run": job.id, "state": None, "error": self._reported(failure).to_dict()}
            summary = Summary.of(job.record, document)
        self.jobs[files.id] = summary

    def _add_study(self, files: RunFiles) -> None:
        try:
            if not (record := files.record_name):
                return
            (Search if record == SEARCH_RECORD else Study)(files)
        except (Error, OSError) as failure:
            self._reported(failure)
        self.studies.add(files.id)

    def _reported(self, failure: Error | OSError) -> Error:
        self.notices.append(as_notice(error := as_error(failure)))
        return error
