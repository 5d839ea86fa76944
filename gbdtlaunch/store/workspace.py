"""The workspace: the folder that holds this project's Datasets, runs and studies."""

import errno
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from ..common.errors import Refused
from ..runtime.util.files import write_atomically
from .locks import folder_locks

_LAST_DATASET = "last-dataset"
# Arrow and polars give the system's message for these errors, but not always their errno.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)

_elsewhere = ContextVar[Path | None]("workspace", default=None)


def absolute(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's fails on ~nobody)


def home() -> Path:
    return absolute(_elsewhere.get() or os.environ.get("GBDTLAUNCH_HOME") or ".gbdtlaunch")


@contextmanager
def at(folder: Path) -> Iterator[None]:
    """Within the block, and only in this thread, the workspace is that folder."""
    token = _elsewhere.set(folder)
    try:
        yield
    finally:
        _elsewhere.reset(token)


@contextmanager
def temporary() -> Iterator[Path]:
    """A scratch folder in the workspace, as the system's temporary folder may be in memory."""
    is_new = not home().exists()
    home().mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".scratch-", dir=home()) as folder:
            yield Path(folder)
    except OSError as error:
        if not (full := [os.strerror(n) for n in _DISK_FULL if os.strerror(n) in str(error)]):
            raise
        remedy = "Free some space, or set GBDTLAUNCH_HOME to a larger disk."
        raise Refused(f"the workspace is full ({full[0]})", str(home()), remedy) from error
    finally:
        with suppress(OSError):
            if is_new:
                home().rmdir()  # unless something has been stored


def launching(*roots: Path) -> AbstractContextManager[None]:
    """Make `clean` wait, here and in `roots`, until a new run's record names its inputs."""
    return folder_locks([home(), *roots], shared=True, waiting_for="`gbdtlaunch clean`")


def cleaning(*roots: Path) -> AbstractContextManager[None]:
    """Make launches wait, so that none starts between `clean`'s check and its deletion."""
    return folder_locks([home(), *roots], shared=False, waiting_for="another command")


def new_id(kind: str) -> str:
    """An id that sorts by time, and is a legal SageMaker job name."""
    return f"{kind}-{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"


def remember_dataset(location: str) -> None:
    write_atomically(home() / _LAST_DATASET, os.fsencode(location))


def last_dataset() -> str:
    try:
        return os.fsdecode((home() / _LAST_DATASET).read_bytes())
    except FileNotFoundError:
        raise Refused(
            "no data was given, and no Dataset has been made in this workspace",
            str(home()),
            "Name a CSV file or a Dataset, or run `gbdtlaunch shard data.csv` first.",
        ) from None
