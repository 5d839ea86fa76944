"""File locks. A held lock proves that its process is alive; a pid cannot, as pids are reused."""

import fcntl
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..common.console import log


@contextmanager
def file_lock(path: Path) -> Iterator[int]:
    """Wait for an exclusive lock. A child that inherits the descriptor keeps it held."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


@contextmanager
def temporary_file_lock(path: Path) -> Iterator[None]:
    """Like `file_lock`, but the file is deleted on release, unless the process is killed."""
    while True:
        with file_lock(path) as lock:
            if os.fstat(lock).st_nlink:  # or the last holder deleted it while this one waited
                try:
                    yield
                finally:
                    path.unlink(missing_ok=True)
                return


class Busy(Exception):
    """Another live process holds what was asked for."""


@contextmanager
def file_lock_if_free(path: Path) -> Iterator[None]:
    """Lock a file or raise Busy. The file is deleted on release, unless the process is killed."""
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Busy from None
        if not os.fstat(lock.fileno()).st_nlink:  # its holder ended just now
            raise Busy
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def folder_locks(folders: Iterable[Path], *, shared: bool, waiting_for: str) -> Iterator[None]:
    """Lock the folders that exist, in sorted order to avoid deadlock."""
    mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with ExitStack() as stack:
        for folder in sorted({folder.resolve() for folder in folders if folder.is_dir()}):
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("Waiting for %s in %s.", waiting_for, folder)
                fcntl.flock(descriptor, mode)
        yield


def is_held(path: Path) -> bool:
    try:
        with path.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
