"""The types of option values. Each validates a value and converts its alternative forms."""

import math
import os
import re
import zoneinfo
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from .arrays import Arrays, is_array, is_lazy_frame, is_pair
from .declaration import Accepts
from .source_url import without_secrets


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """A scipy sparse matrix, with its rows' labels or a frame of their other columns."""

    matrix: Any
    labels: Any = None


def is_sparse(value: object) -> bool:
    return hasattr(type(value), "tocsr")


def is_cursor(value: object) -> bool:
    """Whether it is a DB-API cursor, as ADBC's are too."""
    return hasattr(type(value), "fetchmany") and hasattr(type(value), "execute")


def _is_labelled(value: Any) -> bool:
    has_two = isinstance(value, tuple) and len(value) == 2
    return is_pair(value) or (has_two and is_sparse(value[0]) and not is_sparse(value[1]))


def _as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_table(value: object) -> object:
    if is_array(value) or is_pair(value):
        return Arrays(*value) if isinstance(value, tuple) else Arrays(value)
    if is_sparse(value) or _is_labelled(value):
        return SparseMatrix(*value) if isinstance(value, tuple) else SparseMatrix(value)
    is_frame = hasattr(value, "__arrow_c_stream__") or is_lazy_frame(value)
    if not (
        is_frame
        or is_cursor(value)
        or isinstance(value, str | os.PathLike | Arrays | SparseMatrix | None)
    ):
        raise ValueError("it should be a path, a DataFrame or an Arrow stream, a cursor or (X, y)")
    if isinstance(value, str) and not value.strip():  # as an unset shell variable is
        raise ValueError("it should name a table, and is empty; the current folder is '.'")
    return _as_text(without_secrets(value))


def _as_tables(value: object) -> object:
    several = value if isinstance(value, list | tuple) and not _is_labelled(value) else [value]
    if not several:  # as when a glob has matched nothing
        raise ValueError("it should name a table, and is an empty list")
    tables = list(map(_as_table, several))
    return tables[0] if len(tables) == 1 else tables


def _as_reference(value: object) -> object:
    """Turn a Dataset into its location, and a Run into its folder."""
    name = _as_text(getattr(value, "location", None) or getattr(value, "folder", value))
    if not (name and isinstance(name, str)):
        raise ValueError("it should be an id or a path")
    return name


def _as_start(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else _as_reference(value)


def _as_character(text: str) -> str:
    if text in ("\\t", "tab"):
        return "\t"
    if re.fullmatch(r"\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2})", text):
        text = text.encode().decode("unicode_escape")
    if len(text) != 1 or not text.isascii() or text in '"\r\n\0':
        raise ValueError(
            "it should be one ASCII character other than a quote, a line break or NUL, "
            "such as ; or tab or \\x01"
        )
    return text


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("it should be a text encoding such as utf-8 or cp1252") from None
    return name


def _known_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("it should be a time zone such as UTC or America/Denver") from None
    return name


def _fraction_or_file(value: object) -> object:
    if not isinstance(value, str | Real):
        return _as_table(value)
    try:
        fraction = float(str(value).replace("%", "e-2"))
    except ValueError:
        return _as_table(value)
    if not 0 < fraction < 1:
        raise ValueError("a fraction should be between 0 and 1, such as 0.2")
    return fraction


def as_list(value: object) -> object:
    if isinstance(value, str):
        return value.split(",")
    return [value] if isinstance(value, int) else value


def _as_markers(value: object) -> object:
    """Convert markers to text, since YAML reads one such as -999 as a number."""
    markers = [value] if isinstance(value, float) else as_list(value)
    if not isinstance(markers, list | tuple):
        return markers
    return [str(each) if type(each) in (int, float) else each for each in markers]


_DURATION = r"(\d+(\.\d+)?[dhms])+"


def _as_seconds(value: object) -> object:
    if not isinstance(value, str) or value.isdecimal():
        return value
    if not re.fullmatch(_DURATION, value):
        raise ValueError("it should be a duration such as 90m, 2h or 1h30m")
    return math.ceil(seconds_in(value))


def seconds_in(duration: str) -> float:
    units = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(.)", duration))


def _as_distance(value: object) -> object:
    """A duration stays text, so that it cannot be taken for a number."""
    if isinstance(value, timedelta):
        value = f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s"
    if isinstance(value, str) and re.fullmatch(_DURATION, value):
        return value
    with suppress(ValueError):
        if 0 <= (number := float(str(value))) < math.inf:
            return number
    raise ValueError("it should be a duration such as 7d, 12h or 30m, or a number of 0 or more")


def ascending(counts: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(set(counts)))


Tables = Annotated[Any, BeforeValidator(_as_tables)]
FractionOrTable = Annotated[Any, BeforeValidator(_fraction_or_file)]
Reference = Annotated[Any, BeforeValidator(_as_reference)]
Start = Annotated[Any, BeforeValidator(_as_start)]
Location = Annotated[str, BeforeValidator(_as_text), Accepts(os.PathLike[str])]
Character = Annotated[str, AfterValidator(_as_character)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
Duration = Annotated[int, Field(ge=1), BeforeValidator(_as_seconds), Accepts(str)]
Distance = Annotated[str | float, BeforeValidator(_as_distance)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Accepts(str)]
Columns = Annotated[tuple[str | int, ...], BeforeValidator(as_list), Accepts(str | int)]
_Marker = Annotated[str, Accepts(float)]
Markers = Annotated[tuple[_Marker, ...], BeforeValidator(_as_markers), Accepts(str | float)]
