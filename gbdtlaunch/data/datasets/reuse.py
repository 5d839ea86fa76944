"""Find the Dataset of unchanged files without reading them.

A Dataset's id is a hash of its sources' content. A ReuseRecord caches the id that some files gave,
while their stamps (size and time, or ETag) and those of the shards are unchanged.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from ...common.aws import Account
from ...common.errors import Error, Refused
from ...common.version import __version__
from ...config.spec import DataSpec
from ...store import Storage, open_storage, workspace
from ...store.records import Record
from ..sources.files import Channel, File
from .dataset import Dataset
from .manifest import MANIFEST, RECIPE_VERSION, SIDE_FILES

# A file that is written again within one tick of its file system's clock keeps its stamp.
_TICK_NS, _COARSE_TICK_NS = 50 * 10**6, 2 * 10**9


class ReuseRecord(Record):
    root: str  # the location that holds `datasets/`
    dataset: str  # its id
    stamps: str  # a digest of the stamps of the Dataset's files
    notices: list[str]


class Shortcut:
    def __init__(
        self,
        files: Mapping[Channel, Sequence[File]],
        spec: DataSpec,
        options: object,
        root: Storage,
        listed_at: int,
    ) -> None:
        """`options` are any others that shape the Dataset, and `listed_at` is in nanoseconds."""
        every = [
            (channel, file)
            for channel, tables in files.items()
            for table in tables
            for file in (table, *table.side_files.values())
        ]
        self._root = root
        self._is_safe = not spec.steps and all(_is_settled(file, listed_at) for _, file in every)
        sources = [(c, f.name, f.origin, f.stamp, dict(f.partition)) for c, f in every]
        given = [
            spec.as_given(),
            spec.earlier_classes,
            spec.earlier_calendars,
            spec.monotone,
            spec.template and spec.template.facts,
            options,
        ]
        key = _digest([__version__, RECIPE_VERSION, root.location, *given, sources])
        self._path = workspace.home() / "reuse" / f"{key}.json"

    def find(self) -> Dataset | None:
        with suppress(OSError, Refused):
            if self._is_safe:
                record = ReuseRecord.load(self._path)
                target = self._root.within(f"datasets/{record.dataset}")
                if _stamps(target) == record.stamps:
                    dataset = Dataset.stored_in(target)
                    dataset.manifest = dataset.manifest.model_copy(
                        update={"notices": record.notices}
                    )
                    return dataset
        return None

    def remember(self, dataset: Dataset) -> None:
        if self._is_safe:
            ReuseRecord(
                root=self._root.location,
                dataset=dataset.id,
                stamps=_stamps(dataset.storage),
                notices=dataset.notices,
            ).save(self._path)


def prune_reuse_records(root: Storage, account: Account) -> None:
    """Delete the records of Datasets that are gone. Only `root` and local folders are checked."""
    for path in workspace.home().glob("reuse/*.json"):
        with suppress(OSError, Error):
            record = ReuseRecord.load(path)
            its_root = open_storage(record.root, account)
            can_check = its_root.local_path or its_root.location == root.location
            if can_check and not its_root.exists(f"datasets/{record.dataset}/{MANIFEST}"):
                path.unlink()


def _is_settled(file: File, listed_at: int) -> bool:
    """Whether any later change to the file is sure to change its stamp."""
    if file.stamp is None or file.path is None:
        return file.stamp is not None
    changed_at = int(file.stamp[-1])
    return listed_at - changed_at > (_TICK_NS if changed_at % 10**9 else _COARSE_TICK_NS)


def _stamps(storage: Storage) -> str:
    prefixes = ("manifest", *SIDE_FILES, "train/", "validation/")
    files = (pair for prefix in prefixes for pair in storage.listing(prefix).items())
    return _digest(sorted((name, (file.size, file.stamp)) for name, file in files))


def _digest(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]
