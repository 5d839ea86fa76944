"""What the first line tells: the header, the width and the label column."""

import csv
from dataclasses import dataclass, replace

from ..console import announce
from ..errors import Refused, did_you_mean
from .cells import is_text
from .source import Source

MAX_COLUMNS = 100_000
LABEL_NAMES = ("label", "target", "class", "y")
_OTHER_DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars"}
_ASK_FOR_HEADER = "Pass --header if the line names the columns, or --no-header if it is data."


@dataclass(frozen=True)
class Layout:
    source: Source
    width: int
    names: list[str] | None  # None without a header
    data_start: int  # the byte offset of the first row
    first_line: int  # its line number
    label: int = 0
    label_guessed: bool = False  # nothing but its position speaks for the column

    @property
    def label_name(self) -> str:
        return self.names[self.label] if self.names else "label"

    @property
    def feature_names(self) -> list[str]:
        if self.names is None:
            return [f"f{number}" for number in range(self.width - 1)]
        return self.names[: self.label] + self.names[self.label + 1 :]

    def column(self, position: int) -> str:
        return (
            f"column {position} ({repr(self.names[position]) if self.names else 'counting from 0'})"
        )

    def place(self, line: int, column: int | None = None) -> str:
        place = f"{self.source.name}, line {line}"
        return place if column is None else f"{place}, {self.column(column)}"


def read_layout(source: Source, header: bool | None, like: Layout | None = None) -> Layout:
    number, line, span = source.first_line()
    place = f"{source.name}, line {number}"
    cells = _split(line, place)
    if header is None and like and like.names and not any(map(is_text, cells)):
        header = cells == like.names
    if header is None:
        header = _is_header(cells, place)
    if header:
        return Layout(source, len(cells), cells, span.stop, number + 1)
    return Layout(source, len(cells), None, span.start, number)


def _split(line: bytes, place: str) -> list[str]:
    if line.count(b",") >= MAX_COLUMNS:
        cause = f"the table has more than the limit of {MAX_COLUMNS:,} columns"
        raise Refused(cause, place, "Use fewer columns, and end each line with LF or CRLF.")
    if b"\r" in line:
        raise Refused("lines end in a bare CR", place, "Save the file with LF or CRLF line ends.")
    try:
        cells = [cell.strip() for cell in next(csv.reader([line.decode()], skipinitialspace=True))]
    except UnicodeDecodeError:
        raise Refused("the line is not UTF-8 text", place, "Save it as UTF-8 CSV.") from None
    except csv.Error as error:
        raise Refused(f"the line is not CSV ({error})", place, "Check its quotes.") from None
    for delimiter, name in _OTHER_DELIMITERS.items():
        if "".join(cells).count(delimiter) >= max(1, len(cells) - 1):
            raise Refused(f"cells are separated by {name}", place, "Separate them with commas.")
    if len(cells) < 2:
        remedy = "Start the file with its header or first row: a label and features, with commas."
        raise Refused("the first line has only one column", place, remedy)
    return cells


def _is_header(cells: list[str], place: str) -> bool:
    others = [cell for cell in cells if cell and not is_text(cell)]
    numbered = others == [str(position) for position in range(len(others))]
    words = [cell for cell in cells if is_text(cell)]
    if not words:
        if numbered and others in (cells, cells[1:]):
            cause = "the first line is 0,1,2,..., which may be a row or pandas' column numbers"
            raise Refused(cause, place, _ASK_FOR_HEADER)
        return False
    names_a_label = any(word.lower() in LABEL_NAMES for word in words)
    if not others or names_a_label or (numbered and len(others) > 2):
        return True
    cause = (
        f"the first line mixes text ({words[0]!r}, column {cells.index(words[0])}) and numbers, "
        "so it may be a header or a row with a fault"
    )
    raise Refused(cause, place, _ASK_FOR_HEADER)


def with_label(layout: Layout, label: str | int | None) -> Layout:
    names = layout.names or []
    if label is None:
        likely = [position for position, name in enumerate(names) if name.lower() in LABEL_NAMES]
        if len(likely) > 1:
            cause = f"{' and '.join(map(layout.column, likely))} could each be the label"
            raise Refused(cause, layout.source.name, "Choose one with --label.")
        return replace(layout, label=likely[0] if likely else 0, label_guessed=not likely)
    if isinstance(label, str) and label in names:
        if names.count(label) > 1:
            cause = f"{names.count(label)} columns are called {label!r}"
            raise Refused(cause, layout.source.name, "Give --label a position, counted from 0.")
        if label.isdecimal() and names.index(label) != int(label) < layout.width:
            announce([f"--label {label} is read as a name, and not as a position."])
        return replace(layout, label=names.index(label))
    if str(label).isdecimal() and int(label) < layout.width:
        return replace(layout, label=int(label))
    remedy = f"Give --label {'a name or ' if names else ''}a position from 0 to {layout.width - 1}."
    cause = f"there is no column {label!r}"
    raise Refused(cause, layout.source.name, did_you_mean(str(label), names, remedy))


def aligned_with(layout: Layout, training: Layout) -> Layout:
    """The layout of a validation file, which must have the columns of the training file."""
    remedy = "Give both files the same columns, in the same order."
    if layout.width != training.width:
        cause = f"it has {layout.width} columns, and {training.source.name} has {training.width}"
        raise Refused(cause, layout.source.name, remedy)
    if layout.names and training.names:
        for position, expected in enumerate(training.names):
            if layout.names[position] != expected:
                cause = f"{layout.column(position)} is {expected!r} in {training.source.name}"
                raise Refused(cause, layout.source.name, remedy)
    return replace(layout, label=training.label)
