"""Score a labelled table with one model, on any executor, into a temporary file."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from ...common.errors import Refused, refuse
from ...common.executor import Executor, Shared
from ...config.spec import DataSpec
from ...data.preprocess.features import FeatureEncoder, FeatureReader, Features
from ...data.preprocess.schema import Column
from ...data.readers import arrays, arrow_types, carry
from ...data.readers.batch import Batch
from ...data.readers.table import Split
from ...data.sources.files import Content, File, stored
from ..evaluation.drift import TableSample
from ..predicting.parts import Tally, runs_of
from ..predicting.results import Results
from .overlap import HASHES, hashes_of
from .row_file import RowFile
from .rules import truth_fields
from .slices import CELL, Slicer

Classes = Mapping[str, Sequence[Any] | None]  # by label

_SCORES_OF_A_BATCH = 2**22


@dataclass(frozen=True)
class LabelledTable:
    """A table as one model reads it."""

    results: Results
    reader: FeatureReader
    slicers: Sequence[Slicer]
    time: Column | None  # if the model knows its training rows by a time that the table has
    sample: TableSample = field(default_factory=TableSample)  # for drift; `score` fills it

    @classmethod
    def open(
        cls,
        results: Results,
        files: list[File],
        spec: DataSpec,
        executor: Executor,
        by: Sequence[str | int],
        time: Column | None,
    ) -> "LabelledTable":
        derivation = results.predictor.about.encoding.derivation
        derived = [name for name in (derivation.names if derivation else []) if name in by]
        try:
            columns = [each for each in by if each not in derived] + ([time.name] if time else [])
            reader = replace(results, carry=columns).open(files, spec, executor)
        except Refused as error:
            if time:  # which the table may lack. Any other fault comes again.
                return cls.open(results, files, spec, executor, by, None)
            as_by = (
                type(p)(*(each.replace(carry.FLAG, "--by") for each in vars(p).values()))
                for p in error.problems
                if carry.FLAG in p.place + p.remedy
            )
            refuse(list(as_by))
            raise
        schema, is_ranking = (
            results.predictor.about.encoding,
            results.predictor.about.task == "ranking",
        )
        for role, name in (
            *(("label", name) for name in schema.labels),
            ("label's upper bound", schema.label_upper),
            ("group", schema.group if is_ranking else None),
        ):
            if name is not None and name not in _names(reader) and not spec.steps:
                raise _lacks(role, name, files[0].name)
        if derivation and derived:
            for name in derivation.stored_columns(derived):
                if not any(name in {*p.positions, *p.file.partition} for p in reader.table.parts):
                    raise _lacks("operands of --by", name, files[0].name)
            carried = [*reader.encoder.carried, *carry.find_carried(reader.table, derived, True)]
            reader.encoder = replace(reader.encoder, carried=carried)
        slicers: list[Slicer] = []
        for each in carry.find_carried(reader.table, by, may_lack=True):
            if arrow_types.stored_as(each.type) in ("vector", None):
                cause = "a slice requires a column of single values"
                raise Refused(cause, f"--by {each.name}", "Choose another column.")
            slicers.append(Slicer(each.name, len(slicers), reader.encoder.markers))
        return cls(results, reader, slicers, time)

    def has(self, column: str | None) -> bool:
        return column in _names(self.reader)

    def score(self, classes: Classes, executor: Executor) -> RowFile:
        """Return every row, in order. A label is its number in `classes`, and NaN if unknown."""
        predictor, by = self.results.predictor, [each.column for each in self.slicers]
        predictor.use_one_thread()  # the executor fills the cores
        task = _ScoreSplits(
            self.results, self.reader.encoder, classes, by, self.time, executor.shared
        )
        fields = [("group", "u8"), ("by", CELL, (len(by),))]
        rows = RowFile(executor.scratch, np.dtype([*task.row_type.descr, *fields]))
        outcomes: Any = executor.map(task, runs_of(self.reader.table.splits), "Predicting")
        with closing(outcomes):
            for tally, content in outcomes:
                self.reader.note(tally.faults, tally.unseen, tally.respelled)
                self.sample.merge(tally.sample)
                self._load(content, task.row_type, rows)
        self.reader.close()
        return rows

    def _load(self, content: Content, row_type: np.dtype[Any], rows: RowFile) -> None:
        with content.open() as file:
            for batch in pa.ipc.open_stream(file):
                packed, groups, *cells = batch.columns
                records = np.zeros(len(batch), rows.dtype)
                records[list(row_type.names or ())] = np.frombuffer(
                    packed.buffers()[1], row_type, len(batch)
                )
                if groups.null_count:  # so that each row is a group of its own
                    records["group"] = np.arange(len(batch)) + rows.rows
                else:
                    records["group"] = pl.Series(groups).hash().to_numpy()
                for position, slicer in enumerate(self.slicers):
                    records["by"][:, position] = slicer.read(cells[position])
                rows.append(records)


def _names(reader: FeatureReader) -> set[str]:
    """The table's columns, and any label, weight or group that the model derives from them."""
    return {*reader.table.names, *(each.name for each in reader.encoder.known)}


def _lacks(role: str, name: str, place: str) -> Refused:
    cause = f"evaluating requires the {role}, and the table has no column {name!r}"
    return Refused(cause, place, "Add the column, or use `gbdtlaunch predict`.")


@dataclass(frozen=True)
class _ScoreSplits:
    """The task that scores a run of splits. It stores them, as a split may be a large file."""

    results: Results
    encoder: FeatureEncoder
    classes: Classes
    by: Sequence[str]
    time: Column | None
    shared: Shared

    @property
    def row_type(self) -> np.dtype[Any]:
        scores = ("scores", "f4", (self.results.predictor.width,))
        truth = truth_fields(self.results.predictor.about.encoding.layout)
        return np.dtype([*truth, scores, ("hashes", HASHES)])

    def __call__(self, run: tuple[int, Sequence[Split]]) -> tuple[Tally, Content]:
        tally = Tally(self.results.new_scorer())
        return tally, stored(partial(self._write, run[1], tally), self.shared, "the scored rows")

    def _write(self, splits: Sequence[Split], tally: Tally, path: Path) -> None:
        types = [pa.binary(self.row_type.itemsize), *[pa.string()] * (1 + len(self.by))]
        schema = pa.schema(zip(["row", "group", *self.by], types, strict=True))
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_stream(file, schema) as writer:
            for batch in chain(*map(self.encoder.batches, splits)):
                features = self.encoder.encode(batch)
                tally.faults += features.faults
                tally.unseen += features.unseen
                tally.respelled += features.respelled
                if tally.has_too_many_faults:
                    return
                if len(batch) and not tally.faults:
                    tally.sample.add(features)
                    for columns in self._scored(batch, features):
                        writer.write_batch(pa.record_batch(columns, schema=schema))

    def _scored(self, batch: Batch, features: Features) -> Iterator[list[Any]]:
        predictor, truth = self.results.predictor, features.truth
        about = predictor.about
        if truth is None:
            raise _lacks("label", about.encoding.label, "steps")
        labels, groups = truth.coded(self.classes), pa.nulls(len(batch), pa.string())
        if about.task == "ranking":
            if truth.groups is None:
                raise _lacks("group", str(about.encoding.group), "steps")
            labels[np.equal(truth.groups, np.array(None))] = np.nan
            groups = arrays.strings([each or "" for each in truth.groups])
        own_codes = truth.coded(about.classes_by_label)
        hashes = hashes_of(about.encoding, own_codes, features, batch, self.time)
        texts = [groups, *(features.carried[name].cast(pa.string()) for name in self.by)]
        step = max(1, _SCORES_OF_A_BATCH // predictor.width)
        for rows in (slice(start, start + step) for start in range(0, len(batch), step)):
            offsets = None if features.offsets is None else features.offsets[rows]
            records = np.empty(len(labels[rows]), self.row_type)
            records["label"], records["hashes"] = labels[rows], hashes[rows]
            records["weight"] = 1 if truth.weights is None else truth.weights[rows]
            if truth.uppers is not None:
                records["upper"] = truth.uppers[rows]
            records["scores"] = predictor.scores(features.matrix[rows], offsets)
            buffers = [None, pa.py_buffer(records.tobytes())]
            packed = pa.Array.from_buffers(pa.binary(records.itemsize), len(records), buffers)
            yield [packed, *(each[rows] for each in texts)]
