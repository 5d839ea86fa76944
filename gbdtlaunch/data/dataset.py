"""A Dataset: immutable shards and their manifest."""

import os
import zlib
from pathlib import Path
from typing import Any

from .. import text
from ..console import progress
from ..errors import Problem, Refused, refuse
from ..machine import on_all_cores
from .manifest import MANIFEST, Manifest, Shard

_REMAKE = "Run the `gbdtlaunch shard` command that made this Dataset again; it mends the shards."
_MAX_LISTED = 20
_READ_BYTES = 2**20


def is_dataset(location: str) -> bool:
    path = Path(location).expanduser()
    return (path / MANIFEST).is_file() or (path.name == MANIFEST and path.is_file())


class Dataset(text.ShownAsFacts):
    """Checked, balanced shards. `shard()` makes one; `Dataset(location)` opens one."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        if not is_dataset(os.fspath(location)):
            cause = f"there is no Dataset here: {MANIFEST} is missing"
            raise Refused(cause, os.fspath(location), "Make one with `gbdtlaunch shard`.")
        path = Path(location).expanduser().absolute()
        self._folder = path.parent if path.is_file() else path
        self._manifest = Manifest.load(self._folder / MANIFEST)

    @property
    def id(self) -> str:
        return self._manifest.id

    @property
    def location(self) -> str:
        return str(self._folder)

    @property
    def rows(self) -> int:
        """Training rows."""
        return sum(shard.rows for shard in self._manifest.train)

    @property
    def task(self) -> str:
        return self._manifest.task

    @property
    def label(self) -> str:
        return self._manifest.label.name

    @property
    def features(self) -> list[str]:
        """Feature names, in shard order."""
        return list(self._manifest.features)

    @property
    def classes(self) -> list[Any] | None:
        """The original labels in code order, or None for regression."""
        classes = self._manifest.label.classes
        return None if classes is None else list(classes)

    @property
    def notices(self) -> list[str]:
        return list(self._manifest.notices)

    def verify(self) -> None:
        """Read every shard, and refuse any that is missing or not as it was written."""
        shards = self._manifest.train + self._manifest.validation
        problems = []
        with progress("Verifying shards", len(shards)) as bar:
            for done, problem in enumerate(on_all_cores(self._damage, shards), 1):
                bar(done)
                problems += [problem] if problem else []
        refuse(problems[:_MAX_LISTED], f"{len(problems)} damaged or missing shards")

    def _damage(self, shard: Shard) -> Problem | None:
        path = self._folder / shard.path
        if not path.is_file():
            return Problem("the shard is missing", str(path), _REMAKE)
        if (size := path.stat().st_size) != shard.bytes:
            return Problem(f"the shard has {size:,} bytes, not {shard.bytes:,}", str(path), _REMAKE)
        crc32 = 0
        with path.open("rb") as file:
            while block := file.read(_READ_BYTES):
                crc32 = zlib.crc32(block, crc32)
        if crc32 != shard.crc32:
            return Problem("the shard does not match its checksum", str(path), _REMAKE)
        return None

    def _uri(self, shard: Shard) -> str:
        return str(self._folder / shard.path)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch shard --json` prints."""

        def listing(shards: list[Shard]) -> list[dict[str, Any]]:
            return [{"uri": self._uri(s), "rows": s.rows, "bytes": s.bytes} for s in shards]

        return {
            "dataset": self.location,
            "id": self.id,
            "rows": self.rows,
            "task": self.task,
            "label": self.label,
            "features": self.features,
            "classes": self.classes,
            "train": listing(self._manifest.train),
            "validation": listing(self._manifest.validation),
            "notices": self.notices,
        }

    def _facts(self) -> dict[str, str]:
        def channel(shards: list[Shard]) -> str:
            if not shards:
                return "none"
            rows = text.count(sum(shard.rows for shard in shards), "row")
            size = text.size(sum(shard.bytes for shard in shards))
            return f"{rows} in {text.count(len(shards), 'shard')}, {size}"

        return {
            "Dataset": self.location,
            "Task": self.task + (f", {len(self.classes)} classes" if self.classes else ""),
            "Columns": f"label {self.label!r} and {text.count(len(self.features), 'feature')}",
            "Train": channel(self._manifest.train),
            "Validation": channel(self._manifest.validation),
        }

    def __repr__(self) -> str:
        return f"Dataset({self.location!r})"
