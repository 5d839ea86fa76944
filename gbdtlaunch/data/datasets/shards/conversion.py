"""A Dataset of binary shards -> one of the same rows as text, for a job that reads nothing else."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from ....common.console import progress
from ....common.errors import Refused
from ....common.machine import on_all_cores
from ....runtime.shards import sparse
from ....store import Stage
from ...readers import arrays
from ...readers.arrays import Array
from ...readers.batch import Batch
from ...sources.files import RemoteContent
from ..dataset import Dataset
from ..manifest import REJECTED, SUFFIXES, IdTablesFile, Manifest, Shard, StoredFormat
from .encoding import Piece
from .formats import CODECS
from .writing import ShardWriter

_BLOCK_BYTES = 8 * 2**20


class Conversion(ABC):
    format: StoredFormat

    def __init__(self, dataset: Dataset) -> None:
        self._storage, self._manifest = dataset.storage, dataset.manifest
        self.id = hashlib.sha256(f"{dataset.id} as {self.format}".encode()).hexdigest()[:16]

    def write(self, stage: Stage) -> Manifest:
        manifest, folder, shards = self._manifest, stage.folder, []
        with progress("Converting shards", len(manifest.shards)) as bar:
            for shard in on_all_cores(lambda each: self._convert(each, folder), manifest.shards):
                shards.append(shard)
                bar(len(shards))
        for name in filter(self._storage.exists, (REJECTED, IdTablesFile.path)):
            self._storage.download(name, folder / name)
        changes = {
            "id": self.id,
            "options": manifest.options.model_copy(update={"format": self.format}),
            "command": {k: v for k, v in manifest.command.items() if k != "shard_format"},
            "train": shards[: len(manifest.train)],
            "validation": shards[len(manifest.train) :],
        }
        return manifest.model_copy(update=changes)

    def _convert(self, shard: Shard, folder: Path) -> Shard:
        name = str(Path(shard.path).with_suffix(SUFFIXES[self.format]))
        writer = ShardWriter(folder, [name], CODECS["csv"], None)  # which counts any text's nans
        for lines in self._lines(shard):
            text = arrays.content(lines)
            writer.add(Piece(text, [0, len(text)], [len(lines)], [], set()))
        return writer.flush()[0]

    @abstractmethod
    def _lines(self, shard: Shard) -> Iterator[Array]:
        """A block at a time."""


class CsvConversion(Conversion):
    format = "csv"

    def _lines(self, shard: Shard) -> Iterator[Array]:
        width = self._manifest.encoding.width
        step = max(1, _BLOCK_BYTES // (4 * width)) * 4 * width
        for start in range(0, shard.bytes, step):
            block = self._storage.read_range(shard.path, start, min(step, shard.bytes - start))
            matrix = np.frombuffer(block, "<f4").reshape(-1, width)
            yield CODECS["csv"].encode([matrix], Batch(np.zeros(len(matrix), np.int64)))


class LibsvmConversion(Conversion):
    """Sparse shards as libsvm, for the built-in algorithm.

    Each of its hosts takes its width from the highest index in its own files, and the job fails if
    they differ. Writing the last feature where it is missing would make it a 0. So if some shard
    lacks that feature, every row ends in one more, a constant, on which no tree can split.
    """

    format = "libsvm"
    _is_padded = False

    def write(self, stage: Stage) -> Manifest:
        if self._manifest.encoding.offset is not None:
            cause = "the built-in algorithm reads libsvm, which has no place for an offset"
            raise Refused(cause, "--offset", "Add --mode script, which can add it.")
        self._is_padded = not all(on_all_cores(self._has_last_feature, self._manifest.train))
        manifest = super().write(stage)
        assert manifest.sparsity
        sparsity = manifest.sparsity.model_copy(update={"padded": self._is_padded})
        return manifest.model_copy(update={"sparsity": sparsity})

    def _has_last_feature(self, shard: Shard) -> bool:
        last = self._manifest.encoding.feature_count - 1
        return any(last in table.features.indices for table in self._tables(shard))

    def _tables(self, shard: Shard) -> Iterator[sparse.SparseTable]:
        schema = self._manifest.encoding
        parse = sparse.parser(shard.path, schema.width, len(schema.leading))
        with RemoteContent(self._storage, shard.path, shard.path, shard.bytes).open() as file:
            yield from map(parse, sparse.pair_blocks(file, _BLOCK_BYTES))

    def _lines(self, shard: Shard) -> Iterator[Array]:
        schema = self._manifest.encoding
        for table in self._tables(shard):
            matrix, parts = table.features, [_text(table.leading[:, 0])]
            if schema.weight is not None:
                parts += [_literal(":"), _text(table.leading[:, 1])]
            if schema.group is not None:
                parts += [_literal(" qid:"), _text(table.leading[:, -1].astype(np.int32))]
            cells = arrays.join(
                [_literal(" "), _text(matrix.indices), _literal(":"), _text(matrix.data)]
            )
            row_starts = arrays.offsets(cells)[matrix.indptr]
            parts.append(arrays.between(arrays.content(cells), row_starts))
            end = f" {schema.feature_count}:0\n" if self._is_padded else "\n"
            yield arrays.join([*parts, _literal(end)])


def _text(numbers: Array) -> Array:
    return arrays.from_numpy(numbers).cast(pa.string())


def _literal(text: str) -> Array:
    return arrays.strings([text])[0]
