"""Storage in a folder."""

import glob
import hashlib
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from ..common import machine
from ..common.console import announce
from ..runtime.util.files import write_atomically
from .base import MOVE_IT, FileInfo, Stage, Storage
from .locks import file_lock_if_free
from .overwriting import check_replaceable

_READ_BYTES = 2**20


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Folder(Storage):
    def __init__(self, path: Path) -> None:
        self.path = self.local_path = path
        self.location = str(path)

    @property
    def threads(self) -> int:
        return machine.cores()

    def uri(self, name: str) -> str:
        return str(self.path / name)

    def within(self, name: str) -> Self:
        return type(self)(self.path / name)

    def listing(self, prefix: str) -> dict[str, FileInfo]:
        """List files without following links to folders: a linked run is another root's."""
        parent, _, start = prefix.rpartition("/")
        tops = list((self.path / parent).glob(f"{glob.escape(start)}*"))
        nested = [path for top in tops if not top.is_symlink() for path in top.rglob("*")]
        files = {}
        for path in filter(Path.is_file, tops + nested):
            with suppress(FileNotFoundError):  # a live run renames its temporary files
                stat = path.stat()
                stamp = f"{stat.st_size}-{stat.st_ino}-{stat.st_mtime_ns}-{stat.st_ctime_ns}"
                files[path.relative_to(self.path).as_posix()] = FileInfo(
                    stat.st_size, stamp, stat.st_mtime
                )
        return files

    def exists(self, name: str) -> bool:
        return (self.path / name).is_file()

    def read(self, name: str) -> bytes | None:
        return (self.path / name).read_bytes() if self.exists(name) else None

    def read_range(self, name: str, start: int, length: int, stamp: str | None = None) -> bytes:
        with (self.path / name).open("rb") as file:
            file.seek(start)
            return file.read(length)

    def crc32(self, name: str) -> int:
        crc32 = 0
        with (self.path / name).open("rb") as file:
            while block := file.read(_READ_BYTES):
                crc32 = zlib.crc32(block, crc32)
        return crc32

    def download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.path / name, path)

    def write(self, name: str, content: bytes) -> None:
        write_atomically(self.path / name, content)

    def put(self, name: str, path: Path) -> None:
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, self.path / name)

    def delete(self, names: Sequence[str]) -> None:
        """Delete the files, and any folders that this leaves empty."""
        for name in names:
            (self.path / name).unlink(missing_ok=True)
            with suppress(OSError):
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()

    @contextmanager
    def stage(self, inputs: Sequence[Path] = (), source: Path | None = None) -> Iterator[Stage]:
        if self.path.exists():
            announce([f"The Dataset in {self.path} is damaged, and is made again."])
        check_replaceable(self.path, inputs, MOVE_IT)
        with self._scratch(inputs) as folder:
            if source:
                shutil.copytree(source, folder, dirs_exist_ok=True)
            yield _Replacement(folder, self.path)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[Callable[[], None]]:
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            with file_lock_if_free(self.path / name):
                yield lambda: None  # a lock lasts as long as its process
        finally:
            with suppress(OSError):
                if is_new:
                    self.path.rmdir()  # unless something has been stored

    def _work_path(self, suffix: str) -> Path:
        return self.path.with_name(f".{self.path.name}.{suffix}")


class _Replacement(Stage):
    """Publishes with one rename, so the files appear together or not at all."""

    def __init__(self, folder: Path, target: Path) -> None:
        self.folder, self._target = folder, target

    def for_workers(self) -> Storage:
        return Folder(self.folder)

    def commit(self, crc32s: Mapping[str, int], manifest_name: str, manifest: bytes) -> None:
        (self.folder / manifest_name).write_bytes(manifest)
        shutil.rmtree(self._target, ignore_errors=True)
        self.folder.rename(self._target)
