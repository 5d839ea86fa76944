"""Add derived columns to a batch. Sharding, tables to score, dicts and requests all use this."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...readers import arrays, arrow_types
from ...readers.arrays import Array
from ...readers.batch import Batch
from ...readers.spellings import Markers
from ..cells.decoder import FOR_TABLES, Decoder, Remedies
from ..schema import Derivation, Derived, Format
from .evaluator import evaluate
from .sources import Operand, read_source
from .values import DAY, Unsupported, Value, converted

_FAILED = "a CAST fails or an integer overflows in {sql}"
_TRY_CAST = "Correct the row. TRY_CAST gives a missing value instead, and DOUBLE has more range."


@dataclass(frozen=True)
class Deriver:
    """A table's `Computation`."""

    derivation: Derivation
    formats: Mapping[int, Format]  # by the number of the file
    markers: Markers
    remedies: Remedies = FOR_TABLES

    @property
    def names(self) -> Collection[str]:
        return self.derivation.names

    @property
    def operands(self) -> Collection[str]:
        return {name for each in self.derivation.columns for name in each.reads}

    def stored_columns(self, names: Iterable[str]) -> list[str]:
        return self.derivation.stored_columns(names)

    def layout(self, file: int) -> Hashable:
        return self.formats[file]

    def narrowed(self, files: Iterable[int]) -> "Deriver":
        return replace(self, formats={file: self.formats[file] for file in files})

    def add_to(self, batch: Batch, names: Iterable[str], fault_limit: int | None) -> None:
        """Compute those of the columns that are derived, from the columns that they need alone."""
        wanted = [name for name in names if name in self.names]
        if not wanted:
            return
        format = self.formats[batch.file] if len(batch) else Format()
        decoder = Decoder(
            replace(batch, faults=[]), format, self.markers, fault_limit, self.remedies
        )
        operands = {
            name: read_source(decoder, self.derivation.sources[name])
            for name in self.stored_columns(wanted)
        }
        for derived in self.derivation.needed_for(wanted):
            operands[derived.name] = operand = _computed(derived, operands, len(batch)).finite()
            cause = _FAILED.format(sql=derived.sql)
            decoder.fault(operand.value.failed & decoder.good, derived.name, cause, _TRY_CAST)
        for name in wanted:
            batch.replace_column(name, _as_array(operands[name], decoder.good))
        batch.unusable, batch.unusable_faults = ~decoder.good, decoder.faults


def _computed(derived: Derived, operands: Mapping[str, Operand], rows: int) -> Operand:
    """Evaluate a column. An integer's fraction makes it a float in that row, and in no other."""
    columns = {name: operands[name].value for name in derived.reads}
    whole = _spread(evaluate(derived.program, columns), rows)
    mixed = {name: each for name in columns if (each := operands[name].fractions) is not None}
    if not mixed:
        return Operand(whole)
    has_fraction = np.column_stack([each.valid for each in mixed.values()])
    operand = Operand(whole)
    for pattern in np.unique(has_fraction[has_fraction.any(axis=1)], axis=0):
        its_rows = (has_fraction == pattern).all(axis=1)
        floats = {name: mixed[name] for name, has in zip(mixed, pattern, strict=True) if has}
        try:
            operand = operand.with_rows(
                its_rows, _spread(evaluate(derived.program, columns | floats), rows)
            )
        except Unsupported:  # as LEFT(text, 1.5) is
            operand = operand.with_rows(its_rows, replace(whole, failed=its_rows))
    return operand


def _spread(value: Value, rows: int) -> Value:
    data, valid, failed = (
        np.broadcast_to(a, rows) for a in (value.data, value.valid, value.failed)
    )
    return replace(value, data=data, valid=valid, failed=failed, is_constant=False)


def _as_array(operand: Operand, good: arrays.Mask) -> Array:
    value = operand.merged()
    value = converted(value, "double") if value.type == "decimal" else value
    data, valid = value.data, value.valid & good
    if value.type == "text":
        return arrays.only(arrays.strings(data.tolist()), valid)
    if value.type == "date":
        return arrays.from_numpy((data // DAY).astype(np.int32), valid).view(pa.date32())
    if value.type == "timestamp":
        return arrays.from_numpy(data, valid).view(pa.timestamp("us"))
    if value.type == "interval":
        return arrow_types.simplified(arrays.from_numpy(data, valid).view(pa.duration("us")))
    return arrays.from_numpy(data, valid)
