"""The bodies of requests and responses: CSV, JSON and JSON lines."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from email.message import Message
from functools import cache
from typing import Any

import pyarrow as pa

from ...common.errors import Refused, did_you_mean
from ...common.text import as_csv, count, escape_formula, listed
from ...data.preprocess.schema import Schema
from ...data.readers.spellings import SPACES, is_utf8, unique_names

CSV, JSON, JSON_LINES = "text/csv", "application/json", "application/jsonlines"
_ALIASES = {"application/jsonl": JSON_LINES, "application/x-ndjson": JSON_LINES}
_ANY = {"": JSON, "*/*": JSON, "application/*": JSON, "text/*": CSV}
_CHOOSE = f"Choose from {CSV}, {JSON} and {JSON_LINES}."
_DELIMITERS = ",;\t|\x01"
_BODY = "the request"
_SHORTEST_MISSPELLED = 5  # a shorter name is one letter from other words, as `age` is from `wage`
_AS_UTF8 = "Send UTF-8, or name the encoding, as in `text/csv; charset=windows-1252`."
_NO_HEADER = f"If the rows have no header, send them as `{CSV}; header=absent`."


class UnsupportedType(Refused):
    """The media type of a request's body, or of the response that it asks for, is unknown."""


@dataclass(frozen=True)
class MediaType:
    name: str
    charset: str | None = None
    header: str | None = None  # RFC 4180's parameter: present or absent

    @property
    def has_header(self) -> bool:
        return self.header != "absent"

    @classmethod
    def parse(cls, text: str) -> "MediaType":
        message = Message()
        message["Content-Type"] = text
        name = text.partition(";")[0].strip().lower()
        header = str(message.get_param("header", "")).lower() or None
        return cls(_ALIASES.get(name, name), message.get_content_charset(), header)


@dataclass
class Request:
    rows: list[Any]
    absent_is_missing: bool = False
    delimiter: str | None = None
    has_header: bool = True
    notices: list[str] = field(default_factory=list)


def read(body: bytes | str, content_type: str | None, schema: Schema) -> Request:
    kind = MediaType.parse(content_type or JSON)
    if kind.name not in (CSV, JSON, JSON_LINES):
        raise UnsupportedType(f"{kind.name!r} cannot be read", "Content-Type", _CHOOSE)
    text = _text(body, kind.charset, schema).removeprefix("\ufeff").replace("\r\n", "\n")
    if not text.strip():
        raise Refused("it is empty", _BODY, "Send one row or more.")
    if kind.name == CSV:
        # SageMaker sets this in a transform job, whose content type may not take parameters.
        is_cut_from_a_file = os.environ.get("SAGEMAKER_BATCH") == "true" and not kind.header
        return _read_csv(text, kind.has_header, schema, is_cut_from_a_file)
    return _read_json(text, schema) if kind.name == JSON else _read_json_lines(text, schema)


def _text(body: bytes | str, charset: str | None, schema: Schema) -> str:
    """Decode a body. Without a charset: UTF-8, else training's encoding, else Windows-1252."""
    if isinstance(body, str):  # the server decoded it, and replaced what was not UTF-8
        if (position := body.find("\ufffd")) >= 0:
            line = body.count("\n", 0, position) + 1
            remedy = f"{_AS_UTF8} If U+FFFD is meant, add `; charset=utf-8`."
            raise Refused("some bytes were not UTF-8", f"line {line}", remedy)
        return body
    charset = charset or ("UTF-8" if is_utf8(body) else schema.code_page or "windows-1252")
    try:
        return body.decode(charset)
    except (ValueError, LookupError):
        raise Refused(f"it is not text in {charset}", _BODY, _AS_UTF8) from None


def _needed(schema: Schema) -> list[str]:
    return [column.name for column in schema.required]


def _read_json(text: str, schema: Schema) -> Request:
    remedy = f"Send an object or a list of them. For an object on each line, use {JSON_LINES}."
    document = _parsed(text, 1, remedy)
    is_wrapped = isinstance(document, dict) and "instances" not in schema.columns
    if is_wrapped and isinstance(document.get("instances"), list):
        document = document["instances"]
    return Request(document if isinstance(document, list) else [document])


def _read_json_lines(text: str, schema: Schema) -> Request:
    """Read JSON lines. As in `predict`, an absent key is missing: writers often omit nulls."""
    lines = enumerate(text.split("\n"), 1)
    remedy = "Write one whole object on each line."
    rows = [_parsed(line, number, remedy) for number, line in lines if line.strip()]
    keys = {key.casefold() for row in rows if isinstance(row, dict) for key in row}
    needed = _needed(schema)
    absent = [n for n in needed if not keys & {n.casefold(), n.casefold().partition(".")[0]}]
    if keys and absent == needed:
        remedy = "Name the values as the model's columns are named."
        raise Refused(f"it has no column {listed(absent)}", _BODY, remedy)
    _check_spelling(rows, schema)
    notices = [f"No row has {listed(absent)}, so every cell is missing."] if absent else []
    return Request(rows, absent_is_missing=True, notices=notices)


def _check_spelling(rows: list[Any], schema: Schema) -> None:
    """Refuse a row that lacks a column, and has a key unknown to training that misspells it."""
    known = {name.casefold() for name in schema.columns}
    needed = {
        name.casefold(): name for name in _needed(schema) if len(name) >= _SHORTEST_MISSPELLED
    }
    meant = cache(lambda key: [name for name in needed if _is_one_slip_from(key, name)])
    for number, row in enumerate(rows, 1):
        keys = {key.casefold(): key for key in row} if isinstance(row, dict) else {}
        for key in sorted(keys.keys() - known) if needed.keys() - keys.keys() else ():
            lacking = [needed[n] for n in meant(key) if not keys.keys() & {n, n.partition(".")[0]}]
            if lacking:
                cause = f"it has no column {lacking[0]!r}, and the unknown key {keys[key]!r}"
                remedy = f"Correct the key. If it is another column, send {lacking[0]!r} as null."
                raise Refused(cause, f"row {number}", remedy)


def _is_one_slip_from(key: str, name: str) -> bool:
    """Whether a character is added, lost or changed, or two are swapped. No digit is a slip."""
    if abs(len(key) - len(name)) > 1:
        return False
    for _ in ("start", "end"):
        shared = len(os.path.commonprefix([key, name]))  # noqa: RUF071 (these are no paths)
        key, name = key[shared:][::-1], name[shared:][::-1]
    is_slip = max(len(key), len(name)) == 1 or (len(key) == 2 and key == name[::-1])
    return is_slip and not any(map(str.isdigit, key + name))


def _parsed(text: str, first_line: int, remedy: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        cause = f"it is not JSON ({getattr(error, 'msg', error)})"
        raise Refused(cause, f"line {line}", remedy) from None


def _read_csv(text: str, has_header: bool, schema: Schema, is_cut_from_a_file: bool) -> Request:
    delimiter = _delimiter(text, schema)
    records = list(_records(text, delimiter))
    first = [cell.strip(SPACES) for cell in records[0][1]] if records else []
    if is_cut_from_a_file and len(first) in map(len, _layouts(schema)):
        has_header = False  # only the file's first request can have one
    if has_header and (schema.header or set(_needed(schema)) <= set(first)):
        names = _by_name(first, schema)
    else:
        names, has_header = _by_position(first, schema)
    # Where training had the category "", a quoted empty cell is that, and a bare one is missing.
    with_empty = {each.name.casefold() for each in schema.required if "" in (each.categories or ())}
    may_be_category = [schema.rules >= 3 and name.casefold() in with_empty for name in names]
    rows = []
    for line, cells, written in records:
        may_be_header = has_header and cells[0].strip(SPACES) == first[0]
        if may_be_header and [cell.strip(SPACES) for cell in cells] == first:
            continue  # the header, which repeats where files were joined
        if len(cells) == len(names):
            row = {name: cell or None for name, cell in zip(names, cells, strict=True)}
            if with_empty and '""' in written:
                row |= {names[n]: "" for n in _quoted_empty(cells, written) if may_be_category[n]}
            rows.append(row)
        elif "".join(cells).strip(SPACES):
            lacking = f", column {names[len(cells)]!r}" if len(cells) < len(names) else ""
            cause = f"the row has {count(len(cells), 'cell')}, not {len(names)}"
            remedy = "Give every row the same cells, and quote any that holds the delimiter."
            raise Refused(cause, f"line {line}{lacking}", remedy)
    return Request(rows, delimiter=delimiter, has_header=has_header)


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str], str]]:
    """Each record that is not a blank line: the line on which it starts, its cells and its text."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    pads_quotes = bool(re.search(f'{re.escape(delimiter)} +"', text))
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=pads_quotes, strict=True)
    line, start = 1, 0
    try:
        for cells in reader:
            if len(cells) > 1 or (cells and not cells[0].isspace()):
                yield line, cells, text[start : lines.tell()]
            line, start = reader.line_num + 1, lines.tell()
    except csv.Error:
        cause = "a quote is never closed, or is followed by more text"
        remedy = "Close the quote. A transform job cuts cells at line breaks; give it JSON lines."
        raise Refused(cause, f"line {line}", remedy) from None


def _quoted_empty(cells: list[str], written: str) -> Iterator[int]:
    """The positions of the cells that are written as "", which the csv module does not tell."""
    place = 0
    for position, cell in enumerate(cells):
        while written.startswith(" ", place) and not cell.startswith(" "):  # skipped padding
            place += 1
        is_quoted = written.startswith('"', place)
        if is_quoted and not cell:
            yield position
        place += len(cell) + is_quoted * (2 + cell.count('"')) + 1


def _delimiter(text: str, schema: Schema) -> str:
    """The delimiter that finds the most known names in the first record, or a known width."""
    known = {name.casefold() for name in schema.columns}
    widths = set(map(len, _layouts(schema)))

    def merit(delimiter: str) -> tuple[int, bool, int]:
        try:
            _, cells, _ = next(_records(text, delimiter))
        except (Refused, StopIteration):
            return 0, False, 0
        named = known & {cell.strip(SPACES).casefold() for cell in cells}
        return len(named), len(cells) in widths, len(cells)

    # With decimal commas, both the comma and the real delimiter may give a known width.
    return max((each for each in reversed(_DELIMITERS) if each in text), key=merit, default=",")


def _by_name(header: list[str], schema: Schema) -> list[str]:
    names = unique_names(header)
    folded = {name.casefold() for name in names}
    if absent := [name for name in _needed(schema) if name.casefold() not in folded]:
        hint = did_you_mean(absent[0], set(names) - set(schema.columns), "")
        remedy = f"Add what the model was trained on, under the same names. {hint}".strip()
        is_data = folded.isdisjoint(name.casefold() for name in schema.columns)
        cause = f"it has no column {listed(absent)}"
        raise Refused(cause, "the header", _NO_HEADER if is_data else remedy)
    return names


def _by_position(first: list[str], schema: Schema) -> tuple[list[str], bool]:
    """The column names for rows read by position, and whether `first` is a header anyway.

    A transform job sends a file's header with its first rows only. The later requests are read by
    position, so the first must fail if the header shows another order.
    """
    layouts = _layouts(schema)
    names = next((layout for layout in layouts if len(layout) == len(first)), None)
    if names is None:
        cause = f"it has {count(len(first), 'cell')}, and the model's had {len(schema.columns)}"
        remedy = (
            f"Give training's columns in order, with or without the label: {listed(layouts[0])}."
        )
        raise Refused(cause, "the first row", remedy)
    found = [cell.casefold() for cell in unique_names(first)]
    is_header = 2 * len(set(found) & {name.casefold() for name in names}) > len(names)
    is_header |= {name.casefold() for name in _needed(schema)} <= set(found)
    for cell, name in zip(found, names, strict=True):
        if is_header and cell != name.casefold():
            remedy = "Put the columns in training's order, or send them as `header=present`."
            raise Refused(f"{cell!r} stands in the place of {name!r}", "the header", remedy)
    return names, is_header


def _layouts(schema: Schema) -> list[list[str]]:
    unlabelled = [name for name in schema.columns if name not in schema.outcomes]
    return [schema.columns, unlabelled, _needed(schema)]


def negotiate(accept: str | None) -> MediaType:
    """The first of the accepted types that can be written."""
    for kind in map(MediaType.parse, (accept or "").split(",")):
        if (name := _ANY.get(kind.name, kind.name)) in (CSV, JSON, JSON_LINES):
            return MediaType(name, header=kind.header)
    raise UnsupportedType(f"{accept!r} cannot be written", "Accept", _CHOOSE)


def write(answers: Any, kind: MediaType, request: Request) -> str:
    """Format an Arrow batch. CSV has one line per request line, which `JoinSource` needs."""
    if kind.name == CSV:
        return _write_csv(answers, kind.has_header and request.has_header)
    rows = [{name: _finite(value) for name, value in row.items()} for row in answers.to_pylist()]
    if kind.name == JSON_LINES:
        return "".join(f"{json.dumps(row)}\n" for row in rows)
    return json.dumps({"predictions": rows, "notices": request.notices})


def _finite(value: Any) -> Any:
    """Replace infinity and NaN with None, since JSON has neither."""
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_csv(answers: Any, has_header: bool) -> str:
    columns = [
        map(escape_formula, column.to_pylist())
        if column.type == pa.string()
        else column.cast(pa.string()).to_pylist()
        for column in answers.columns
    ]
    header = [answers.schema.names] if has_header else []
    return as_csv([*header, *zip(*columns, strict=True)])
