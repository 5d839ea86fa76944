"""Decide which items `clean` must keep, and why.

An item is a Dataset, a run or a study, named as `datasets/ID` so that a root's spelling does not
matter. `datasets` or `runs` alone stands for all of that kind.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ..backends.sagemaker.api import locations_in_use
from ..backends.sagemaker.serving.listing import locations_served
from ..common.aws import AwsError
from ..common.errors import Error, as_error, as_notice
from ..data.datasets.manifest import MANIFEST
from ..jobs.status import ENDED
from ..runs.job import Job, TaskJob
from ..runs.run import Run, open_job
from ..store import FileInfo, owners
from ..store.layout import (
    LAUNCH_LOCK,
    LOAD_CACHE,
    MLFLOW_LOCK,
    RECORDS,
    SEARCH_RECORD,
    STUDY_RECORD,
    Collection,
)
from ..store.locks import is_held
from ..store.promotions import model_names
from ..store.run_store import RunFiles, RunStore
from ..store.s3 import S3Prefix, is_s3
from ..studies.search.record import SearchRecord
from ..studies.sweep.record import StudyRecord

Reason = Literal["in use", "promoted", "deployed", "unreadable", "other owner", "recent", "needed"]
Items = Mapping[str, Mapping[str, FileInfo]]  # the files of each item


@dataclass(frozen=True)
class Policy:
    """Which of the items that nothing needs are to be deleted."""

    caller: str | None  # None deletes everyone's
    older_than: int | None = None  # in seconds


class Retention:
    """What must stay under `target`, going by its own records and those of the workspace."""

    def __init__(self, target: RunStore, workspace: RunStore) -> None:
        self._target, self._root = target, target.storage
        self.notices: list[str] = []
        self._protected: dict[str, Reason] = {}
        self._needs: dict[str, set[str]] = defaultdict(set)  # what must stay if an item does
        self._owners: dict[str, str | None] = {}
        self._sagemaker_error: AwsError | None = None
        for store in {each.location: each for each in (workspace, target)}.values():
            self._survey(store)
        if isinstance(self._root, S3Prefix):
            self._protect_endpoints(self._root)
            self._protect_sagemaker_jobs(self._root)

    def kept(self, items: Items, policy: Policy) -> dict[str, Reason]:
        """The reason for each of `items` that must stay."""
        reasons = {
            item: reason
            for item, files in items.items()
            if (reason := self._protection(item) or self._exemption(item, files, policy))
        }
        pending = [*self._protected, *reasons]
        while pending:
            for needed in self._needs.pop(pending.pop(), ()):
                reasons.setdefault(needed, "needed")
                pending.append(needed)
        # A job that an earlier release launched has no record here, and only SageMaker knows it.
        if self._sagemaker_error and not all(map(self._owner, items.keys() - reasons)):
            raise self._sagemaker_error
        return {item: reasons[item] for item in items if item in reasons}

    def _protection(self, item: str) -> Reason | None:
        return self._protected.get(item) or self._protected.get(item.partition("/")[0])

    def _exemption(self, item: str, files: Mapping[str, FileInfo], policy: Policy) -> Reason | None:
        if policy.caller:
            try:
                if not owners.belongs_to(self._owner(item), policy.caller, self._root):
                    return "other owner"
            except (Error, OSError) as error:
                self.notices.append(as_notice(as_error(error)))
                return "unreadable"
        is_recent = policy.older_than and time.time() - _made_at(item, files) < policy.older_than
        return "recent" if is_recent else None

    def _owner(self, item: str) -> str | None:
        if item.startswith("datasets/") and item not in self._owners:
            self._owners[item] = owners.recorded_owner(self._root.within(item))
        return self._owners.get(item)

    def protect(self, reason: Reason, *items: str) -> None:
        for item in items:
            self._protected.setdefault(item, reason)

    @contextmanager
    def _protecting_on_error(self, *items: str) -> Iterator[None]:
        """Keep these items if the block cannot find out whether they are needed."""
        try:
            yield
        except (Error, OSError) as error:
            self.notices.append(as_notice(as_error(error)))
            self.protect("unreadable", *items)

    def _survey(self, store: RunStore) -> None:
        for collection in get_args(Collection):
            for files in store.list(collection):
                with self._protecting_on_error(item := f"{collection}/{files.id}"):
                    self._add(item, files)
        for name in model_names(store.storage):
            with self._protecting_on_error("runs", "datasets"):
                versions = history.versions if (history := name.read()) else ()
                self.protect("promoted", *(f"runs/{version.run}" for version in versions))
        if folder := store.storage.local_path:
            self._protect_datasets_being_written(folder)

    def _add(self, item: str, files: RunFiles) -> None:
        subject = None
        with self._protecting_on_error(item):
            subject = _open(files)
        if subject is None:
            if files.is_leased():  # with no record to say which, it may use any run or Dataset
                self.protect("in use", item, "datasets", "runs")
            return
        record = subject.record if isinstance(subject, Job) else subject
        # The workspace's cache of a run in a bucket gets no owner, as deleting it loses nothing.
        if self._is_at(item, files.location):
            self._owners[item] = record.owner
        if isinstance(subject, Job):
            self._add_job(item, subject)
        else:
            self._add_study(item, files, subject)
        if files.is_leased(LAUNCH_LOCK) or files.is_leased(MLFLOW_LOCK):
            self.protect("in use", item)

    def _is_at(self, item: str, location: str) -> bool:
        """Whether a location is that of this item under the root, however either is spelt."""
        if self._root.local_path and not is_s3(location):
            return Path(location).resolve() == self._root.local_path.resolve() / item
        return location == self._root.uri(item)

    def _add_job(self, item: str, job: Run | TaskJob) -> None:
        is_here = self._is_at(item, job.files.location)
        if isinstance(job, Run):
            record, dataset = job.record, f"datasets/{job.record.dataset_id}"
            self._needs[item] |= {dataset, *(f"datasets/{id}" for id in record.fold_ids)}
            self._needs[item].add(f"{LOAD_CACHE}/{record.dataset_id}")
            self._needs[item] |= {f"studies/{record.study}"} if record.study else set()
            # A run under another root stays. An earlier release's billed run has its output here.
            if not (is_here or job.billed) and self._is_at(dataset, record.dataset):
                self.protect("needed", dataset)
        stored = job.stored_status() if isinstance(job, Run) else None
        if (stored or job.status()).state not in ENDED:
            self.protect("in use", item)
            if is_here and job.record.kind == "shard" and job.files.is_remote:
                self.protect("in use", "datasets")  # its Dataset has no id yet

    def _add_study(self, item: str, files: RunFiles, record: StudyRecord | SearchRecord) -> None:
        """A sweep needs the runs and Datasets of all its points, started or not."""
        if isinstance(record, SearchRecord):
            self._needs[item].add(f"runs/{files.follow(record.run).id}")
            return
        for point in record.points:
            run = f"runs/{files.follow(point.run).id}"
            self._needs[item] |= {run, f"datasets/{point.config['provenance']['dataset']}"}
            if self._protected.get(run) == "in use":
                self.protect("in use", item)

    def _protect_datasets_being_written(self, folder: Path) -> None:
        for lock in filter(is_held, folder.glob("datasets/.*.lock")):
            self.protect("in use", f"datasets/{lock.stem.removeprefix('.')}")

    def _protect_endpoints(self, root: S3Prefix) -> None:
        with self._protecting_on_error("runs", "datasets"):
            for location in locations_served(root.location, root.account):
                self._protect_location("deployed", location)

    def _protect_sagemaker_jobs(self, root: S3Prefix) -> None:
        try:
            for location in locations_in_use(root.account):
                self._protect_location("in use", location)
        except AwsError as error:  # as with an S3-compatible store
            self._sagemaker_error = error
            cause = f"SageMaker's jobs were not listed, so only the records count: {error.cause}"
            self.notices.append(cause)

    def _protect_location(self, reason: Reason, location: str) -> None:
        if location.startswith(prefix := self._root.uri("")):
            self.protect(reason, "/".join(location.removeprefix(prefix).split("/")[:2]))


def _open(files: RunFiles) -> Run | TaskJob | StudyRecord | SearchRecord | None:
    name = files.record_name
    if name == STUDY_RECORD:
        return files.load(name, StudyRecord)
    if name == SEARCH_RECORD:
        return files.load(name, SearchRecord)
    return open_job(files) if name else None


def _made_at(item: str, files: Mapping[str, FileInfo]) -> float:
    """When the item's record was written. Its other files change on being read or reported on."""
    records = [files[name] for each in (MANIFEST, *RECORDS) if (name := f"{item}/{each}") in files]
    return max((file.modified for file in records or files.values()), default=time.time())
