"""What `--name KEY` stands for: `names/KEY.json` under a root, and the lease beside it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, Literal
from urllib.parse import quote, unquote

from ..common.console import log
from ..common.errors import Error, Refused
from . import conditional, leases
from .base import Storage
from .locks import Busy, is_held, temporary_file_lock
from .records import Frozen, Record
from .s3 import S3Prefix

_FOLDER = "names"
_MAX_LENGTH = 200  # a file's name has at most 255 bytes, and a temporary one is longer


class NamedInput(Frozen):
    """What an option such as DATA named, and a fingerprint of each of its files."""

    given: list[str]  # paths, globs or locations. A stream or a frame is stored as its kind
    files: list[tuple[str, str]] | None  # name and fingerprint; None if they were not read


class Unloaded(Frozen):
    """The result of a billed query. Its files expire, and so are counted."""

    location: str
    files: int


class NameRecord(Record):
    """Written before each job that the name pays for, so that a retry finds every one."""

    name: str
    command: Literal["train", "tune", "sweep"]
    settings: dict[str, Any]  # by dotted key, as requested and without defaults
    inputs: dict[str, NamedInput]  # by dotted key
    max_cost: float | None = None
    earlier_cost_usd: float = 0.0  # of sharding for settings that the backend then refused
    # Locations are relative to the root if they are under it, so that a root can move.
    unloaded: Unloaded | None = None
    sharding_jobs: tuple[str, ...] = ()
    location: str | None = None  # of the run, a search's run, or a sweep's study
    dataset: str | None = None
    config: dict[str, Any] | None = None  # resolved, so that another process can start the run
    # A sweep has `ended` once its launcher has seen every point end.
    state: Literal["planned", "started", "ended", "refused"] = "planned"
    revision: int = 0  # keeps an ETag from ever coming back


class Name:
    """One name under one root. Only the holder of its lease changes its record."""

    def __init__(self, root: Storage, key: str) -> None:
        self.key, self._storage, self._stem = key, root.within(_FOLDER), quote(key, safe="")
        if not (key.strip() and key.isprintable() and len(self._stem) <= _MAX_LENGTH):
            cause = f"a name must be printable text of 1 to {_MAX_LENGTH} characters"
            remedy = "Choose one such as churn-2026-12-30. Symbols other than -_.~ count as three."
            raise Refused(cause, "--name", remedy)
        self._file, self._lock = f"{self._stem}.json", f"{self._stem}.lock"
        self._etag: str | None = None
        self._revision = 0

    @property
    def location(self) -> str:
        return self._storage.uri(self._file)

    def lease(self) -> AbstractContextManager[object]:
        """Wait for other launchers of this name. A killed one's lease ends by itself."""
        lock, storage = self._lock, self._storage
        held: AbstractContextManager[object]
        if isinstance(storage, S3Prefix):
            is_taken, held = storage.exists(lock), leases.wait_for(storage, lock)
        else:
            assert storage.local_path
            is_taken, held = is_held(path := storage.local_path / lock), temporary_file_lock(path)
        if is_taken:
            log.info("Waiting for another command that holds the name %s.", self.key)
        return held

    def read(self) -> NameRecord | None:
        if isinstance(self._storage, S3Prefix):
            content, self._etag = conditional.read(self._storage, self._file) or (None, None)
        else:
            content = self._storage.read(self._file)
        if content is None:
            return None
        record = NameRecord.parse(content, self.location)
        if record.name != self.key:
            cause = f"this file system ignores case, and the name {record.name!r} exists"
            raise Refused(cause, f"--name {self.key}", "Use that spelling, or another name.")
        self._revision = record.revision
        return record

    def save(self, record: NameRecord) -> None:
        """Replace the record that was last read or saved.

        A lease in S3 lapses if its holder stalls, so there the write is also conditional.
        """
        self._revision += 1
        content = record.model_copy(update={"revision": self._revision}).dump()
        if not isinstance(self._storage, S3Prefix):
            self._storage.write(self._file, content)
            return
        if conditional.write(self._storage, self._file, content, self._etag):
            stored, self._etag = conditional.read(self._storage, self._file) or (None, None)
            if stored == content:
                return
        cause = "this command stalled, and another has taken over the name"
        raise Error(cause, f"--name {self.key}", "Run the command again to attach to its run.")

    def delete_if(self, is_spent: Callable[[NameRecord], bool]) -> None:
        """Free the name, unless a launcher holds it or has just given it a new run."""
        if (record := self.read()) and is_spent(record):
            with suppress(Busy), self._storage.exclusive(self._lock):
                if self.read() == record and is_spent(record):
                    self._storage.delete([self._file])


def names_in(root: Storage) -> Iterator[Name]:
    for file in root.within(_FOLDER).listing(""):
        if file.endswith(".json"):
            with suppress(Refused):  # some other program's file
                yield Name(root, unquote(file.removesuffix(".json")))


def located(reference: str, root: Storage) -> str:
    """The location that a name's record under this root refers to."""
    return reference if reference.startswith("/") or "://" in reference else root.uri(reference)
