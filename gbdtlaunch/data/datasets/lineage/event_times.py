"""Find and read the column that says when a row happened, if that column is not a feature.

In an event log, today's row can equal yesterday's in every feature and in its label. Only the time
then tells a new record from an old one.
"""

from collections.abc import Sequence
from functools import partial

from ....common.executor import Executor
from ...preprocess.cells.decoder import Decoder
from ...preprocess.fitting.fit import Fitted
from ...preprocess.ids import Keys
from ...preprocess.schema import Column, Format
from ...readers.batch import Batch
from ...readers.spellings import Markers
from ...readers.table import Split
from ..holdout.split_keys import MISSING, TimeKey


def find_time_column(fitted: Fitted, first: Split, executor: Executor) -> Column | None:
    """The --split-by column, or else the first unused column whose first rows are dates."""
    schema, roles = fitted.schema, fitted.roles
    used = {*schema.leading, *(each.name for each in schema.inputs)}
    if roles.split_by is not None:
        column = fitted.split_columns[0]
        return None if column.name in used else Column(column.name, column.kind)
    unused = [name for name in schema.columns if name not in used and name not in roles.unreadable]
    if not unused:
        return None
    [found] = executor.map(partial(_first_of_dates, unused), [first], "Reading the first rows")
    return found


def _first_of_dates(names: Sequence[str], split: Split) -> Column | None:
    if not (head := split.head(names)):
        return None
    columns = (Column(name, "date") for name in names)
    return next((each for each in columns if (time_keys(head, each) != MISSING).all()), None)


def time_keys(batch: Batch, column: Column) -> Keys:
    """Each row's time as a key. No option applies, so that any two tables are read alike."""
    return TimeKey(column)(Decoder(batch, Format(), Markers.of(None, None), 0))
