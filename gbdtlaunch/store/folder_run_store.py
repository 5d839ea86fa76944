"""A RunStore in a folder: each run is `runs/ID`, and each study is `studies/ID`."""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from ..common.aws import Account
from .folder import Folder
from .layout import RECORDS, RUN_RECORD, Collection
from .locks import file_lock, folder_locks, is_held
from .records import Record
from .run_store import EndHook, RunFiles, RunStore


class FolderRunStore(RunStore):
    def __init__(self, root: Path, on_end: EndHook) -> None:
        super().__init__(Folder(root), on_end)
        self._root = root

    def files(self, collection: Collection, id: str) -> RunFiles:
        return _RunFolder(self, self._root / collection / id)

    def at(self, location: str | os.PathLike[str]) -> RunFiles:
        return _RunFolder(self, Path(os.path.realpath(location)))

    def under(
        self,
        root: str | os.PathLike[str],
        account: Account | None = None,
        kms_key: str | None = None,
    ) -> RunStore:
        return FolderRunStore(Path(root), self.on_end)

    def list(self, collection: Collection) -> list[RunFiles]:
        folders = filter(Path.is_dir, sorted(self._root.glob(f"{collection}/*")))
        return [self.at(folder) for folder in folders]

    def register(self, run: RunFiles) -> None:
        collection = RECORDS[run.record_name or RUN_RECORD]
        if not (link := self._root / collection / run.id).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(run.location)


class _RunFolder(RunFiles):
    """A lease is a file lock, which the system releases when its process dies."""

    def __init__(self, store: RunStore, path: Path) -> None:
        super().__init__(store, path.name, Folder(path))
        self._path = path

    def create(self, name: str, record: Record) -> bool:
        self._path.mkdir(parents=True, exist_ok=True)
        with folder_locks([self._path], shared=False, waiting_for="another command"):
            if is_new := not self.exists(name):
                self.save(name, record)
        return is_new

    def lease(self, name: str) -> AbstractContextManager[object]:
        return file_lock(self._path / name)

    def is_leased(self, name: str | None = None) -> bool:
        return any(map(is_held, [self._path / name] if name else self._path.glob("*.lock")))

    def discard(self) -> None:
        shutil.rmtree(self._path)

    def reference_to(self, other: RunFiles) -> str:
        return os.path.relpath(other.location, self._path)

    def follow(self, reference: str) -> RunFiles:
        return self.store.at(os.path.normpath(self._path / reference))

    def checkout(self, *prefixes: str) -> AbstractContextManager[Path]:
        return nullcontext(self._path)

    def local_file(self, name: str) -> Path:
        return self._path / name

    def local_folder(self) -> Path:
        return self._path
