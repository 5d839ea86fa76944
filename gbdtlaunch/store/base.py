"""Storage: the interface that a folder and an S3 prefix share."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from ..common.errors import Refused
from .locks import file_lock
from .overwriting import check_replaceable

MOVE_IT = "The Dataset is to be written in this folder. Move the file out of it."


class FileInfo(NamedTuple):
    size: int
    stamp: str  # changes when the content does, and may change when it does not
    modified: float  # seconds since 1970


class Stage(ABC):
    """Files that are written in a local `folder`, and then published together."""

    folder: Path

    def grew(self, name: str, size: int) -> None:  # noqa: B027
        """Say that the first `size` bytes of a file are final, so that they may be sent early."""

    @abstractmethod
    def for_workers(self) -> "Storage":
        """The Storage that other machines write to, as they cannot reach `folder`."""

    @abstractmethod
    def commit(self, crc32s: Mapping[str, int], manifest_name: str, manifest: bytes) -> None:
        """Publish the files, given by name and CRC-32. The manifest never appears before them."""


class Storage(ABC):
    """Files under one location. Their names are relative to it, with `/` between the parts."""

    location: str
    local_path: Path | None = None  # set if the files can be opened in place
    served_by_prefix = False  # whether a job can be given a prefix, and read every file in it

    @property
    @abstractmethod
    def threads(self) -> int:
        """How many files are worth reading or writing at once."""

    @abstractmethod
    def uri(self, name: str) -> str: ...

    @abstractmethod
    def within(self, name: str) -> Self: ...

    @abstractmethod
    def listing(self, prefix: str) -> dict[str, FileInfo]:
        """Every file, at any depth, whose name starts with `prefix`."""

    @abstractmethod
    def exists(self, name: str) -> bool: ...

    @abstractmethod
    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

    @abstractmethod
    def read_range(self, name: str, start: int, length: int, stamp: str | None = None) -> bytes:
        """Read part of a file. Given a listing's `stamp`, S3 fails if the object has changed."""

    @abstractmethod
    def crc32(self, name: str) -> int: ...

    @abstractmethod
    def download(self, name: str, path: Path) -> None: ...

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Write a file atomically: no reader sees a part of the content."""

    @abstractmethod
    def put(self, name: str, path: Path) -> None:
        """Like `write`, with the content of a local file. That file may be moved."""

    @abstractmethod
    def delete(self, names: Sequence[str]) -> None:
        """Delete these files, ignoring any that do not exist."""

    @abstractmethod
    def stage(
        self, inputs: Sequence[Path] = (), source: Path | None = None
    ) -> AbstractContextManager[Stage]:
        """Begin to publish at this location, from an empty folder or from the files of `source`.

        Unless the block commits, no manifest appears. None of `inputs` is ever overwritten.
        """

    @abstractmethod
    def exclusive(self, name: str) -> AbstractContextManager[Callable[[], None]]:
        """Lock this location with a file of that name. Raises Busy if another process has it.

        The block gets a function that raises Busy if the lock has since been lost.
        """

    def region(self) -> str | None:
        """The AWS region in which another machine finds the files, if they are in one."""
        return None

    def check_reachable(self) -> None:  # noqa: B027
        """Raise now for a wrong bucket or bad credentials, before long work. Writes nothing."""

    def unfinished_uploads(self, prefix: str) -> list[tuple[str, str]]:
        """The name and id of each upload that was begun and not completed."""
        return []

    def abort_upload(self, name: str, upload_id: str) -> None:  # noqa: B027
        """Discard one of `unfinished_uploads`."""

    def note_reuse(self) -> None:  # noqa: B027
        """Tell the user of any write option that does not apply to the files already here."""

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Wait for any other command on this machine that is publishing here."""
        try:
            with file_lock(self._work_path("lock")):
                yield
        except OSError as error:
            cause = f"the shards could not be written ({error.strerror or error})"
            remedy = "Free some space or fix the permissions, or choose another folder with --to."
            raise Refused(cause, str(error.filename or self.location), remedy) from error

    @abstractmethod
    def _work_path(self, suffix: str) -> Path:
        """A hidden local path that belongs to this location."""

    @contextmanager
    def _scratch(self, inputs: Sequence[Path]) -> Iterator[Path]:
        folder = self._work_path("partial")
        check_replaceable(folder, inputs, MOVE_IT)
        shutil.rmtree(folder, ignore_errors=True)  # left by a command that was killed
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
