"""A Dataset: immutable shards and their manifest."""

import os
import zlib
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common import text
from ...common.aws import Account
from ...common.errors import Refused
from ...store import Storage, is_supported, open_storage
from .manifest import MANIFEST, Manifest, Shard, SideFile
from .shards.verifying import verify

if TYPE_CHECKING:
    from .shards.formats import ShardFormat


def is_dataset(location: object, account: Account) -> bool:
    if not isinstance(location, str) or not is_supported(location):
        return False
    return Path(location).name == MANIFEST or open_storage(location, account).exists(MANIFEST)


def is_table(source: object, account: Account) -> bool:
    """Whether a source is given, and is still to be sharded."""
    return source is not None and not is_dataset(source, account)


def intact(storage: Storage) -> "Dataset | None":
    """The Dataset in a storage, if there is one and it is undamaged."""
    try:
        dataset = Dataset.stored_in(storage)
        dataset.verify()
    except Refused:
        return None
    return dataset


def _storage_of(location: str, account: Account) -> Storage:
    names_manifest = Path(location).name == MANIFEST
    return open_storage(location.removesuffix(MANIFEST) if names_manifest else location, account)


class Dataset(text.ShownAsFacts):
    """Checked, balanced shards. `shard()` makes one; `Dataset(location)` opens one."""

    def __init__(self, location: str | os.PathLike[str], *, profile: str | None = None) -> None:
        place = os.fspath(location)
        self._open(_storage_of(place, Account(profile)), place)

    @classmethod
    def at(cls, location: str, account: Account) -> "Dataset":
        return cls.stored_in(_storage_of(location, account), location)

    @classmethod
    def stored_in(cls, storage: Storage, place: str | None = None) -> "Dataset":
        dataset = cls.__new__(cls)
        dataset._open(storage, place or storage.location)  # noqa: SLF001
        return dataset

    def _open(self, storage: Storage, place: str) -> None:
        self.storage = storage
        if (content := self.storage.read(MANIFEST)) is None:
            cause = f"there is no Dataset here: {MANIFEST} is missing"
            raise Refused(cause, place, "Make one with `gbdtlaunch shard`.")
        self.manifest = Manifest.parse(content, self.storage.uri(MANIFEST))

    @property
    def id(self) -> str:
        return self.manifest.id

    @property
    def location(self) -> str:
        return self.storage.location

    @property
    def rows(self) -> int:
        """The number of training rows."""
        return sum(shard.rows for shard in self.manifest.train)

    @property
    def task(self) -> str:
        return self.manifest.task

    @property
    def label(self) -> str | list[str]:
        """The label's column, or a list of them if there are several targets."""
        schema = self.manifest.encoding
        return schema.labels if schema.more_labels else schema.label

    @property
    def features(self) -> list[str]:
        """Feature names, in shard order."""
        return list(self.manifest.features)

    @property
    def classes(self) -> list[Any] | None:
        """The original labels in code order, or None for regression. Several have a list each."""
        classes = deepcopy(self.manifest.encoding.target_classes) or self.manifest.label.classes
        return None if classes is None else list(classes)

    @property
    def notices(self) -> list[str]:
        return list(self.manifest.notices)

    @property
    def shard_format(self) -> "ShardFormat":
        from .shards.formats import FORMATS  # loads numpy and Arrow

        return FORMATS[self.manifest.options.format](self.manifest.encoding.layout)

    def verify(self) -> None:
        """Refuse any shard that is missing or changed and, on S3, any object that is no shard."""
        expected = {file.path: file for file in self.manifest.files}
        others = [file.path for file in self.manifest.side_files]
        verify(self.storage, expected, ["train/", "validation/", *others])

    def id_tables(self) -> bytes | None:
        """Read the packed tables of count and target encodings, or None if there are none."""
        return self._read(self.manifest.id_tables)

    def sample(self, parent_profile: str | None = None) -> bytes | None:
        """Read the packed sample for a model's profile. Earlier releases stored none."""
        content = self._read(self.manifest.sample)
        if not (content and parent_profile):
            return content
        from ...runtime.profile.sample import Sample  # loads numpy

        return replace(Sample.unpack(content), parent_profile=parent_profile).pack()

    def _read(self, file: SideFile | None) -> bytes | None:
        if file is None:
            return None
        content = self.storage.read(file.path)
        if content is None or zlib.crc32(content) != file.crc32:
            remedy = "Run the `gbdtlaunch shard` command that made this Dataset again."
            raise Refused("the file is missing or damaged", self.storage.uri(file.path), remedy)
        return content

    @property
    def root(self) -> str | None:
        """What `--to` was, if the Dataset still lies where it was made."""
        root, found, rest = self.location.rpartition(f"/datasets/{self.id}")
        return root if found and not rest else None

    def uri(self, shard: Shard) -> str:
        return self.storage.uri(shard.path)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch shard --json` prints."""

        def listing(shards: list[Shard]) -> list[dict[str, Any]]:
            return [{"uri": self.uri(s), "rows": s.rows, "bytes": s.bytes} for s in shards]

        return {
            "dataset": self.location,
            "id": self.id,
            "rows": self.rows,
            "rows_in": sum(source.rows for source in self.manifest.sources),
            "steps": list(map(asdict, self.manifest.steps)),
            "task": self.task,
            "label": self.label,
            "features": self.features,
            "classes": self.classes,
            "train": listing(self.manifest.train),
            "validation": listing(self.manifest.validation),
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        def channel(shards: list[Shard]) -> str:
            if not shards:
                return "none"
            rows = text.count(sum(shard.rows for shard in shards), "row")
            size = text.size(sum(shard.bytes for shard in shards))
            return f"{rows} in {text.count(len(shards), 'shard')}, {size}"

        features = text.count(self.manifest.encoding.feature_count, "feature")
        if (upper := self.manifest.encoding.label_upper) is not None:
            features = f"its upper bound {upper!r}, and {features}"
        sparsity = self.manifest.sparsity
        stored = f", with {text.count(sparsity.cells, 'stored cell')}" if sparsity else ""
        names, classes = self.manifest.encoding.labels, self.manifest.label.classes
        labels = f"labels {text.listed(names)}," if names[1:] else f"label {names[0]!r}"
        return {
            "Dataset": self.location,
            "Task": self.task + (f", {len(classes)} classes" if classes else ""),
            "Columns": f"{labels} and {features}{stored}",
            "Train": channel(self.manifest.train),
            "Validation": channel(self.manifest.validation),
            **(self.manifest.hold_out.facts() if self.manifest.hold_out else {}),
        }

    def __repr__(self) -> str:
        return f"Dataset({self.location!r})"
