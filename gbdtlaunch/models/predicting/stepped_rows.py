"""Pass rows that were given as dicts through a model's Python steps."""

from collections.abc import Sequence
from dataclasses import replace

from ...common.errors import Problem, refuse
from ...data.preprocess.cells.decoder import FOR_ROWS, Decoder
from ...data.preprocess.schema import Schema
from ...data.preprocess.steps.predicting import Stepper
from ...data.preprocess.steps.stages import PythonStep
from ...data.readers.batch import MAX_FAULTS
from .row_formats import respelled
from .rows import Row, batches


def stepped_rows(rows: Sequence[Row], schema: Schema, steps: Sequence[PythonStep]) -> list[Row]:
    stepper, stepped = Stepper(schema, steps), dict[int, Row]()
    columns = stepper.raw_columns({name for row in rows for name in row})
    raw_schema = replace(schema, inputs=columns, offset=None)
    changed = {column.name: column for column in respelled(raw_schema, rows)}
    columns = [changed.get(column.name, column) for column in columns]
    for batch, format in batches(rows, columns):
        decoder = Decoder(batch, format, schema.markers, MAX_FAULTS, FOR_ROWS)
        frame = stepper.apply(decoder, columns)
        faults = decoder.faults
        refuse(
            [Problem(f.cause, f"row {f.key + 1}, column {f.column!r}", f.remedy) for f in faults]
        )
        stepped.update(zip(batch.keys.tolist(), stepper.as_dicts(frame), strict=True))
    return [stepped[number] for number in range(len(rows))]
