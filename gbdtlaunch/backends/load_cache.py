"""The workspace's `cache/`: a folder for each Dataset, which local workers fill as they load it."""

import shutil
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..common import machine
from ..data.datasets.dataset import Dataset
from ..runtime.job import Job
from ..store import workspace
from ..store.layout import LOAD_CACHE

FEWEST_BYTES = 2**22  # a smaller Dataset loads too quickly for a cache to matter
_SHARE_OF_FREE_DISK = 0.1
_UNUSED_SECONDS = 86_400


def folder_for(dataset: Dataset) -> Path | None:
    """None if the Dataset is too small to gain from a cache, or too large to keep one."""
    home, shards = workspace.home(), dataset.manifest.shards
    stored = sum(shard.bytes for shard in shards)
    if stored < FEWEST_BYTES:
        return None
    folder = home / LOAD_CACHE / dataset.id
    parsed = dataset.shard_format.parsed_bytes(sum(shard.rows for shard in shards), stored)
    disk = shutil.disk_usage(next(each for each in (home, *home.parents) if each.exists()))
    return folder if parsed < _SHARE_OF_FREE_DISK * disk.free else None


def is_warm(dataset: Dataset) -> bool:
    """Whether an earlier job has left something for the next one to use."""
    return bool((folder := folder_for(dataset)) and any(folder.glob("[!.]*")))


def prepare(folder: Path) -> None:
    """Make the folder, and delete those of Datasets that no job has used for a day."""
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        for other in folder.parent.iterdir():
            if time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)


def warm(job: Job) -> None:
    """Fill a job's cache in this process. If that fails, the job will meet and report the fault."""
    from ..runtime.shards.reading import DamagedShard  # these load numpy, Arrow and XGBoost
    from ..runtime.training.loading.matrices import fill_cache

    assert job.cache
    with suppress(DamagedShard, OSError, ValueError):
        fill_cache(replace(job, storage=job.cache, threads=machine.cores()))
