"""Where runs and studies are kept: a RunStore holds one RunFiles for each of them.

Callers name files and never build paths, so that they work with any kind of store.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

from ..common.aws import Account
from ..common.errors import RESTORE_IT, Refused, did_you_mean
from .base import Storage
from .layout import (
    END_LOCK,
    END_RECORD,
    RECORDS,
    SEARCH_RECORD,
    STUDY_RECORD,
    TABLE_JOB_RECORD,
    Collection,
)
from .records import Record

R = TypeVar("R", bound=Record)


EndHook = Callable[["RunFiles", Any], None]  # is given the run's files and its final status


class EndRecord(Record):
    """The end of a run for which the store's hook has been called."""

    launch: int
    state: str


class RunFiles(ABC):
    """The files of one run or study, which need not exist yet. Names use `/` between parts."""

    is_remote = False  # whether other machines share the files, and the workspace only caches them

    def __init__(self, store: "RunStore", id: str, storage: Storage) -> None:
        self.store, self.id, self._storage = store, id, storage
        self.location = storage.location

    def uri(self, name: str) -> str:
        """The file's location, to show to the user. `local_file` gives a path to open."""
        return self._storage.uri(name)

    def exists(self, name: str) -> bool:
        return self._storage.exists(name)

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        return self._storage.read(name)

    def read_from(self, name: str, start: int) -> bytes:
        """What a growing file, such as a log, has after its first `start` bytes."""
        found = self._storage.listing(name).get(name)
        length = found.size - start if found else 0
        return self._storage.read_range(name, start, length) if length > 0 else b""

    def write(self, name: str, content: bytes) -> None:
        """Write a file atomically: no reader sees a part of the content."""
        self._storage.write(name, content)

    def delete(self, *names: str) -> None:
        """Delete these files, ignoring any that do not exist."""
        self._storage.delete(names)

    def stamp(self, name: str) -> str | None:
        """A value that changes whenever the file is written, or None if there is no such file."""
        found = self._storage.listing(name).get(name)
        return found.stamp if found else None

    def load(self, name: str, kind: type[R]) -> R:
        if (content := self.read(name)) is None:
            raise Refused("there is no such file", self.uri(name), RESTORE_IT)
        return kind.parse(content, self.uri(name))

    def save(self, name: str, record: Record) -> None:
        self.write(name, record.dump())

    @property
    def record_name(self) -> str | None:
        """Which of `layout.RECORDS` is here, and so what this is. None until one is written."""
        return next(filter(self.exists, RECORDS), None)

    def record_end(self, launch: int, state: str, status: object) -> bool:
        """Store that a launch has ended, and call the store's hook if no process has done so.

        Every caller returns only after the hook has finished. If the hook raises, or its process
        dies, nothing is stored, and the next caller runs it again. The one that ran it gets True.
        """
        ended = EndRecord(launch=launch, state=state).dump()
        if self.read(END_RECORD) == ended:
            return False
        with self.lease(END_LOCK):
            if is_first := self.read(END_RECORD) != ended:
                self.store.on_end(self, status)
                self.write(END_RECORD, ended)
        return is_first

    @property
    def needs_network(self) -> bool:
        """Whether reading the record and the stored status takes requests."""
        return False

    def profile(self, recorded: str | None) -> str | None:
        """The AWS profile for this run. In a bucket it is the reader's, not the launcher's."""
        return recorded

    def encrypt_with(self, kms_key: str | None) -> None:  # noqa: B027
        """Write with the run's own KMS key from now on, whoever writes."""

    def settle(self) -> None:  # noqa: B027
        """Say that the run has completed, so that its status may be read from the cache."""

    def index(self, record_stamp: str | None, summary: Mapping[str, Any]) -> None:  # noqa: B027
        """Store what a listing shows of an ended run, as its record had this stamp."""

    @abstractmethod
    def checkout(self, *prefixes: str) -> AbstractContextManager[Path]:
        """A folder with at least the files whose names start like this, for code that takes paths.

        What the block writes in the folder is stored.
        """

    @abstractmethod
    def create(self, name: str, record: Record) -> bool:
        """Save a record unless the file exists. Of several processes, exactly one gets True."""

    @abstractmethod
    def lease(self, name: str) -> AbstractContextManager[object]:
        """Wait for the lease of this name, and hold it until the block or the process ends."""

    @abstractmethod
    def is_leased(self, name: str | None = None) -> bool:
        """Whether a live process holds this lease or, with no name, any lease of the run."""

    def is_surely_leased(self, name: str) -> bool:
        """Like `is_leased`, but it waits to see whether a holder has been killed just now."""
        return self.is_leased(name)

    @abstractmethod
    def discard(self) -> None:
        """Delete every file, as when a launch was refused."""

    @abstractmethod
    def reference_to(self, other: "RunFiles") -> str:
        """How a record here names another run, so that it is found after the store has moved."""

    @abstractmethod
    def follow(self, reference: str) -> "RunFiles":
        """The run that `reference_to` named."""

    @abstractmethod
    def local_file(self, name: str) -> Path:
        """A path with the file's content, for XGBoost or the user to open. Do not write to it."""

    @abstractmethod
    def local_folder(self) -> Path:
        """The folder that `local_file` gives paths in. It need not exist, or have every file."""

    def fetch(self) -> Path:
        """`local_folder`, with all the files that a user may want to open."""
        return self.local_folder()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.location}>"


class RunStore(ABC):
    """The runs and studies under one root. `on_end` is the hook of `RunFiles.record_end`."""

    def __init__(self, storage: Storage, on_end: EndHook) -> None:
        self.storage, self.location, self.on_end = storage, storage.location, on_end

    @property
    def shared(self) -> "RunStore | None":
        """The other store to look in, if `--to`, `--stack` or the config names one."""
        return None

    @abstractmethod
    def files(self, collection: Collection, id: str) -> RunFiles:
        """The files of this id. Reads and writes nothing."""

    @abstractmethod
    def at(self, location: str | os.PathLike[str]) -> RunFiles:
        """The files at a `RunFiles.location`, which may be under another root."""

    @abstractmethod
    def under(
        self,
        root: str | os.PathLike[str],
        account: Account | None = None,
        kms_key: str | None = None,
    ) -> "RunStore":
        """The store at the root that `--to` names, with the same hook."""

    @abstractmethod
    def list(self, collection: Collection) -> list[RunFiles]:
        """All runs or studies, sorted by id, even if their record is damaged or missing."""

    @abstractmethod
    def register(self, run: RunFiles) -> None:
        """Let a run under another root be listed here, and found by its id."""

    def find(self, name: str | os.PathLike[str], *records: str) -> RunFiles:
        """The run or study with this id or location, which must have one of `records`, if given."""
        name, wanted = os.fspath(name), records or tuple(RECORDS)
        tried = []
        for candidate in self._candidates(name):
            if any(map(candidate.exists, wanted)):
                return candidate
            tried.append(candidate)
        for candidate in tried:
            _refuse_other_kind(candidate, name)
        collections, stores = sorted({RECORDS[record] for record in wanted}), [self, self.shared]
        known = [
            each.id
            for store in filter(None, stores)
            for collection in collections
            for each in store.list(collection)
            if each.id != name and (each.needs_network or each.record_name in wanted)
        ]
        elsewhere = (
            "Check the id. Name its bucket with --to or --stack, or set GBDTLAUNCH_HOME to the "
            "workspace that holds it."
        )
        place = f"{(self.shared or self).location}/{collections[0]}"
        raise Refused(f"there is no {name!r} here", place, did_you_mean(name, known, elsewhere))

    def _candidates(self, name: str) -> Iterator[RunFiles]:
        """The shared store comes last, as even its location may take a request."""
        is_id = "/" not in name and name not in ("", ".", "..")
        collections: tuple[Collection, ...] = ("runs", "studies") if is_id else ()
        for collection in collections:
            yield self.at(self.files(collection, name).location)
        yield self.at(name)
        for collection in collections:
            if self.shared:
                yield self.at(self.shared.files(collection, name).location)


def _refuse_other_kind(files: RunFiles, name: str) -> None:
    record = files.record_name
    if record == STUDY_RECORD:
        remedy = f"{files.uri('results.csv')} has the id of each run."
        raise Refused("this is a study, not a run", name, remedy)
    if record == SEARCH_RECORD:
        remedy = f"`gbdtlaunch status {name}` names its best run, and Search({name!r}) opens it."
        raise Refused("this is a search", name, remedy)
    if record == TABLE_JOB_RECORD:
        cause = "this job shards or scores a table, and trains nothing"
        raise Refused(cause, name, "The commands status, logs, stop and resume take its id.")
