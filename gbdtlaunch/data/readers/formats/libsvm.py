"""libsvm files: a label, perhaps a weight and a query id, and a sparse vector on each line."""

import codecs
import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ....common.executor import Shared
from ....config.spec import DataSpec
from ....runtime.shards.libsvm import Layout, Lines, parse
from ...sources.files import Content
from ...sources.side_files import GROUPS, WEIGHTS
from .. import arrays, base
from ..arrow_types import MAX_SPARSE_SIZE, sparse_vectors
from ..base import Expected, Range, Reader, Request
from ..batch import Batch, RowFault, row_keys
from ..names import label_columns
from ..unpacking import line_end
from . import libsvm_sides, typed
from .staged import KEYS, Chunk, StagedReader

_NAME = re.compile(r"(?i).*\.(libsvm|svm|svmlight)(\.(gz|zst|bz2))?")
# Digits must match in only one way, or a CSV line of integers takes exponential time to reject.
_NUMBER = rb"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|(?i:nan|inf|infinity))"
_IS_NUMBER, _INTEGER = re.compile(_NUMBER), re.compile(rb"-?[0-9]{1,18}")
_LABEL = rb"%b(?:[,:]%b)*" % (_NUMBER, _NUMBER)
_START = re.compile(rb"%b\s+(?:qid:\S+\s+)?[0-9]+:%b(?:\s|$)" % (_LABEL, _NUMBER))
_LEADING_ONLY = re.compile(rb"%b(?::%b)?(?:\s+qid:\S+)?" % (_NUMBER, _NUMBER))
_HEAD_BYTES, _SAMPLE_LINES, _SHOWN_BYTES = 2**16, 200, 40
_GROUPS_OF_A_FILE = 10**9
_FORM = "Write each line as: label[:weight] [qid:N] index:value index:value."


def recognises(head: bytes, name: str, like: object) -> bool:
    """Whether a file is libsvm, by its name or most of its first lines. Some may have no cells."""
    lines = [line for line in _stripped(head) if line][:_SAMPLE_LINES]
    with_cells = [line for line in lines if not _LEADING_ONLY.fullmatch(line)]
    names = getattr(like, "names", like)
    is_expected = isinstance(names, list) and names[:1] + names[-1:] == ["label", "features"]
    if _NAME.fullmatch(name) or (lines and not with_cells and is_expected):
        return True
    alike = sum(bool(_START.match(line)) for line in with_cells)
    return 2 * alike > len(with_cells) and not lines[0][:1].isalpha()  # that would be a header


def open_libsvm(
    content: Content, sides: Mapping[str, Content], shared: Shared, expected: Expected
) -> "LibsvmReader | None":
    """Open a libsvm file, or return None if it has no rows.

    A weight or qid in the lines takes precedence over the side file for it.
    """
    if not (layout := _layout_of(content)):
        return None
    has_own = {WEIGHTS: layout.weighted} | dict.fromkeys(GROUPS, layout.grouped)
    used = {suffix: side for suffix, side in sides.items() if not has_own[suffix]}
    notices = []
    if layout.weighted:  # a line that lacks its label would seem to start with a label and a weight
        notices.append("In libsvm, a line's first pair is read as label:weight.")
    for suffix in sides:
        what = "weights" if suffix == WEIGHTS else "groups"
        notices.append(
            f"The {what} are read from the {suffix} file beside the table."
            if suffix in used
            else f"The lines have their own {what}, so the {suffix} file is not read."
        )
    # As in LightGBM and XGBoost, validation needs no weights file even if training has one.
    follows_weights = isinstance(expected.like, LibsvmReader) and WEIGHTS in expected.like.sides
    unit_weights = expected.is_validation and follows_weights
    if unit_weights := unit_weights and not (layout.weighted or WEIGHTS in used):
        notices.append(f"Validation rows without a {WEIGHTS} file have the weight 1.")
    if used or unit_weights:
        content = libsvm_sides.joined(content, used, shared, unit_weights)
        layout = _layout_of(content) or layout
    digests = {suffix: side.sha256() for suffix, side in used.items()}
    return LibsvmReader(content, layout, shared, digests, notices)


def _layout_of(content: Content) -> Layout | None:
    """Whether the lines have a weight and a query id, going by the first row."""
    start = 0
    while start < content.size:
        end = line_end(content, start + _HEAD_BYTES)
        if first := next(filter(None, _stripped(content.read(start, end - start))), None):
            return Layout.of(first)
        start = end
    return None


@dataclass(frozen=True)
class _Parsed:
    """A parsed range. It is parsed in the first pass, and kept on disk for later ones."""

    chunk: Chunk
    skipped: Counter[str]


class LibsvmReader(Reader):
    def __init__(
        self,
        content: Content,
        layout: Layout,
        shared: Shared,
        sides: Mapping[str, str],
        notices: list[str],
    ) -> None:
        """`sides` has the SHA-256 of each side file that `content` has been joined with."""
        self.sides, self.notices = sides, notices
        self._content, self._layout, self._shared = content, layout, shared
        empty = self._table(parse(b"", layout))
        self._columns = typed.Columns.of(empty.schema)
        self.names, self.leaves = self._columns.names, self._columns.leaves
        self.width = len(self.leaves)

    def facts(self) -> object:
        return [self.names, self.sides] if self.sides else self.names

    def with_roles(self, spec: DataSpec) -> DataSpec:
        """Make the file's weight the --weight and its qid the --group, or else drop them."""
        labels = label_columns(spec.label)
        named = set(map(str, (*(spec.drop or ()), *labels, spec.weight, spec.group, spec.offset)))
        is_ranking = spec.task in (None, "ranking")
        for position, name in enumerate(self._layout.names):
            option = {"weight": "weight", "qid": "group"}.get(name)
            if option and not named & {name, str(position)}:
                is_free = getattr(spec, option) is None and (option == "weight" or is_ranking)
                change = {option: name} if is_free else {"drop": (*(spec.drop or ()), name)}
                spec = spec.model_copy(update=change)
        return spec

    @property
    def layout(self) -> Hashable:
        return self._layout

    def ranges(self, file: int) -> list[Range]:
        found, start = [], 0
        while start < self._content.size:
            end = line_end(self._content, start + base.SPLIT_BYTES)
            found.append(Range(file, start, end, end - start))
            start = end
        return found

    def read(self, run: Sequence[tuple[Self, Range]], request: Request) -> Iterator[Batch]:
        for reader, part in run:
            parsed = reader.parsed(part)
            if parsed.skipped:
                yield replace(self._batch(request), skipped=parsed.skipped)
            yield from StagedReader([parsed.chunk]).batches(Range(part.file, 0, 1, 0), request)

    def head(self, file: int, request: Request) -> Batch | None:
        lines = _stripped(self._content.read(0, line_end(self._content, _HEAD_BYTES)))
        rows, places, _ = self._rows(lines, 0)
        return self._batch(request, rows, row_keys(file, places)) if len(places) else None

    def parsed(self, part: Range) -> _Parsed:
        if not isinstance(part.hint, _Parsed):
            data = self._content.read(part.start, part.end - part.start)
            lines = _stripped(data)
            rows, places, faults = self._rows(lines, part.start)
            if self.sides.keys() & GROUPS:  # a side file's groups count from 0 in every file
                *others, qids = rows.leading
                rows = replace(rows, leading=[*others, qids + (part.file + 1) * _GROUPS_OF_A_FILE])
            table = pa.table(self._table(rows)).append_column(KEYS, arrays.from_numpy(places))
            chunk = Chunk.of(table, self._shared, self._content.name)
            chunk.faults, part.lines = faults, len(lines)
            part.hint = _Parsed(chunk, +Counter({"blank or comment line": lines.count(b"")}))
        return part.hint

    def _rows(
        self, lines: list[bytes], first: int
    ) -> tuple[Lines, arrays.Integers, list[RowFault]]:
        """The valid rows, their places counting from `first`, and the other lines' faults."""
        numbers = np.flatnonzero(list(map(bool, lines)))
        try:
            return self._strictly(list(filter(None, lines))), first + numbers, []
        except ValueError:
            valid, kept, faults = [], [], []
        for number in numbers.tolist():
            tokens = lines[number].split()
            if fault := _fault_of(tokens, self._layout):
                text = lines[number].decode(errors="replace")
                faults.append(RowFault(first + number, -1, *fault, text))
            else:
                valid.append(b" ".join(tokens))
                kept.append(number)
        return self._strictly(valid), first + np.array(kept, np.int64), faults

    def _strictly(self, lines: list[bytes]) -> Lines:
        rows = parse(b"\n".join([*lines, b""]).replace(b"\t", b" "), self._layout)
        if rows.indices.max(initial=0) >= MAX_SPARSE_SIZE:
            raise ValueError("an index is past the limit")
        return rows

    def _table(self, rows: Lines) -> Any:
        size = int(rows.indices.max()) + 1 if len(rows.indices) else 0
        vectors = sparse_vectors(rows.indptr, rows.indices, rows.values, size)
        columns = [*map(arrays.from_numpy, rows.leading), vectors]
        return pa.record_batch(columns, [*self._layout.names, "features"])

    def _batch(self, request: Request, rows: Lines | None = None, keys: Any = None) -> Batch:
        table = self._table(rows or parse(b"", self._layout))
        wanted = {name: self.leaves[position] for name, position in request.columns.items()}
        return typed.as_batch(
            table, np.empty(0, np.int64) if keys is None else keys, wanted, request
        )


def _stripped(data: bytes) -> list[bytes]:
    """Every line, without its comment and the spaces around it."""
    lines = data.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n").split(b"\n")
    return [line.partition(b"#")[0].strip() for line in lines]


def _fault_of(tokens: list[bytes], layout: Layout) -> tuple[str, str] | None:
    """The cause and remedy of a line's fault, if it has one."""
    label, has_weight, weight = tokens[0].partition(b":")
    if not _IS_NUMBER.fullmatch(label):
        remedy = "Give each row one label." if b"," in label else _FORM
        return f"the label {_shown(label)} is not a number", remedy
    own = Layout.of(b" ".join(tokens[:2]))
    for part, has, expected in (
        ("weight", own.weighted, layout.weighted),
        ("qid", own.grouped, layout.grouped),
    ):
        if has != expected:
            this, first = ("a", "none") if has else ("no", "one")
            cause = f"the line has {this} {part}, and the file's first row has {first}"
            return cause, f"Start each line with its label, and give a {part} to all or to none."
    if has_weight and not _IS_NUMBER.fullmatch(weight):
        return f"the weight {_shown(weight)} is not a number", _FORM
    if own.grouped and not _INTEGER.fullmatch(tokens[1][4:]):
        return f"{_shown(tokens[1])} is not an integer of up to 18 digits", _FORM
    for token in tokens[1 + own.grouped :]:
        index, _, value = token.partition(b":")
        if not (index.isdigit() and value):
            return f"{_shown(token)} is not an index of 0 or more, a colon and a value", _FORM
        if not _IS_NUMBER.fullmatch(value):
            return (
                f"the value in {_shown(token)} is not a number",
                "Fix it, or leave the cell out.",
            )
        if len(index) > 18 or int(index) >= MAX_SPARSE_SIZE:
            cause = f"the index in {_shown(token)} is past the limit of {MAX_SPARSE_SIZE - 1:,}"
            return cause, "Number the features from 0, or hash them into fewer."
    return None


def _shown(token: bytes) -> str:
    text = token[:_SHOWN_BYTES].decode(errors="replace")
    return repr(text + "..." if len(token) > _SHOWN_BYTES else text)
