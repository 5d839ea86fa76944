"""Copy a Dataset into a text format, for a job that reads nothing else."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

from ....common.console import progress
from ....common.errors import Refused
from ....common.machine import on_all_cores
from ....runtime.shards.rows import Rows
from ....store import Stage
from ...readers import arrays
from ...sources.files import RemoteContent
from ..dataset import Dataset
from ..manifest import REJECTED, SIDE_FILES, Manifest, Shard
from .formats import Csv, Libsvm, TextFormat
from .pieces import Piece
from .writing import ShardWriter

_BLOCK_BYTES = 8 * 2**20


class Copy(ABC):
    """Builds a Dataset from the rows of another, shard by shard."""

    id: str

    def __init__(self, dataset: Dataset) -> None:
        self._storage, self._manifest = dataset.storage, dataset.manifest
        self._source = dataset.shard_format

    def write(self, stage: Stage) -> Manifest:
        manifest, folder, shards = self._manifest, stage.folder, []
        with progress("Converting shards", len(manifest.shards)) as bar:
            copies = on_all_cores(lambda each: self._convert(each, folder), manifest.shards)
            for done, its_shards in enumerate(copies, 1):
                shards += its_shards
                bar(done)
        for name in filter(self._storage.exists, (REJECTED, *SIDE_FILES)):
            self._storage.download(name, folder / name)
        changes = {
            "id": self.id,
            "train": [each for each in shards if each.path.startswith("train/")],
            "validation": [each for each in shards if each.path.startswith("validation/")],
        }
        return manifest.model_copy(update=changes)

    @abstractmethod
    def _convert(self, shard: Shard, folder: Path) -> list[Shard]:
        """Write what becomes of one shard into the folder."""

    def _blocks(self, shard: Shard) -> Iterator[bytes]:
        with RemoteContent(self._storage, shard.path, shard.path, shard.bytes).open() as file:
            yield from self._source.blocks(file, _BLOCK_BYTES)

    def _read(self, shard: Shard) -> Iterator[Rows]:
        return map(self._source.parse, self._blocks(shard))


class Conversion(Copy):
    """A copy in a text format."""

    title: str  # the new format, as messages spell it
    format: type[TextFormat]

    def __init__(self, dataset: Dataset) -> None:
        super().__init__(dataset)
        self.id = hashlib.sha256(f"{dataset.id} as {self.format.name}".encode()).hexdigest()[:16]

    def write(self, stage: Stage) -> Manifest:
        manifest = super().write(stage)
        changes = {
            "options": manifest.options.model_copy(update={"format": self.format.name}),
            "command": {k: v for k, v in manifest.command.items() if k != "shard_format"},
        }
        return manifest.model_copy(update=changes)

    def _convert(self, shard: Shard, folder: Path) -> list[Shard]:
        target = self._target()
        writer = ShardWriter(
            folder, [str(Path(shard.path).with_suffix(target.suffix))], target, None
        )
        for rows in self._read(shard):
            text = arrays.content(target.print_rows(rows))
            writer.add(Piece(text, [0, len(text)], [len(rows)], [], set()))
        return writer.flush()

    def _target(self) -> TextFormat:
        return self.format(self._source.layout)


class CsvConversion(Conversion):
    title, format = "CSV", Csv


class LibsvmConversion(Conversion):
    """Converts sparse shards to libsvm, for the built-in algorithm.

    Each of its hosts takes its width from the highest index in its own files, and the job fails if
    they differ. Writing the last feature where it is missing would make it a 0. So if some shard
    lacks that feature, every row ends in one more, a constant, on which no tree can split.
    """

    title, format = "libsvm", Libsvm
    _is_padded = False

    def write(self, stage: Stage) -> Manifest:
        if self._source.layout.has_offset:
            cause = "the built-in algorithm reads libsvm, which has no place for an offset"
            raise Refused(cause, "--offset", "Add --mode script, which can add it.")
        if self._source.layout.targets > 1:
            cause = "the built-in algorithm reads libsvm, which has room for one label"
            raise Refused(cause, "--label", "Add --mode script, which reads several.")
        if self._source.layout.has_upper:
            cause = "the built-in algorithm reads libsvm, which has no place for an upper bound"
            raise Refused(cause, "--label-upper", "Add --mode script, which reads it.")
        self._is_padded = not all(on_all_cores(self._has_last_feature, self._manifest.train))
        manifest = super().write(stage)
        assert manifest.sparsity
        sparsity = manifest.sparsity.model_copy(update={"padded": self._is_padded})
        return manifest.model_copy(update={"sparsity": sparsity})

    def _target(self) -> Libsvm:
        return Libsvm(self._source.layout, self._is_padded)

    def _has_last_feature(self, shard: Shard) -> bool:
        last = self._source.layout.features - 1
        return any(last in rows.features.indices for rows in self._read(shard))


def conversion_of(dataset: Dataset) -> Conversion:
    return (LibsvmConversion if dataset.shard_format.is_sparse else CsvConversion)(dataset)
