"""A RunStore in a bucket: each run is `runs/ID/`, and each study is `studies/ID/`.

The bucket has the only copy that counts. The workspace's folder of the same name is a cache.
"""

import os
import posixpath
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..common.aws import Account
from . import conditional, leases
from .folder import Folder
from .layout import RUN_RECORD, Collection
from .records import Record
from .run_cache import CacheRecord, RunCache
from .run_index import DECIDING_FILES, Entry, RunIndex
from .run_store import RunFiles, RunStore
from .s3 import S3Prefix, encode_crc32

_ROOT = "../../"  # as seen from a run or study
_RUN_LOCATION = re.compile(r"(s3://.+)/(runs|studies)/([^/]+)/?")
# The files that give a run's status. Once it has completed, they are not looked up again.
_STATUS_FILES = re.compile(
    r"(run|end|outcome|restarts|result|table-result|table-job)\.json|config\.yaml|stop"
    r"|model\.ubj|xgboost-model|workers/.*|(launch|supervisor)\.lock"
)


def split_location(location: str) -> tuple[str, Collection, str] | None:
    """The root, collection and id in the location of a run or study in a bucket."""
    if not (parts := _RUN_LOCATION.fullmatch(location)):
        return None
    return parts[1], "runs" if parts[2] == "runs" else "studies", parts[3]


def _access_to(prefix: S3Prefix) -> CacheRecord:
    profile, region = prefix.account.profile, prefix.account.given_region
    return CacheRecord(
        location=prefix.location, profile=profile, region=region, kms_key=prefix.kms_key
    )


class S3RunStore(RunStore):
    """`workspace` holds the cache, and opens whatever is under another root."""

    storage: S3Prefix

    def __init__(self, storage: S3Prefix, workspace: RunStore) -> None:
        super().__init__(storage, workspace.on_end)
        self._workspace = workspace

    def files(self, collection: Collection, id: str) -> RunFiles:
        prefix = self.storage.within(f"{collection}/{id}")
        folder = Path(self._workspace.location, collection, id)
        return RunPrefix(self, id, prefix, RunCache(folder, _access_to(prefix)))

    def at(self, location: str | os.PathLike[str]) -> RunFiles:
        parts = split_location(os.fspath(location))
        if parts and parts[0] == self.location:
            return self.files(*parts[1:])
        return self._workspace.at(location)

    def under(
        self,
        root: str | os.PathLike[str],
        account: Account | None = None,
        kms_key: str | None = None,
    ) -> RunStore:
        return self._workspace.under(root, account or self.storage.account, kms_key)

    def list(self, collection: Collection) -> list[RunFiles]:
        """One request gives a thousand ids."""
        key = self.storage.key(f"{collection}/")
        folders = self.storage.pages("list_objects_v2", "CommonPrefixes", Prefix=key, Delimiter="/")
        ids = sorted(folder["Prefix"][len(key) : -1] for folder in folders)
        return [self.files(collection, id) for id in ids if id not in ("", ".", "..")]

    def register(self, run: RunFiles) -> None:
        self._workspace.register(run)


class RunPrefix(RunFiles):
    """A lease is an object that its holder keeps writing, and that lapses when it stops."""

    is_remote = True
    _storage: S3Prefix

    def __init__(self, store: S3RunStore, id: str, prefix: S3Prefix, cache: RunCache) -> None:
        super().__init__(store, id, prefix)
        self._cache = cache

    @property
    def needs_network(self) -> bool:
        return self._final() is None

    def profile(self, recorded: str | None) -> str | None:
        return self._storage.account.profile

    def encrypt_with(self, kms_key: str | None) -> None:
        if kms_key:
            self._storage = S3Prefix(self.location, self._storage.account, kms_key)

    @property
    def access(self) -> CacheRecord:
        """How another process on this machine reaches the run."""
        return _access_to(self._storage)

    def _final(self, *prefixes: str) -> dict[str, str] | None:
        """The ETags at the run's completion, if they are cached and these files cannot change."""
        stored = self._cache.record
        return stored.final if stored and all(map(_STATUS_FILES.fullmatch, prefixes)) else None

    def _etags(self, *prefixes: str) -> dict[str, str]:
        """The ETags of the files whose names start with any of these, in at most one request."""
        if (etags := self._final(*prefixes)) is None:
            common = posixpath.commonprefix(list(prefixes))
            listing = self._storage.account.renewing(lambda: self._storage.listing(common))
            etags = {name: found.stamp for name, found in listing.items()}
        return {name: etag for name, etag in etags.items() if name.startswith(prefixes)}

    def stamp(self, name: str) -> str | None:
        return self._etags(name).get(name)

    def exists(self, name: str) -> bool:
        return self.stamp(name) is not None

    def read(self, name: str) -> bytes | None:
        return self._read(name, etag) if (etag := self.stamp(name)) else None

    def _read(self, name: str, etag: str) -> bytes | None:
        if (content := self._cache.read(name, etag)) is not None:
            return content
        if not (found := conditional.get(self._storage, name)):
            return None
        if self._cache.record:  # only looking at a run, as a listing does, leaves no folder
            with suppress(OSError):
                self._cache.keep(name, found[1], found[0])
        return found[0]

    def write(self, name: str, content: bytes) -> None:
        checksum = encode_crc32(zlib.crc32(content))
        answer = self._storage.call(
            "put_object", name, Body=content, ChecksumCRC32=checksum, **self._storage.encryption
        )
        with suppress(OSError):
            self._cache.keep(name, answer["ETag"], content)

    def delete(self, *names: str) -> None:
        super().delete(*names)
        for name in names:
            self._cache.drop(name)

    def create(self, name: str, record: Record) -> bool:
        return conditional.write(self._storage, name, record.dump(), None)

    def lease(self, name: str) -> AbstractContextManager[object]:
        return leases.wait_for(self._storage, name)

    def is_leased(self, name: str | None = None) -> bool:
        if name and self._final(name) is not None:
            return False
        names = [name] if name else [each for each in self._etags("") if each.endswith(".lock")]
        return any(leases.is_live(self._storage, each) for each in names)

    def is_surely_leased(self, name: str) -> bool:
        return leases.is_renewed(self._storage, name)

    def settle(self) -> None:
        if (stored := self._cache.record) and stored.final is None:
            self._cache.update(final=self._etags(""))

    def index(self, record_stamp: str | None, summary: Mapping[str, Any]) -> None:
        index = RunIndex(
            S3Prefix(self.store.location, self._storage.account, self._storage.kms_key)
        )
        stamps = {name: etag for name, etag in self._etags("").items() if name in DECIDING_FILES}
        if stamps.get(RUN_RECORD) == record_stamp:  # or it has been resumed since
            index.add({self.id: Entry(stamps=stamps, summary=dict(summary))})

    def discard(self) -> None:
        self._storage.delete(list(self._storage.listing("")))
        shutil.rmtree(self._cache.folder, ignore_errors=True)

    def reference_to(self, other: RunFiles) -> str:
        """A study in a bucket has its runs under the same root."""
        return _ROOT + other.location.removeprefix(f"{self.store.location}/")

    def follow(self, reference: str) -> RunFiles:
        return self.store.at(f"{self.store.location}/{reference.removeprefix(_ROOT)}")

    @contextmanager
    def checkout(self, *prefixes: str) -> Iterator[Path]:
        """A temporary folder, so that the workspace may be deleted while it is in use."""
        with tempfile.TemporaryDirectory(prefix="gbdtlaunch-") as scratch:
            folder = Folder(Path(scratch))
            for name, etag in (self._etags(*prefixes) if prefixes else {}).items():
                self._cache.path(name)  # refuses a name that leads out of the folder
                if (content := self._read(name, etag)) is not None:
                    folder.write(name, content)
            before = folder.listing("")
            yield folder.path
            for name, found in folder.listing("").items():
                if before.get(name) != found:
                    self.write(name, (folder.path / name).read_bytes())

    def local_file(self, name: str) -> Path:
        path, etag = self._cache.path(name), self.stamp(name)
        is_stale = etag and not self._cache.has(name, etag)
        if is_stale and (found := conditional.get(self._storage, name)):
            self._cache.keep(name, found[1], found[0])
        return path

    def local_folder(self) -> Path:
        return self._cache.folder

    def fetch(self) -> Path:
        for name in self._etags(""):
            if name.startswith("workers/") or not ("/" in name or name.endswith(".lock")):
                self.local_file(name)
        return self._cache.folder

    def remember(self) -> None:
        """Let the workspace find this run by its id."""
        self._cache.update()
