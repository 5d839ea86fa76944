"""Copy a Dataset without the calendar features of dates that are to be monotone."""

import hashlib
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ....runtime.profile.sample import Sample
from ....store import Stage
from ....store.folder import Folder
from ...preprocess.cells.vectors import SparseRows
from ...preprocess.encoder import Block
from ...readers import arrays
from ...readers.batch import Batch
from ..dataset import Dataset
from ..manifest import Manifest, SampleFile, Shard
from .conversion import Copy
from .pieces import Piece
from .sampling import sampled_facts
from .writing import ShardWriter


class CalendarRemoval(Copy):
    def __init__(self, dataset: Dataset, dates: Sequence[str]) -> None:
        super().__init__(dataset)
        self.id = hashlib.sha256(f"{dataset.id} without {dates!r}".encode()).hexdigest()[:16]
        schema = dataset.manifest.encoding
        inputs = [replace(c, calendar=False) if c.name in dates else c for c in schema.inputs]
        self._schema, self._dates = replace(schema, inputs=inputs), dates
        removed = [position for name in dates for position in schema.calendar_positions[name]]
        self._kept = np.delete(np.arange(schema.feature_count), removed)
        self._sample = dataset.sample()
        layout = replace(self._source.layout, features=len(self._kept))
        self._format = replace(self._source, layout=layout)

    def write(self, stage: Stage) -> Manifest:
        manifest = super().write(stage)
        types = (manifest.command.get("types") or {}) | dict.fromkeys(self._dates, "date")
        changes = sampled_facts(Folder(stage.folder), manifest.train, self._format, self._schema)
        changes |= {"encoding": self._schema, "command": manifest.command | {"types": types}}
        if self._sample:
            changes["sample"] = self._write_sample(Sample.unpack(self._sample), stage.folder)
        return manifest.model_copy(update=changes)

    def _write_sample(self, sample: Sample, folder: Path) -> SampleFile:
        """The model is profiled on the sample, so that loses the same features."""
        content = replace(
            sample,
            features=sample.features[:, self._kept],
            date_features=np.flatnonzero(np.isin(self._kept, sample.date_features)).tolist(),
        ).pack()
        size = (folder / SampleFile.path).write_bytes(content)
        return SampleFile(bytes=size, crc32=zlib.crc32(content))

    def _convert(self, shard: Shard, folder: Path) -> list[Shard]:
        writer = ShardWriter(folder, [shard.path], self._format, None)
        for rows in self._read(shard):
            features = rows.features[:, self._kept]
            if self._format.is_sparse:
                features = SparseRows(
                    features.indptr, features.indices, features.data, len(self._kept)
                )
            blocks: list[Block] = [rows.table[:, : rows.layout.leading], features]
            data = arrays.content(self._format.encode(blocks, Batch(np.zeros(len(rows), np.int64))))
            writer.add(Piece(data, [0, len(data)], [len(rows)], [], set()))
        return writer.flush()
