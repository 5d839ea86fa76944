"""Open the files of a table, and match their columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ...common.errors import Refused, did_you_mean
from ...common.executor import Executor, Shared
from ...common.text import count, listed
from ...config.spec import DataSpec
from ..sources.files import Channel, File
from ..sources.resolver import promoted
from .base import Expected, Range, Reader, shared_code_page
from .names import default_names, find_labels, given_names, label_columns, spelled_like
from .registry import Opened, open_file
from .spellings import unique_names
from .table import Part, Table
from .text_encoding import UTF8

_UNION = "--union-columns to read it as missing in the files that lack it"


class Assembly:
    """The opened training and validation files, which share their columns and encodings."""

    def __init__(
        self,
        files: Mapping[Channel, Sequence[File]],
        spec: DataSpec,
        executor: Executor,
        like: list[str] | None = None,
        code_page: str | None = None,
    ) -> None:
        """Open the files.

        `like` has the expected column names, and is empty if the earlier table had no header.
        `code_page` is the model's encoding for files that are not Unicode; by default, the
        template's.
        """
        self._spec, self._notices = spec, list[str]()
        self._code_page = code_page or (spec.template and spec.template.schema.code_page)
        self.opened: list[Opened] = []
        self._channels: list[Channel] = []
        self._headers: list[tuple[str, ...] | None] = []
        self._ranges: list[Range] = []
        self._like = like
        self._spelled: dict[tuple[str, ...], tuple[str, ...]] = {}
        for channel, its_files in files.items():
            self._open(its_files, channel, executor)

    @property
    def notices(self) -> list[str]:
        """The notices so far. The scan adds one if it finds that a file is not UTF-8."""
        said = list(self._notices)
        if not self._spec.encoding:
            encodings = dict.fromkeys(reader.encoding or UTF8 for reader in self._readers)
            said += [
                f"The text is read as {name}; --encoding sets another."
                for name in encodings
                if name != UTF8
            ]
        notes = [
            (o.file.name, o.reader.footnote) for o in self.opened if o.reader and o.reader.footnote
        ]
        if notes:
            (name, text), others = notes[0], len(notes) - 1
            also = f" So is that of {count(others, 'other file')}." if others else ""
            said.append(f"The footnote of {name}, from {text[:60]!r} on, is skipped.{also}")
        return said

    def _open(self, files: Sequence[File], channel: Channel, executor: Executor) -> None:
        """Open the first non-empty file alone, then the rest in parallel, expecting its format."""
        known, empty = len(self.opened), list[Opened]()
        waiting = list(files)
        # Validation rows are read as `predict` would read them with the model of the training rows.
        code_page = self._code_page or shared_code_page(self._readers)
        while waiting:
            like = self.opened[0].reader if self.opened else self._like
            now = waiting if self.opened else waiting[:1]
            waiting = waiting[len(now) :]
            expected = Expected(like, code_page, is_validation=channel == "validation")
            task = partial(_open, self._spec, executor.shared, expected, executor.is_local)
            for opened, ranges in executor.map(task, now, "Opening files"):
                if opened.reader and opened.reader.width:
                    self._ranges += [replace(each, file=len(self.opened)) for each in ranges]
                    self._add(opened, opened.reader, channel)
                else:
                    empty.append(opened)
        if len(self.opened) == known:
            cause = "the table has no columns" if empty[0].reader else "the file is empty"
            cause = cause if len(files) == 1 else "every file is empty"
            raise Refused(cause, files[0].name, "Name a file with rows in it.")
        if len(empty) == 1:
            self._notices.append(f"{empty[0].file.name} is empty.")
        elif empty:
            self._notices.append(
                f"{count(len(empty), 'file')} are empty, as {empty[0].file.name} is."
            )

    def _add(self, opened: Opened, reader: Reader, channel: Channel) -> None:
        if given := given_names(self._spec, reader.width, opened.file.name):
            header: tuple[str, ...] | None = tuple(unique_names(given))
        elif reader.names is None:
            header = None
        else:
            if (written := tuple(reader.names)) not in self._spelled:
                respelled = spelled_like(reader.names, self._like or [])
                self._spelled[written] = tuple(unique_names(respelled))
            header = self._spelled[written]
        self._like = self._like or list(header or ())
        self.opened.append(opened)
        self._channels.append(channel)
        self._headers.append(header)
        self._notices += opened.notices

    @property
    def _readers(self) -> list[Reader]:
        return [opened.reader for opened in self.opened if opened.reader]

    def for_training(self, earlier: Sequence[str] = ()) -> Table:
        """Build the table to shard. `earlier` has the columns of the table that `--like` names."""
        spec, first = self._spec, self._readers[0]
        header = next(filter(None, self._headers), None)
        by_position = [name for name in earlier if name not in self.opened[0].file.partition]
        names = list(header or by_position or self._default_names(first.width))
        labels = label_columns(spec.label, [*names, *self.opened[0].file.context])
        asked = [*labels, spec.weight, spec.group, *(spec.keep or ()), *(spec.categorical or ())]
        asked += [
            *(spec.drop or ()),
            *(spec.types or ()),
            spec.label_upper,
            spec.offset,
            spec.split_by,
            spec.split_group,
        ]
        asked += earlier
        self._promote([str(name) for name in asked if name is not None and name not in names])
        constants = dict.fromkeys(key for each in self.opened for key in each.file.partition)
        self._promote(constants)
        unnamed, names = names, list(dict.fromkeys([*names, *constants]))

        dropped, known = {str(column) for column in spec.drop or ()}, set(names)
        remedy = f"Pass {_UNION}, or --drop it."
        may_grow = spec.union_columns or _allows_missing_columns(self.opened[0])
        holders = dict(zip(reversed(self._headers), reversed(self.opened), strict=True))
        for own in filter(None, dict.fromkeys(self._headers)):
            for name in (name for name in own if name not in known):
                if name not in dropped and not may_grow:
                    cause = f"it has a column {name!r}, which {self.opened[0].file.name} lacks"
                    raise Refused(cause, holders[own].file.name, remedy)
                names.append(name)
            known.update(own)
        parts = self._parts(unnamed, [n for n in names if n not in dropped], remedy)
        return Table(parts, names, ranges=self._ranges)

    def for_prediction(
        self,
        features: Sequence[str],
        columns: Sequence[str],
        labels: Collection[str],
        by_name: bool,
        carried: Sequence[str] = (),
    ) -> Table:
        """Build the table to score.

        Columns are matched by name. If this table or training's has no header, they are matched by
        position among training's `columns`.
        """
        header, first = self._headers[0], self.opened[0]
        self._promote([name for name in (*columns, *carried) if name not in (header or ())])
        remedy = f"Add the column, or pass {_UNION}."
        if header and (by_name or set(features) <= set(header)):
            parts = self._parts(header, [], remedy)
            found = {id(part.positions): part.positions for part in parts}.values()
            names = [name for each in found for name in each]
            names = list(dict.fromkeys(names + [k for p in parts for k in p.file.partition]))
            others = sorted(set(names) - set(features))
            if absent := sorted(set(features) - set(names), key=features.index):
                if not (self._spec.union_columns or all(map(_allows_missing_columns, self.opened))):
                    hint = did_you_mean(absent[0], others, "")
                    remedy = f"Add what the model was trained on, under the same names. {hint}"
                    raise Refused(
                        f"it has no column {listed(absent)}", first.file.name, remedy.strip()
                    )
                if not self._spec.union_columns:
                    unknown = sorted(set(names) - {*columns, *features, *carried})
                    _refuse_misspelt(absent, unknown, first.file.name)
                self._notices.append(f"No file has {listed(absent)}, so every cell is missing.")
            return Table(self._parts(header, features, remedy), names + absent, True, self._ranges)

        partition, width = list(self.opened[0].file.partition), self._readers[0].width
        unlabelled = [name for name in columns if name not in labels]
        for choice in (columns, unlabelled, features):
            if len(own := [name for name in choice if name not in partition]) == width:
                if not by_name:
                    self._headers = [None] * len(self._headers)
                return Table(
                    self._parts(own, features, remedy), own + partition, True, self._ranges
                )
        cause = f"it has {width} columns, and the model's had {len(columns)}"
        raise Refused(
            cause, first.file.name, "Give it the same columns, with or without the label."
        )

    def _default_names(self, width: int) -> list[str]:
        spec = self._spec
        if labels := label_columns(spec.label, context := self.opened[0].file.context):
            stored = [each for each in labels if each not in context]
            return default_names(width, find_labels(stored, None, width)[0] if stored else [])
        roles = [spec.label_upper, spec.weight, spec.offset, spec.group]
        roles += [spec.split_by, spec.split_group]
        taken = {str(column) for column in (*(spec.drop or []), *roles)}
        return default_names(width, [next((n for n in range(width) if str(n) not in taken), 0)])

    def _promote(self, keys: Collection[str]) -> None:
        self.opened = [replace(each, file=promoted(each.file, keys)) for each in self.opened]

    def _parts(self, unnamed: Sequence[str], required: Sequence[str], remedy: str) -> list[Part]:
        """Match each file's columns to the table's. `unnamed` is the header of files with none."""
        parts = []
        matched: dict[object, tuple[dict[str, int], list[str]]] = {}
        files = zip(self.opened, self._readers, self._channels, self._headers, strict=True)
        for opened, reader, channel, header in files:
            file = opened.file
            if header is None and reader.width != len(unnamed):
                cause = f"it has no header and {reader.width} columns, and the table has"
                raise Refused(
                    f"{cause} {len(unnamed)}", file.name, "Give every file the same columns."
                )
            structs = tuple(leaf.name for leaf in reader.leaves[reader.width :])
            if (header, structs) not in matched:
                own = [*(header or unnamed), *structs]
                positions = {name: number for number, name in enumerate(unique_names(own))}
                matched[header, structs] = positions, [n for n in required if n not in positions]
            positions, absent = matched[header, structs]
            absent = [name for name in absent if name not in file.partition]
            if absent and not (self._spec.union_columns or _allows_missing_columns(opened)):
                raise Refused(f"it has no column {listed(absent)}", file.name, remedy)
            parts.append(Part(file, reader, channel, positions, header is not None))
        return parts


def _refuse_misspelt(absent: Sequence[str], unknown: Sequence[str], place: str) -> None:
    """JSON lines may leave a column out, but not beside an unknown one of nearly the same name."""
    for name in absent:
        if hint := did_you_mean(name, unknown, ""):
            remedy = f"{hint} Rename it, or pass --union-columns to read {name!r} as missing."
            raise Refused(f"it has no column {name!r}", place, remedy)


def _open(
    spec: DataSpec, shared: Shared, expected: Expected, download: bool, file: File
) -> tuple[Opened, list[Range]]:
    """Open a file and find its ranges. Both read from the file, so both run in the task."""
    opened = open_file(file, spec, shared, expected, download)
    return opened, opened.reader.ranges(0) if opened.reader and opened.reader.width else []


def _allows_missing_columns(opened: Opened) -> bool:
    return opened.file.allows_missing_columns or bool(
        opened.reader and opened.reader.allows_missing_columns
    )
