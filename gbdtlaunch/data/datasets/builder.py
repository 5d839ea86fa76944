"""Build one Dataset: fit its encodings, compute its id, and write its shards and manifest."""

import shutil
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...common.executor import Executor
from ...common.machine import cores
from ...common.text import count, listed
from ...config.spec import DataSpec
from ...store import Stage, Storage
from ...store.folder import Folder
from ..preprocess import ids
from ..preprocess.bounds import check_censoring, describe_censoring
from ..preprocess.labels import LabelTally
from ..sources.files import Channel
from . import counts
from .decoding import RowDecoder, SplitWithOffsets
from .fitting.encodings import fit_encodings
from .fitting.label_scale import TargetTallies
from .fitting.target import Target, describe_classes
from .holdout.rules import TRAIN
from .holdout.splitter import TrainValidationSplit
from .identity import dataset_id
from .lineage.sketching import size_for_model, sketch_sample
from .manifest import (
    REJECTED,
    IdTablesFile,
    Label,
    Manifest,
    Options,
    SampleFile,
    Shard,
    StoredFormatName,
)
from .preparing import Prepared
from .profile_sample import RowSampler, SampledRows, assemble_sample
from .shards.formats import FORMATS
from .shards.grouping import GroupPartitioner, regroup
from .shards.joining import Joiner, store_pieces
from .shards.partitioning import ClassPartitioner, Partitioner
from .shards.pieces import Piece, PieceEncoder
from .shards.sampling import sampled_facts
from .shards.thinning import Thinning
from .shards.writing import ShardWriter, held
from .staleness import listed_in


class DatasetBuilder:
    def __init__(
        self,
        prepared: Prepared,
        target: Target,
        spec: DataSpec,
        instances: Sequence[int],
        format: StoredFormatName,
        executor: Executor,
        listing_notices: list[str],
        division: TrainValidationSplit,
        command: dict[str, Any],
        required: Collection[str] = (),
    ) -> None:
        """`command` has the options that make this Dataset. `required` columns stay features."""
        self._prepared, self._spec, self._executor = prepared, spec, executor
        self._encodings = fit_encodings(prepared, target, division, spec, executor, required)
        # Where `for_refit` changed nothing, this is the Dataset that `shard` makes.
        is_for_refit = self._encodings.is_for_refit
        self._command = {k: v for k, v in command.items() if k != "for_refit" or is_for_refit}
        self._schema, tables = self._encodings.fitted.schema, self._encodings.fitted.id_tables
        if classes := [each.classes for each in target.several if each.classes]:
            self._schema = replace(self._schema, target_classes=classes)
        self._id_tables = ids.pack(tables) if tables else None
        self._target, self._division, self._strata = target, division, division.strata
        self.notices = listing_notices + prepared.notices + target.notices + division.notices
        self.notices += self._encodings.notices
        self._steps = prepared.steps + division.steps
        self._thinning = thinning = Thinning.of(spec, target, self._strata["train"])
        if thinning:
            self._schema = replace(self._schema, is_thinned=True)
            self._strata = self._strata | {"train": thinning.kept}
            self._steps.append(thinning.step)
            self.notices.append(thinning.notice(target))
        self._grouped, place = bool(prepared.group_rows), prepared.table.parts[0].file.name

        unit = "group" if self._grouped else "row"
        shards = counts.choose_shards(spec.shards, instances, self._units("train"), place, unit)
        self._options = Options(
            shards=shards,
            order=spec.order,
            seed=spec.seed,
            validation_fraction=spec.validation if isinstance(spec.validation, float) else None,
            format=format,
        )
        self._format = FORMATS[format](self._schema.layout)
        self._large: set[str] = set()
        self._scale = TargetTallies()
        self._sampler = RowSampler(
            self._schema, [int(each.sum()) for each in division.strata.values()]
        )
        self._sampled: list[SampledRows] = []

    def _units(self, channel: Channel) -> int:
        """Count what is to be partitioned: rows, or groups for ranking."""
        strata = self._strata[channel]
        return int(np.count_nonzero(strata) if self._grouped else strata.sum())

    def _partitioner(self, channel: Channel) -> Partitioner:
        options, kind = self._options, GroupPartitioner if self._grouped else ClassPartitioner
        shards = min(options.shards, self._units(channel))
        return kind(self._strata[channel], shards, options.order, options.seed)

    @property
    def is_cross_fitted(self) -> bool:
        """Whether its target encodings are fitted on its own training rows."""
        return self._encodings.ids.cross_fit is not None

    @property
    def columns(self) -> list[str]:
        return [each.name for each in self._schema.inputs]

    @cached_property
    def id(self) -> str:
        table = self._prepared, self._target, self._division
        return dataset_id(*table, self._encodings, self._id_tables, self._spec, self._options)

    def write(self, stage: Stage) -> Manifest:
        executor, folder = self._executor, stage.folder
        written = Folder(folder) if executor.is_local else stage.for_workers()
        prepared, shards = self._prepared, self._write_shards(stage)
        prepared.rejects.close()
        train, validation = shards[: self._options.shards], shards[self._options.shards :]
        if prepared.rejects.path and prepared.rejects.path.stat().st_size:
            shutil.copyfile(prepared.rejects.path, folder / REJECTED)

        if (upper := self._schema.label_upper) is not None:
            check_censoring(self._scale.censoring, upper)
        labels = list(map(self._label, range(len(self._target.each))))
        estimate = partial(sampled_facts, written, format=self._format, schema=self._schema)
        with executor.map_async(estimate, [train]) as estimates:
            notices = self._late_notices(
                written, labels, {"train": train, "validation": validation}
            )
            sample, training_rows = self._write_sample(stage), self._sketch()
            [sampled] = estimates()
        held_out = self._encodings.validation_rows
        return Manifest(
            id=self.id,
            task=self._target.task,
            label=Label.spanning(labels),
            targets=labels if len(labels) > 1 else [],
            encoding=self._schema,
            **sampled,
            options=self._options,
            command=self._command,
            sources=prepared.sources,
            listed=listed_in(self._spec),
            steps=self._steps,
            hold_out=self._division.hold_out,
            is_set_aside=bool(self._spec.set_aside),
            notices=self.notices + notices,
            late_notices=len(notices),
            train=train,
            validation=validation,
            id_tables=self._write_id_tables(stage),
            sample=sample,
            training_rows=training_rows,
            validation_rows=held_out.pack() if held_out and held_out.rows else None,
        )

    def _sketch(self) -> str | None:
        """Sketch the training rows, from the profile's sample unless a pass has done so."""
        if self._encodings.ids.cross_fit:
            return None
        rows = self._sampler.rows[TRAIN]
        if whole := self._encodings.training_rows:
            return replace(whole, timed=None, time_column=None).shrunk(size_for_model(rows)).pack()
        sample = self._format.parse(b"".join(s.data for s in self._sampled if s.side == TRAIN))
        return sketch_sample(sample, rows, self._schema, self._prepared.steps).pack()

    def _write_id_tables(self, stage: Stage) -> IdTablesFile | None:
        if self._id_tables is None:
            return None
        size = (stage.folder / IdTablesFile.path).write_bytes(self._id_tables)
        return IdTablesFile(bytes=size, crc32=zlib.crc32(self._id_tables))

    def _write_sample(self, stage: Stage) -> SampleFile:
        content = assemble_sample(
            self._sampler,
            self._sampled,
            self._format,
            self._encodings.fitted.id_tables or {},
            self._division.reader.key,
            has_classes=bool(self._target.classes),
            group_rows=self._strata["train"] if self._grouped else None,
        ).pack()
        size = (stage.folder / SampleFile.path).write_bytes(content)
        return SampleFile(bytes=size, crc32=zlib.crc32(content))

    def _write_shards(self, stage: Stage) -> list[Shard]:
        partitioners = {channel: self._partitioner(channel) for channel in self._strata}
        names = [
            f"{channel}/part-{number:05d}{self._format.suffix}"
            for channel, partitioner in partitioners.items()
            for number in range(partitioner.shards)
        ]
        row_decoder = RowDecoder(self._encodings.fitted, self._prepared.rejects.limit)
        task = PieceEncoder(
            replace(self._division.reader, row_decoder=row_decoder),
            list(partitioners.values()),
            self._format,
            self._encodings.ids.cross_fit,
            self._sampler,
            self._thinning,
        )
        write = self._append if self._executor.is_local else self._store_and_join
        return write(task, self._encodings.ids.portions, names, stage, "Writing shards")

    def _append(
        self,
        task: PieceEncoder,
        items: list[SplitWithOffsets],
        names: list[str],
        stage: Stage,
        description: str,
    ) -> list[Shard]:
        """Write the shards in this process, appending each piece as it arrives."""
        executor, rejects = self._executor, self._prepared.rejects
        # A shard for ranking is sorted once it is whole, so it cannot upload while it grows.
        writer = ShardWriter(
            stage.folder, names, task.format, None if self._grouped else stage.grew
        )

        def pieces_of(split: SplitWithOffsets) -> Iterator[Piece]:
            if len(items) == 1:  # such as one row group of Parquet: its batches share the cores
                return task(split, cores())
            return held(task(split), executor.scratch)

        for pieces in executor.map(pieces_of, items, description):
            for piece in pieces:
                rejects.add(piece.faults)
                self._large |= piece.large
                self._scale.merge(piece.scale)
                self._sampled += piece.sampled
                writer.add(piece)
        shards = writer.flush()
        if self._grouped:
            rejects.close()
            return [regroup(task.format, stage.folder / s.path, s) for s in shards]
        return shards

    def _store_and_join(
        self,
        task: PieceEncoder,
        items: list[SplitWithOffsets],
        names: list[str],
        stage: Stage,
        description: str,
    ) -> list[Shard]:
        executor, rejects = self._executor, self._prepared.rejects
        spills, rows = [], np.zeros(len(names), np.int64)
        store = partial(store_pieces, task, executor.shared, len(names))
        for _, stored in executor.map_runs(store, items, description):
            rejects.add(stored.faults)
            self._large |= stored.large
            self._scale.merge(stored.scale)
            self._sampled += stored.sampled
            spills += stored.spills
            rows += stored.rows
        rejects.close()
        finish = partial(regroup, task.format) if self._grouped else None
        join = Joiner(spills, task.format, executor.shared, stage.for_workers(), finish)
        shards = list(zip(range(len(names)), names, rows.tolist(), strict=True))
        return list(executor.map(join, shards, "Joining shards"))

    def _label(self, number: int) -> Label:
        target, whole = self._target.each[number], LabelTally()
        classes, validated = target.classes, list(self._strata.get("validation", []))
        for tally in self._prepared.label_counts[number].channels.values():
            whole.merge(tally)
        if validated and self._target.several:
            rows, positives = np.take(self._scale.validated, [0, 1 + number])
            validated = [rows - positives, positives]
        if self._schema.labels[number] in self._prepared.fitted.text_labels:
            whole = LabelTally(low=0, high=len(classes or []) - 1, has_zero=True)
        held_out = zip(classes or [], validated, strict=False)
        return Label(
            low=whole.low,
            high=whole.high,
            has_zero=whole.has_zero,
            integers=whole.integers,
            classes=classes,
            unvalidated_classes=[name for name, rows in held_out if not rows],
            positive_by_rarity=target.positive_by_rarity,
            scale=self._scale.scales[number].scale(),
        )

    def _late_notices(
        self, written: Storage, labels: list[Label], shards: dict[Channel, list[Shard]]
    ) -> list[str]:
        said = []
        if censoring := describe_censoring(self._scale.censoring):
            said.append(f"The training times are: {censoring}.")
        for channel, its_shards in shards.items():
            if missing := sum(shard.missing for shard in its_shards):
                cells = count(missing, "empty or NA cell")
                said.append(f"In the {channel} data: {cells} written as nan, a missing value.")
        if large := [each.name for each in self._schema.inputs if each.name in self._large]:
            cause = "XGBoost's 32-bit floats cannot tell apart all integers"
            said.append(f"{cause} as large as in {listed(large)}.")
        for name, label in zip(self._schema.labels, labels, strict=True):
            if lacking := describe_classes(label.unvalidated_classes):
                where = f" in {name!r}" if self._target.several else ""
                said.append(f"No validation row is of class {lacking}{where}.")
        # A row that is in both channels has another target encoding in each.
        if shards["validation"] and not self._encodings.ids.cross_fit:
            from .holdout.overlap import shared_rows  # loads polars

            if shared := shared_rows(
                written,
                shards["train"],
                shards["validation"],
                self._format,
                self._executor,
                self._schema.is_thinned,
            ):
                said.append(
                    f"{count(shared, 'validation row')} also in training, flattering its scores."
                )
        return said
