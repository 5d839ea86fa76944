"""The steps that rows pass through: where, sample, the user's own, and dedup."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from ....common.errors import Refused
from ....common.text import listed
from ....config.spec import DataSpec
from ....runtime.util.hashing import Stream, hash64
from ...readers.arrays import Integers
from .effects import Effect, batch_dependent_columns, effect_of, has_batch_dependent_rows
from .residues import Residue

PythonStep = Callable[[pl.DataFrame], Any]

_DAY = re.compile(r"(?i)(?<!date )'\d{4}-\d\d-\d\d'")
_TIME = re.compile(r"(?i)(?<!timestamp )'\d{4}-\d\d-\d\d[ T][\d:.]+'")
_ZONED = re.compile(r"'(\d{4}-\d\d-\d\d[ T][\d:.]+) ?(?:Z|UTC|([+-][\d:]+))'")
_QUOTED_OR_USER = re.compile(r"""(?i)('[^']*'|"[^"]*")|\buser\b""")


@dataclass(frozen=True)
class Rows:
    frame: pl.DataFrame
    keys: Integers
    numbers: Integers  # each row's number in its channel, before any step
    residues: Mapping[str, Residue] = field(default_factory=dict)  # by column, for --dedup
    rewritten: frozenset[str] = frozenset()  # columns that Python steps changed or dropped

    def kept(self, mask: Any) -> "Rows":
        residues = {name: residue[mask] for name, residue in self.residues.items()}
        frame = self.frame.filter(mask)
        return Rows(frame, self.keys[mask], self.numbers[mask], residues, self.rewritten)


@dataclass(frozen=True)
class Stage:
    name: str
    apply: Callable[[Rows], Rows]


def stages_of(spec: DataSpec, is_training: bool) -> Sequence[Stage]:
    stages = []
    if spec.where:
        stages.append(Stage(f"where {spec.where}", partial(_where, spec.where, spec.timezone)))
    if spec.sample and is_training:
        stages.append(Stage(f"sample {spec.sample}", partial(_sample, spec.sample, spec.seed)))
    for step in spec.steps or []:
        stages.append(Stage(name_of(step), partial(_custom, step)))
    return stages


def name_of(step: PythonStep) -> str:
    return getattr(step, "__name__", type(step).__name__)


def apply_step(step: PythonStep, frame: pl.DataFrame) -> tuple[pl.DataFrame, Effect]:
    result = step(frame.clone())  # so that a change in place shows too
    if not isinstance(result, pl.DataFrame):
        cause = f"the step returned a {type(result).__name__}"
        raise Refused(cause, name_of(step), "Return a polars DataFrame from it.")
    effect = effect_of(frame, result)
    if effect.keeps_rows and (columns := batch_dependent_columns(step, frame, result)):
        remedy = "Compute means, ranks and lags on the whole table first, or use fixed values."
        raise _across_rows(step, listed(columns), remedy)
    if not effect.keeps_rows and has_batch_dependent_rows(step, frame):
        remedy = "Compute means, quantiles and groups on the whole table first, or use --dedup."
        raise _across_rows(step, "the rows that it gave", remedy)
    return result, effect


def _across_rows(step: PythonStep, what: str, remedy: str) -> Refused:
    cause = (
        "a step sees one batch at a time, so it must compute each row by itself, and "
        f"{what} changed with the other rows"
    )
    return Refused(cause, name_of(step), remedy)


def meets(sql: str, frame: pl.DataFrame, flag: str = "--where", timezone: str | None = None) -> Any:
    """Which rows meet a condition. It may not look at other rows, as `frame` is only one batch."""
    with _sql_errors_as_refused(sql, flag):
        try:
            condition = _parsed(sql)
            mask = _evaluated(condition, frame)
        except pl.exceptions.PolarsError:  # polars compares no date with a bare '2024-01-31'
            dated = _DAY.sub(r"DATE \g<0>", _ZONED.sub(partial(_on_clock, timezone or "UTC"), sql))
            condition = _parsed(_TIME.sub(r"TIMESTAMP \g<0>", dated))
            mask = _evaluated(condition, frame)
    if mask.dtype != pl.Boolean:
        raise Refused("this is not a condition", f"{flag} {sql}", "Write one such as age > 30.")
    if not condition.meta.is_row_separable(schema=frame.schema):
        remedy = "Compare with fixed values. Give date() a format, as in date(day, '%Y-%m-%d')."
        raise Refused("a row's answer would depend on other rows", f"{flag} {sql}", remedy)
    return mask.fill_null(False).to_numpy()


def columns_in(sql: str, flag: str) -> list[str]:
    """The columns that a condition reads."""
    with _sql_errors_as_refused(sql, flag):
        names = _parsed(sql).meta.root_names()
    if not names:
        raise Refused("it names no column", f"{flag} {sql}", "Write a condition such as age > 30.")
    return list(dict.fromkeys(names))


def _parsed(sql: str) -> pl.Expr:
    """Parse a condition. A bare `user` is quoted first, or SQL would take it for a function."""
    return pl.sql_expr(_QUOTED_OR_USER.sub(lambda found: found[1] or f'"{found[0]}"', sql))


def _on_clock(zone: str, literal: re.Match[str]) -> str:
    """Convert a zoned literal to local time in `zone`, which is how the columns hold times."""
    try:
        moment = datetime.fromisoformat(literal[1] + (literal[2] or "Z")).astimezone(ZoneInfo(zone))
    except (ValueError, OverflowError):  # polars will refuse it
        return literal[0]
    return f"'{moment.replace(tzinfo=None)}'"


@contextmanager
def _sql_errors_as_refused(sql: str, flag: str) -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        remedy = "Write a condition in SQL, with \"quotes\" around odd names and 'these' for text."
        raise Refused(str(error).partition("\n")[0], f"{flag} {sql}", remedy) from None


def _evaluated(condition: pl.Expr, frame: pl.DataFrame) -> pl.Series:
    return frame.with_columns(condition.alias("\0"))["\0"]


def _where(sql: str, timezone: str | None, rows: Rows) -> Rows:
    return rows.kept(meets(sql, rows.frame, timezone=timezone))


def _sample(share: float, seed: int, rows: Rows) -> Rows:
    return rows.kept(hash64(seed, Stream.SAMPLE, rows.numbers) < share * 2.0**64)


def _custom(step: PythonStep, rows: Rows) -> Rows:
    result, effect = apply_step(step, rows.frame)
    gone = effect.rewritten | ({*rows.frame.columns} - {*result.columns})
    residues = {name: residue for name, residue in rows.residues.items() if name not in gone}
    if residues and not effect.keeps_rows:
        cause = f"{listed([*residues])} cannot be compared exactly after a step that moves rows"
        raise Refused(cause, "--dedup", "Filter with --where, or leave that out with --drop.")
    rows = replace(rows, frame=result, residues=residues, rewritten=rows.rewritten | gone)
    if len(result) == len(rows.keys):
        return rows
    # the rows' origins are unknown, so errors name the batch's first row
    first = np.zeros(len(result), np.int64)
    return replace(rows, keys=rows.keys[first], numbers=rows.numbers[first])
