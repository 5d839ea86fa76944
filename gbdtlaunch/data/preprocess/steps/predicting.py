"""Pass the rows of a new table through a model's Python steps, and then through its encoder."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ....common.errors import Refused
from ....common.executor import Executor
from ....config.spec import DataSpec
from ...readers.base import Request
from ...readers.batch import MAX_FAULTS, Batch
from ...readers.formats.typed import Columns, as_batch
from ...readers.table import Split
from ...sources.files import File
from ..cells.decoder import Decoder
from ..encoder import Encoder
from ..features import FeatureEncoder, FeatureReader, Features, GroundTruth
from ..ids import IdTables
from ..schema import Column, Schema
from .stages import PythonStep, apply_step, name_of
from .typed_frames import as_arrow, typed_as, with_zones


@dataclass(frozen=True)
class Stepper:
    """Applies the user's steps to columns of the same types as in training."""

    schema: Schema  # the model's
    steps: Sequence[PythonStep]

    def raw_columns(self, present: Container[str]) -> list[Column]:
        """The source's columns that the model needs, and the others of them that are present."""
        assert self.schema.steps
        needed = {column.name for column in self.schema.required}
        return [c for c in self.schema.steps.inputs if c.name in needed or c.name in present]

    def apply(self, decoder: Decoder, columns: Sequence[Column]) -> pl.DataFrame:
        assert self.schema.steps
        types = self.schema.steps.types
        frame = pl.DataFrame({c.name: typed_as(decoder, c, types[c.name]) for c in columns})
        for step in self.steps:
            try:
                frame, effect = apply_step(step, frame)
            except pl.exceptions.ColumnNotFoundError as error:
                cause = f"the step needs a column that is absent ({str(error).splitlines()[0]})"
                remedy = "Add the column, or leave the step out if it changes only the label."
                raise Refused(cause, name_of(step), remedy) from error
            if not effect.keeps_rows:
                cause = "the step drops, adds or reorders rows, and each row must get a prediction"
                raise Refused(cause, name_of(step), "Pass only the steps that compute columns.")
        return with_zones(frame, columns)

    def as_dicts(self, frame: pl.DataFrame) -> list[dict[str, Any]]:
        """The rows that `apply` gave, for a model that reads them as it reads any dict.

        Their times are on the features' clock already. If the model takes a time without a zone
        to be in another zone, they are given the features' zone, so as not to be moved twice.
        """
        rows = frame.to_dicts()
        for column in self.schema.inputs:
            if column.source_timezone and frame.schema.get(column.name) == pl.Datetime:
                for row in rows:
                    if (time := row[column.name]) and not time.tzinfo:
                        row[column.name] = time.replace(tzinfo=ZoneInfo(column.timezone or "UTC"))
        return rows


@dataclass(frozen=True)
class _SteppedEncoder(FeatureEncoder):
    raw: FeatureEncoder  # which reads the source's columns
    stepper: Stepper
    label_is_text: bool

    def batches(self, split: Split) -> Iterator[Batch]:
        return self.raw.batches(split)

    def encode(self, batch: Batch) -> Features:
        schema = self.encoder.schema
        format = self.raw.formats[batch.file]
        decoder = Decoder(batch, format, self.markers, MAX_FAULTS + 1, upper=schema.label_upper)
        stepped = self._as_batch(self.stepper.apply(decoder, self.raw.encoder.schema.inputs), batch)
        known = GroundTruth.columns(schema, self.label_is_text, stepped.columns)
        features = FeatureEncoder(self.encoder, self.formats, self.markers, known, ()).encode(
            stepped
        )
        carried = {each.name: each.read(batch) for each in self.carried}
        return replace(features, carried=carried, faults=decoder.faults or features.faults)

    def _as_batch(self, frame: pl.DataFrame, raw: Batch) -> Batch:
        schema = self.encoder.schema
        table = as_arrow(frame, {each.name for each in schema.inputs if each.kind == "text"})
        leaves = {leaf.name: leaf for leaf in Columns.of(table.schema).leaves}
        for column in schema.required:
            if column.name not in leaves:
                cause = f"the steps gave no column {column.name!r}, which the model needs"
                raise Refused(cause, "steps", "Pass the steps that the model was trained with.")
        [rows] = table.combine_chunks().to_batches()
        return as_batch(rows, raw.keys, leaves, Request({}))


class SteppedReader(FeatureReader):
    """Reads a raw table as training did, and passes it through the steps in `spec`."""

    def __init__(
        self,
        files: Sequence[File],
        spec: DataSpec,
        schema: Schema,
        label_is_text: bool,
        executor: Executor,
        id_tables: IdTables | None = None,
        carry: Sequence[str | int] = (),
    ) -> None:
        assert schema.steps
        stepper, source = Stepper(schema, spec.steps or ()), schema.steps.inputs
        needed, names = stepper.raw_columns(present=()), [column.name for column in source]
        raw_schema = replace(schema, columns=names, inputs=needed, offset=None, weight=None)
        optional = [column for column in source if column not in needed]
        super().__init__(files, spec, raw_schema, label_is_text, executor, None, carry, optional)
        stepped = replace(schema, inputs=[column.after_steps for column in schema.inputs])
        raw, formats = self.encoder, [stepped.format] * len(files)
        encoder = Encoder(schema, id_tables)
        self.encoder = _SteppedEncoder(
            encoder, formats, raw.markers, (), raw.carried, raw, stepper, label_is_text
        )
