"""Turn the columns that choose the validation rows into one ordered 64-bit key for each row."""

from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ....common.errors import Refused
from ....config.spec import DataSpec
from ....config.values import seconds_in
from ....runtime.util.hashing import Stream, hash64
from ...preprocess import ids
from ...preprocess.cells.decoder import Decoder
from ...preprocess.fitting.fit import Fitted
from ...preprocess.fitting.profile import Profile
from ...preprocess.schema import Column
from ...readers import arrays, arrow_types
from ...readers.spellings import Markers
from .rules import Keys

MISSING = np.uint64(0)  # the key of a row that has no value
_SIGN = np.uint64(1 << 63)
_DAY = 86_400 * 10**6  # in microseconds


class SplitKey(Protocol):
    def __call__(self, decoder: Decoder) -> Keys: ...


@dataclass(frozen=True)
class TimeKey:
    """The key of --split-by, which sorts as the column's dates or numbers do."""

    column: Column

    def __call__(self, decoder: Decoder) -> Keys:
        if self.column.kind == "date":
            moments = decoder.moment(self.column.name, in_utc=True)  # a local hour can repeat
            days, seconds = arrow_types.days_and_seconds(moments)
            values = arrays.floats(days) * _DAY + np.rint(arrays.floats(seconds) * 1e6)
        else:
            values = arrays.floats(decoder.number(self.column.name)) + 0.0  # -0.0 becomes 0.0
        return _keys_of(values)

    def check_gap(self, gap: str | float) -> None:
        name, is_date = self.column.name, self.column.kind == "date"
        if is_date and not isinstance(gap, str):
            cause = f"{name!r} holds dates, so the gap needs a unit"
            raise Refused(cause, "--gap", f"Give a duration, such as {gap:g}d or {gap:g}h.")
        if not is_date and isinstance(gap, str):
            cause = f"{name!r} holds numbers, so the gap cannot be a duration"
            raise Refused(cause, "--gap", "Give a number, in the column's own unit.")

    def before(self, key: np.uint64, gap: str | float) -> np.uint64:
        """The key that lies `gap` below this one."""
        distance = round(seconds_in(gap) * 1e6) if isinstance(gap, str) else gap
        # In binary, 0.4 - 0.1 is above 0.3, and a row at 0.3 would escape the gap.
        value = Decimal(repr(_value_of(key))) - Decimal(repr(distance))
        return np.uint64(_keys_of(np.array([float(value)]))[0])

    def values(self, keys: Keys) -> NDArray[np.float64]:
        """The numbers, or the days since 1970, that have these keys. A missing one is NaN."""
        values = np.where(keys & _SIGN, keys ^ _SIGN, ~keys).view(np.float64)
        return values / _DAY if self.column.kind == "date" else values

    def spelled(self, key: np.uint64) -> str:
        """The value that has this key."""
        value = _value_of(key)
        if self.column.kind != "date":
            return np.format_float_positional(value, trim="-")
        moment = str(np.datetime64(int(value), "us")).removesuffix(".000000")
        if not self.column.has_time:
            return moment.partition("T")[0]
        return moment.replace("T", " ") + (" UTC" if self.column.timezone else "")


def _keys_of(values: NDArray[np.floating]) -> Keys:
    bits = values.view(np.uint64)
    return np.where(np.isnan(values), MISSING, np.where(values < 0, ~bits, bits | _SIGN))


def _value_of(key: np.uint64) -> float:
    return float((key ^ _SIGN if key & _SIGN else ~key).view(np.float64))


@dataclass(frozen=True)
class EntityKey:
    """The key of --split-group: a seeded hash. A collision only puts two entities on one side."""

    name: str
    seed: int

    def __call__(self, decoder: Decoder) -> Keys:
        hashes = decoder.id_keys(self.name)
        [of_missing] = ids.keys(arrays.strings([""]), Markers.of(None, None))
        return np.where(hashes == of_missing, MISSING, hash64(self.seed, Stream.ENTITY, hashes))


@dataclass(frozen=True)
class ConditionKey:
    """The key of --validation-where: 1 where the condition is met, else 0."""

    sql: str
    columns: Mapping[str, tuple[Column, Profile]]
    timezone: str | None

    def __call__(self, decoder: Decoder) -> Keys:
        import polars as pl

        from ...preprocess.steps.stages import meets
        from ...preprocess.steps.typed_frames import typed

        frame = pl.DataFrame({name: typed(decoder, *each) for name, each in self.columns.items()})
        is_met = meets(self.sql, frame, "--validation-where", timezone=self.timezone)
        return np.array(is_met, np.uint64)


def split_key(fitted: Fitted, spec: DataSpec) -> SplitKey | None:
    columns, profiles = fitted.split_columns, fitted.scan.profiles
    if spec.split_by is not None:
        return TimeKey(columns[0])
    if spec.split_group is not None:
        return EntityKey(columns[0].name, spec.seed)
    if spec.validation_where is not None:
        read = {each.name: (each, profiles[each.name]) for each in columns}
        return ConditionKey(spec.validation_where, read, spec.timezone)
    return None
