"""Column names, and finding the column that an option means."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ...common.console import announce
from ...common.errors import Refused, did_you_mean
from ...config.spec import DataSpec

LABEL_NAMES = ("label", "target", "class", "y")
_UNNAMED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|__null_dask_index__")


def is_unnamed_index(name: str) -> bool:
    """Whether this is what pandas, Arrow or Dask calls an index that had no name."""
    return bool(_UNNAMED_INDEX.fullmatch(name))


def spelled_like(names: list[str], like: Sequence[str]) -> list[str]:
    """Give each name the case that it has in `like`, where the match is unambiguous."""
    wanted = {name.casefold(): name for name in like}
    ours, theirs = Counter(map(str.casefold, names)), Counter(map(str.casefold, like))
    folded = ((name, name.casefold()) for name in names)
    return [wanted[key] if ours[key] == theirs[key] == 1 else name for name, key in folded]


def given_names(spec: DataSpec, width: int, place: str) -> list[str] | None:
    if spec.names and len(spec.names) != width:
        cause = f"{len(spec.names)} names are given for {width} columns"
        raise Refused(cause, place, "Give --names one name for each column.")
    return list(spec.names) if spec.names else None


def default_names(width: int, labels: Sequence[int] = ()) -> list[str]:
    """Column names for a table without a header: its labels', and XGBoost's f0, f1 and so on."""
    named = dict(zip(labels, default_label_names(len(labels)), strict=True))
    features = (f"f{number}" for number in range(width))
    return [named.get(position) or next(features) for position in range(width)]


def default_label_names(targets: int) -> list[str]:
    return ["label"] if targets == 1 else [f"label_{number}" for number in range(targets)]


def label_columns(
    label: str | int | Sequence[str | int] | None, names: Iterable[str] | None = None
) -> list[str | int]:
    """The columns that --label gives. Commas divide them, except those within one of `names`."""
    if not isinstance(label, str):
        return [] if label is None else [label] if isinstance(label, int) else list(label)
    known = {name.casefold() for name in names or ()}
    most = 1 + max((name.count(",") for name in known), default=0)
    pieces, columns = label.split(","), list[str | int]()
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(most, 0, -1))
        found = (n for each in joined for n in (each, each.strip()) if n.casefold() in known)
        columns.append(name := next(found, pieces[0].strip()))
        del pieces[: 1 + name.count(",")]
    return columns


def find_column(column: str | int, names: Sequence[str] | None, width: int, flag: str) -> int:
    """The position of a column that is given by name, or else by position from 0."""
    if isinstance(column, str) and names and column in names:
        if column.isdecimal() and names.index(column) != int(column) < width:
            announce([f"{flag} {column} is read as a name, and not as a position."])
        return names.index(column)
    alike = [p for p, name in enumerate(names or []) if name.casefold() == str(column).casefold()]
    if len(alike) == 1:
        return alike[0]
    if str(column).isdecimal() and int(column) < width:
        return int(column)
    remedy = f"Give {flag} {'a name or ' if names else ''}a position from 0 to {width - 1}."
    raise Refused(
        f"there is no column {column!r}", flag, did_you_mean(str(column), names or [], remedy)
    )


def find_labels(
    label: str | int | Sequence[str | int] | None, names: Sequence[str] | None, width: int
) -> tuple[list[int], bool]:
    """The labels' positions, and whether one was chosen only for being the first column."""
    if columns := label_columns(label, names):
        return [find_column(each, names, width, "--label") for each in columns], False
    likely = [name for name in names or [] if name.lower() in LABEL_NAMES]
    if len(likely) > 1:
        cause = f"{' and '.join(map(repr, likely))} could each be the label"
        raise Refused(cause, "--label", "Choose one with --label.")
    return ([names.index(likely[0])], False) if names and likely else ([0], True)
