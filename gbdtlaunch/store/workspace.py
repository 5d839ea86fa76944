"""The workspace: the folder that holds this project's Datasets, runs and studies."""

import errno
import os
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from ..common.errors import Refused, did_you_mean
from ..runtime.util.files import write_atomically
from .layout import SEARCH_RECORD, TABLE_JOB_RECORD
from .locks import folder_locks

_LAST_DATASET = "last-dataset"
# Arrow and polars give the system's message for these errors, but not always their errno.
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def absolute(path: str | Path) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (Path's fails on ~nobody)


def home() -> Path:
    return absolute(os.environ.get("GBDTLAUNCH_HOME") or ".gbdtlaunch")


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


def find(collection: str, name: str, record: str) -> Path:
    """The folder of a run or study, from its id or its path."""
    parent = home() / collection
    for folder in (parent / name, Path(name)):
        if (folder / record).is_file():
            return folder.resolve()
    if collection == "runs" and (results := home() / "studies" / name / "results.csv").is_file():
        raise Refused("this is a study, not a run", name, f"{results} has the id of each run.")
    if (home() / "studies" / name / SEARCH_RECORD).is_file():
        remedy = f"`gbdtlaunch status {name}` names its best run, and Search({name!r}) opens it."
        raise Refused("this is a search", name, remedy)
    if (parent / name / TABLE_JOB_RECORD).is_file():
        cause = "this job shards or scores a table, and trains nothing"
        raise Refused(cause, name, "The commands status, logs, stop and resume take its id.")
    known = [path.parent.name for path in parent.glob(f"*/{record}")]
    elsewhere = "Check the id, or set GBDTLAUNCH_HOME to the workspace that holds it."
    raise Refused(f"there is no {name!r} here", str(parent), did_you_mean(name, known, elsewhere))


def link_run(folder: Path) -> None:
    """Let a run that `--to` put elsewhere be listed here, and found by its id."""
    if not (link := home() / "runs" / folder.name).exists():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(folder)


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
