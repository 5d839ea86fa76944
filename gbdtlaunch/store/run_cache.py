"""The workspace's copies of the files of a run in a bucket. Deleting them loses nothing."""

from contextlib import suppress
from pathlib import Path

from ..common.errors import Refused
from ..runtime.util.files import write_atomically
from .layout import CACHE_RECORD
from .records import Record


class CacheRecord(Record):
    """Marks a folder as a cache, and says how to reach the run."""

    location: str
    profile: str | None = None
    region: str | None = None
    kms_key: str | None = None
    # By file name: the object's ETag, and the stamp that its copy had when it was made.
    copies: dict[str, tuple[str, str]] = {}  # noqa: RUF012 (pydantic copies a default)
    final: dict[str, str] | None = None  # the ETags of the run's files once it had completed


class RunCache:
    """Processes share a cache without a lock: a lost update only costs another download."""

    def __init__(self, folder: Path, blank: CacheRecord) -> None:
        self.folder, self._blank = folder, blank

    @property
    def record(self) -> CacheRecord | None:
        with suppress(OSError, Refused):
            if (
                stored := CacheRecord.load(self.folder / CACHE_RECORD)
            ).location == self._blank.location:
                return stored
        return None

    def update(self, **changes: object) -> None:
        """Create the cache if there is none. A workspace that cannot be written goes without."""
        kept = self.record or self._blank
        stored = self._blank.model_copy(update={"copies": kept.copies, "final": kept.final})
        with suppress(OSError):
            stored.model_copy(update=changes).save(self.folder / CACHE_RECORD)

    def path(self, name: str) -> Path:
        """Names come from the bucket, so one that leads out of the folder is refused."""
        if Path(name).is_absolute() or ".." in Path(name).parts:
            remedy = "Delete the object, or the record that names it."
            raise Refused(f"a run's file cannot be named {name!r}", self._blank.location, remedy)
        return self.folder / name

    def has(self, name: str, etag: str) -> bool:
        """Whether the copy is of this version of the object, and has not been changed since."""
        stored = self.record
        return bool(stored and stored.copies.get(name) == (etag, self._stamp(name)))

    def read(self, name: str, etag: str) -> bytes | None:
        with suppress(OSError):
            if self.has(name, etag):
                return self.path(name).read_bytes()
        return None

    def keep(self, name: str, etag: str, content: bytes) -> None:
        if not (stored := self.record):
            self.update()  # first, or the folder could be taken for a run of the workspace's own
            stored = self._blank
        write_atomically(self.path(name), content)
        changes = {"copies": stored.copies | {name: (etag, self._stamp(name))}}
        self.update(**changes, final=stored.final and stored.final | {name: etag})

    def drop(self, name: str) -> None:
        with suppress(OSError):
            self.path(name).unlink()
        if (stored := self.record) and name in (stored.final or ()):
            self.update(final=None)

    def _stamp(self, name: str) -> str:
        try:
            stat = self.path(name).stat()
        except OSError:
            return ""
        return f"{stat.st_size}-{stat.st_ino}-{stat.st_mtime_ns}"
