"""A file of a table: how it was found, and its bytes."""

import hashlib
import io
import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir, mkstemp
from typing import Any, BinaryIO, Literal

from ...common.aws import AwsError
from ...common.errors import Refused
from ...common.executor import ObjectStore, Shared

Channel = Literal["train", "validation"]
Stamp = tuple[int | str, ...]  # changes whenever the content does

HASHED_BYTES = 256 * 2**20  # the size of the block that one task hashes
_READ_BYTES = 8 * 2**20


@dataclass(frozen=True)
class File:
    """A split of a table. One of `path`, `remote`, `table` and `fetch` says where its rows are."""

    name: str  # as the user knows it
    origin: str | None = None  # its absolute path or URI
    size: int = 0
    stamp: Stamp | None = None  # with one, an unchanged table's Dataset is reused unread
    path: Path | None = None
    remote: "RemoteContent | None" = None
    table: Any = None  # a frame or an Arrow stream
    partition: Mapping[str, str | None] = field(default_factory=dict)  # from `key=value` folders
    # The `key=value` pairs of its whole path. These become columns only if they are asked for.
    context: Mapping[str, str | None] = field(default_factory=dict)
    words: Set[str] = frozenset()  # the keys of `partition` that are declared to be strings
    allows_missing_columns: bool = False  # as in a Delta table that has gained a column
    side_files: Mapping[str, "File"] = field(default_factory=dict)  # by suffix, such as `.query`
    # Gives a RecordBatchReader, a Content or Messages. It runs in a task, perhaps on Dask.
    fetch: Callable[[Shared], AbstractContextManager[Any]] | None = field(default=None, repr=False)
    # These two are for the manifest: the DATA that reads the split again, if that is not `origin`,
    # and which of the source's rows it holds, such as a snapshot's id or a range of offsets.
    source: str | None = None
    version: dict[str, Any] | None = None


@dataclass(frozen=True)
class Messages:
    """Some messages of a topic, which can be read once."""

    values: Iterator[tuple[int, bytes | None]]  # each after its offset


class Content:
    """The bytes of a local file. It must not change, since later passes rely on earlier ones."""

    threads = 1  # how many reads are worth making at once

    def __init__(self, path: Path, name: str, stamp: Stamp | None = None) -> None:
        self._path, self.name = path, name
        self._stamp = stamp or stamp_of(path.stat())
        self.size = int(self._stamp[0])

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        try:
            with self._path.open("rb") as file:
                yield file
        finally:  # if the file changed, report that and not the error that it caused
            self.check_unchanged()

    def read(self, start: int, length: int) -> bytes:
        with self.open() as file:
            return os.pread(file.fileno(), max(0, min(length, self.size - start)), start)

    def open_arrow(self, mapped: bool = False) -> Any:
        import pyarrow as pa

        return (pa.memory_map if mapped else pa.OSFile)(str(self._path))

    @property
    def blocks(self) -> range:
        """The start of each block. Blocks are hashed separately."""
        return range(0, max(self.size, 1), HASHED_BYTES)

    def block_sha256(self, start: int) -> str:
        """Reads are long, since each ends with a wait for the GIL, and short enough to cache."""
        digest, left = hashlib.sha256(), HASHED_BYTES
        with self.open() as file:
            file.seek(start)
            while data := file.read(min(left, 2**21)):
                digest.update(data)
                left -= len(data)
        return digest.hexdigest()

    def sha256(self) -> str:
        return joined_sha256(list(map(self.block_sha256, self.blocks)))

    def check_unchanged(self) -> None:
        # Leave out ctime, which a new link or `chmod` also changes.
        if not self._path.exists() or stamp_of(self._path.stat())[:3] != self._stamp[:3]:
            raise _changed(self.name)


class RemoteContent(Content):
    """The bytes of an S3 object, read by ranged requests without a download."""

    def __init__(
        self, store: ObjectStore, key: str, name: str, size: int, etag: str | None = None
    ) -> None:
        self._store, self._key, self._etag = store, key, etag
        self.name, self.size, self.threads = name, size, store.threads

    def downloaded(self, scratch: Path) -> Content:
        self._store.download(self._key, path := new_path(scratch))
        return Content(path, self.name)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with io.BufferedReader(_RangedFile(self), _READ_BYTES) as file:
            yield file

    def read(self, start: int, length: int) -> bytes:
        if (length := min(length, self.size - start)) <= 0:
            return b""
        try:
            return self._store.read_range(self._key, start, length, self._etag)
        except AwsError as error:
            if error.code == "PreconditionFailed":
                raise _changed(self.name) from None
            raise

    def open_arrow(self, mapped: bool = False) -> Any:
        import pyarrow as pa

        if mapped:
            return pa.BufferReader(self.read(0, self.size))
        return pa.PythonFile(_RangedFile(self), "r")

    def check_unchanged(self) -> None:
        """No-op: each read checks the ETag."""


class _RangedFile(io.RawIOBase):
    def __init__(self, content: Content) -> None:
        self._content, self._at = content, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._content.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._content.read(self._at, len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)


def content_of(file: File) -> Content:
    """The bytes of a local or remote file. A frame has none."""
    if file.remote:
        return file.remote
    assert file.path
    return Content(file.path, file.name, file.stamp)


def joined_sha256(digests: Sequence[str]) -> str:
    """A file's checksum: its only block's digest, or else the hash of all the blocks' digests."""
    return (
        digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()
    )


def stored(write: Callable[[Path], object], shared: Shared, name: str) -> Content:
    """Create a temporary file with `write`, in a place that any task can read."""
    if isinstance(shared, Path):
        write(path := shared / secrets.token_hex(12))
        return Content(path, name)
    with temporary_path(shared) as path:
        write(path)
        size = path.stat().st_size
        shared.put(path.name, path)
    return RemoteContent(shared, path.name, name, size)


@contextmanager
def temporary_path(shared: Shared) -> Iterator[Path]:
    """A temporary path, in the shared folder if there is one, so the file can be renamed."""
    if isinstance(shared, Path):
        path = shared / secrets.token_hex(12)
    else:
        (path := Path(gettempdir(), f"gbdtlaunch-{secrets.token_hex(12)}")).touch(0o600, False)
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _changed(name: str) -> Refused:
    cause = "the file changed while it was being read"
    return Refused(cause, name, "Wait until it is complete, and try again.")


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def new_path(scratch: Path) -> Path:
    descriptor, path = mkstemp(dir=scratch)
    os.close(descriptor)
    return Path(path)
