"""The workspace's RunStore: a folder of its own runs, and of caches of runs in buckets."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from ..common.aws import Account
from ..common.errors import Refused
from . import workspace
from .folder_run_store import FolderRunStore
from .layout import CACHE_RECORD, RECORDS, Collection
from .run_cache import CacheRecord
from .run_store import EndHook, RunFiles, RunStore
from .s3 import S3Prefix, is_s3
from .s3_run_store import RunPrefix, S3RunStore, split_location


@dataclass(frozen=True)
class Access:
    """What a command's options and config say about where else to look, and as whom."""

    profile: str | None = None
    region: str | None = None
    kms_key: str | None = None
    root: Callable[[Account], str | None] = lambda account: None  # may ask AWS for a stack


class WorkspaceStore(FolderRunStore):
    """`access` is called only if a bucket may be needed, so that other runs read no config."""

    def __init__(self, root: Path, on_end: EndHook, access: Callable[[], Access] = Access) -> None:
        super().__init__(root, on_end)
        self._access = cache(access)
        self._account = cache(Account)  # runs share their clients, which are slow to make

    @cached_property
    def shared(self) -> RunStore | None:
        access = self._access()
        root = access.root(self._account(access.profile, access.region))
        store = self.under(root) if root else None
        return store if store and store.location != self.location else None

    def at(self, location: str | os.PathLike[str]) -> RunFiles:
        if is_s3(name := os.fspath(location)):
            if not (parts := split_location(name)):
                remedy = "Give an id, or a location such as s3://bucket/prefix/runs/ID."
                raise Refused("this is not the location of a run or study", name, remedy)
            return self.under(parts[0]).files(*parts[1:])
        if (cached := _cache_record(Path(name))) and (parts := split_location(cached.location)):
            access = self._access()
            account = self._account(access.profile or cached.profile, cached.region)
            return self.under(parts[0], account, cached.kms_key).files(*parts[1:])
        return super().at(location)

    def list(self, collection: Collection) -> list[RunFiles]:
        """A cache whose marker is damaged is left out, as it no longer says whose it is."""
        found = []
        for folder in filter(Path.is_dir, sorted(self._root.glob(f"{collection}/*"))):
            with suppress(_DamagedCache):
                found.append(self.at(folder))
        return found

    def under(
        self,
        root: str | os.PathLike[str],
        account: Account | None = None,
        kms_key: str | None = None,
    ) -> RunStore:
        if not is_s3(name := os.fspath(root)):
            return super().under(workspace.absolute(name))
        if account is None:
            access = self._access()
            account, kms_key = self._account(access.profile, access.region), access.kms_key
        return S3RunStore(S3Prefix(name, account, kms_key), self)

    def register(self, run: RunFiles) -> None:
        if isinstance(run, RunPrefix):
            run.remember()
        else:
            super().register(run)


class _DamagedCache(Refused):
    """Taken for a run of the workspace's own, the cache would seem to have failed."""


def _cache_record(folder: Path) -> CacheRecord | None:
    try:
        return CacheRecord.load(folder / CACHE_RECORD)
    except OSError:
        return None
    except Refused as fault:
        if folder.parent.name not in RECORDS.values():  # some other program's file
            return None
        remedy = (
            f"Delete {folder}, which is only a cache, and name the bucket with --to or --stack."
        )
        raise _DamagedCache(fault.cause, fault.place, remedy) from None
