"""Fit a Schema to a table, with notices that explain each choice."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from shlex import quote

import pyarrow as pa

from ....common.errors import Refused
from ....common.executor import Executor
from ....config.spec import DataSpec
from ...readers.batch import Batch
from ...readers.spellings import Markers, is_number, reads_like_an_id
from ...readers.table import Split, Table
from ..cells import words
from ..ids import IdTables
from ..labels import LabelTally
from ..rejects import Rejects
from ..schema import ID_KINDS, RULES, Column, Format, Kind, PythonSteps, Schema
from ..template import Template
from . import notices
from .calendars import with_calendars
from .inference import guess_kind, has_strays, settle_formats
from .profile import MAX_CATEGORIES, Profile
from .roles import MAX_GROUPS, Roles, read_roles, row_numbers, why_left_out, why_unusable
from .scan import ScanRequest, ScanResult, scan_batch, scan_table, scan_weighted_rows

_PRINTED_VECTOR = re.compile(r"[(\[][0-9]+,\[[0-9,]*\],\[.*\][)\]]")


@dataclass(frozen=True)
class Inherited:
    """Facts about the source table that can no longer be seen after the steps."""

    row_numbers: set[str]  # columns of row numbers, which a filter leaves with gaps
    columns: Mapping[str, Column]  # the source's, with decimal marks and date orders
    steps: PythonSteps | None = None


@dataclass(frozen=True)
class Fitted:
    schema: Schema
    formats: list[Format]  # of each file
    roles: Roles
    text_labels: frozenset[str]  # the labels whose classes are text
    groups: list[str]  # in code order
    scan: ScanResult
    # The labels of each split, or None if the scan could not count them reliably.
    labels: list[LabelTally] | None
    has_faults: bool  # whether the scan has already found a bad row
    notices: list[str] = field(default_factory=list)
    split_columns: Sequence[Column] = ()  # the columns that choose the validation rows
    id_tables: IdTables | None = None  # those of --like; otherwise they are fitted later

    @property
    def label_is_text(self) -> bool:
        return self.schema.label in self.text_labels


def fit(
    table: Table,
    spec: DataSpec,
    executor: Executor,
    rejects: Rejects,
    inherited: Inherited | None = None,
) -> Fitted:
    template: Template | None = spec.template
    roles, said = read_roles(spec, table), list[str]()
    if template:
        roles, said = template.narrowed(roles, table.names)
    request, pointed = _request(table, roles, Markers.of(spec.missing, spec.not_missing), executor)
    if spec.decimal == "," or (template and template.schema.has_decimal_comma):
        request = replace(request, skim=frozenset())  # a plain 1.200 may mean 1200
    scan = scan_table(table, request, executor, rejects)
    profiles = scan.profiles | {name: Profile(0) for name in _unscanned(roles)}
    kinds = {n: roles.kind(n, profiles[n]) for n in table.names if n not in roles.drop}
    counters = inherited.row_numbers if inherited else row_numbers(table, profiles)
    if template:
        _check_special(kinds, profiles, roles)
        profiles |= {name: Profile(0) for name in template.inputs.keys() - profiles.keys()}
        features = template.extended(profiles)
        features = {n: each.with_later_timezone(spec.timezone) for n, each in features.items()}
        said += template.notices(features.values(), profiles)
    else:
        weighted = _weighted_profiles(table, request, kinds, executor) if scan.weightless else {}
        counters = counters if inherited else counters | row_numbers(table, weighted)
        # Rows of weight 0 do not decide whether a feature is an id.
        judged = profiles | {
            name: replace(profiles[name], distinct=each.distinct, counts=each.counts)
            for name, each in weighted.items()
            if kinds[name] == "text" and name not in roles.special
            if not profiles[name].counts["unreadable"]
        }
        chosen, said = _choose(table, kinds, judged, roles, counters - roles.keep, spec.min_count)
        profiles |= {n: judged[n] for n in chosen if profiles[n].distinct is None}
        kinds |= roles.ids
        features = {n: column_of(n, kinds[n], profiles[n], spec.timezone) for n in chosen}
        features = {n: with_empty_string(each, profiles[n], table) for n, each in features.items()}

    rules = template.schema.rules if template else RULES
    known_marks = template.schema.role_decimals if template else {}
    columns = {
        name: replace(column_of(name, kinds[name], profiles[name]), decimal=known_marks.get(name))
        for name in roles.special
    }
    columns |= features
    split = [_split_column(name, profiles[name], roles, spec) for name in roles.split]
    split = list(map(template.with_formats, split)) if template else split
    read = [replace(each, calendar=False) if each.calendar else each for each in columns.values()]
    read += [each for each in split if each not in read]
    formats = settle_formats(table, profiles, read, spec, rules)
    inputs = [
        with_spelling(column, profiles[name], formats[0], name in pointed)
        for name, column in features.items()
    ]
    if inherited:
        earlier = [inherited.columns.get(each.name, each) for each in inputs]
        pairs = zip(inputs, earlier, strict=True)
        inputs = [replace(c, decimal=e.decimal, date_order=e.date_order) for c, e in pairs]
    marks = {}
    for name in roles.special:
        spelled = with_spelling(columns[name], profiles[name], formats[0], name in pointed)
        if mark := (inherited.columns.get(name, spelled) if inherited else spelled).decimal:
            marks[name] = mark
    if (offset := roles.offset) is not None:
        said.append(
            f"Column {offset!r} is added to the margin as it stands, so for Poisson, Tweedie or "
            "gamma it must hold the logarithm of the exposure."
        )
    schema = Schema(
        header=template.schema.header if template else table.has_header,
        columns=table.names,
        label=roles.label,
        more_labels=list(roles.more_labels),
        label_upper=roles.label_upper,
        weight=roles.weight,
        group=roles.group,
        offset=roles.offset,
        offset_decimal=None if offset is None else marks.get(offset),
        decimals={name: mark for name, mark in marks.items() if name != offset},
        inputs=inputs,
        missing=list(request.markers.added),
        not_missing=list(request.markers.removed),
        rules=rules,
        text_encoding=table.text_encoding or (template.schema.code_page if template else None),
        steps=(inherited and inherited.steps) or (template.schema.steps if template else None),
    )
    said += notices.of_kinds(inputs, profiles, {n for p in table.parts for n in p.reader.index})
    schema, of_calendars = with_calendars(schema, roles.calendars, spec)
    said += of_calendars
    said += notices.of_spellings(read, formats, profiles, spec)

    texts = frozenset(name for name in roles.labels if kinds[name] == "text")
    has_faults = bool(scan.faults) or None in scan.labels
    has_faults |= any(has_strays(profiles[each.name], each.kind) for each in read)
    has_comma = any(roles.label in each.decimal_comma for each in formats)
    is_counted = request.label == (roles.label, bool(texts)) and not (has_faults or has_comma)
    labels = [each for each in scan.labels if each is not None] if is_counted else None
    groups = [] if roles.group is None else columns[roles.group].categories or []
    tables = template.unpacked_id_tables() if template else None
    return Fitted(
        schema, formats, roles, texts, groups, scan, labels, has_faults, said, split, tables
    )


def _weighted_profiles(
    table: Table, request: ScanRequest, kinds: Mapping[str, Kind], executor: Executor
) -> dict[str, Profile]:
    """Profiles of the columns that may be ids or row numbers, without the rows of weight 0."""
    names = [
        name
        for name in request.names
        if name != request.weight and name in kinds
        if kinds[name] == "text" or reads_like_an_id(name)
    ]
    return scan_weighted_rows(table, replace(request, names=names), executor) if names else {}


def _check_special(
    kinds: Mapping[str, Kind], profiles: Mapping[str, Profile], roles: Roles
) -> None:
    """Refuse an unreadable label, weight, offset or group. Without --like, `_choose` does this."""
    for name in roles.special:
        profile = profiles[name]
        why = why_unusable(name, kinds[name], profile, roles)
        if why or (kinds[name] == "text" and profile.distinct is None):
            cause = f"it {why or 'has too many distinct values'}"
            raise Refused(cause, f"column {name!r}", "Use another column.")


def _split_column(name: str, profile: Profile, roles: Roles, spec: DataSpec) -> Column:
    kind = "text" if spec.split_group is not None else roles.kind(name, profile)
    if name == roles.split_by and kind == "text":  # as a feature it may be categories
        kind = guess_kind(profile)
    as_no_feature = replace(roles, drop={name})
    if unusable := why_unusable(name, kind, profile, as_no_feature):
        raise Refused(f"it {unusable}", f"column {name!r}", "Use another column.")
    if name == roles.split_by and kind not in ("number", "date"):
        cause = f"column {name!r} holds neither dates nor numbers, so no rows are the latest"
        remedy = f"--type {quote(f'{name}=date')} lists its odd cells; or use --validation-where."
        raise Refused(cause, "--split-by", remedy)
    return Column(name, kind) if kind == "text" else column_of(name, kind, profile, spec.timezone)


def _unscanned(roles: Roles) -> set[str]:
    """The columns that need no profile."""
    return (roles.ids.keys() - {*roles.split}) | roles.unreadable.keys()


def _request(
    table: Table, roles: Roles, markers: Markers, executor: Executor
) -> tuple[ScanRequest, set[str]]:
    """Plan the scan from the first rows. Also return the columns that have a "." in those rows."""
    unread = (roles.drop - {*roles.split}) | _unscanned(roles)
    names = [name for name in table.names if name not in unread]
    typed = [name for name, kind in roles.kinds.items() if kind != "number"]
    close = {*roles.special, *typed, *roles.declared, *filter(reads_like_an_id, names)}
    close |= {*roles.split} - {roles.split_by}
    request = ScanRequest(
        names,
        markers,
        frozenset(names) - close,
        roles.parsed,
        roles.most_words,
        dates=roles.dates,
        weight=roles.weight,
    )
    floats = {name for name, leaf in table.leaves if leaf.type_name in ("float", "double")}
    telling = [name for name in names if name not in floats or name == roles.label]
    look = partial(_look_at_head, request, roles, telling)
    found = list(executor.map(look, table.splits[:1], "Reading the first rows"))
    return found[0] if found else (request, set())


def _look_at_head(
    request: ScanRequest, roles: Roles, names: Sequence[str], split: Split
) -> tuple[ScanRequest, set[str]]:
    if not (head := split.head(names)):
        return request, set()
    pointed, counting = _pointed_and_counting(head, names)
    if roles.label in request.names and not roles.more_labels:  # several are counted in a pass
        alone = replace(request, names=[roles.label], skim=frozenset())
        kind = roles.kind(roles.label, scan_batch(head, alone).profiles[roles.label])
        if kind in ("text", "number"):
            request = replace(request, label=(roles.label, kind == "text"))
    return replace(request, skim=request.skim - counting), pointed


def _pointed_and_counting(head: Batch, names: Sequence[str]) -> tuple[set[str], set[str]]:
    """Find the columns whose first cells contain a ".", and those that start like row numbers."""
    if not head.cells:
        integers = [name for name in names if pa.types.is_integer(head.column(name).type)]
        return set(), {name for name in integers if _counts_up(head.column(name).to_pylist())}
    cells = list(zip(*map(head.cells.row, range(len(head))), strict=True))
    texts = {name: cells[position] for name, position in head.positions.items()}
    pointed = {name for name, column in texts.items() if "." in "".join(filter(None, column))}
    return pointed, {name for name, column in texts.items() if _counts_up(column)}


def _counts_up(cells: Sequence[object]) -> bool:
    start = [float(cell) for cell in map(str, cells[:3]) if is_number(cell)]
    return len(start) == 3 and start[1] - start[0] == start[2] - start[1] == 1


def column_of(name: str, kind: Kind, profile: Profile, timezone: str | None = None) -> Column:
    if kind == "date":
        firsts = [(e.key, form) for form in ("zoned", "naive") for e in profile.examples(form)]
        # A midnight in UTC is another hour in the zone of the features.
        has_time = profile.counts["times"] > 0 or bool(timezone and profile.examples("zoned"))
        zoned = min(firsts)[1] == "zoned" if firsts else None
        return Column(name, kind, has_time=has_time, zoned=zoned, timezone=timezone)
    is_sparse = kind == "vector" and profile.counts["sparse"] > 0
    return Column(
        name,
        kind,
        categories=words.in_order(profile.distinct or ()) if kind == "text" else None,
        size=profile.size if kind == "vector" else None,
        sparse=is_sparse,
        stored_zeros=sorted(profile.zeros) if is_sparse else None,
    )


def with_empty_string(column: Column, profile: Profile, table: Table) -> Column:
    """Add the category "" if a training file tells an empty string from a missing value.

    A typed file always does. A text file does if it has both a quoted empty cell and a bare one;
    other writers quote every cell, or none.
    """
    files = profile.evidence.get('""', {}).keys() & profile.evidence.get("empty", {}).keys()
    files |= profile.evidence.get("empty string", {}).keys()
    if column.categories is None or not any(table.parts[f].channel == "train" for f in files):
        return column
    return replace(column, categories=words.in_order({"", *column.categories}))


def with_spelling(column: Column, profile: Profile, format: Format, has_point: bool) -> Column:
    has_comma = column.name in format.decimal_comma
    if column.kind == "number" and (has_point or has_comma or profile.counts["commas"]):
        return replace(column, decimal="," if has_comma else ".")
    if column.kind == "date" and profile.examples("dmy", "mdy", "order?"):
        return replace(column, date_order="mdy" if column.name in format.month_first else "dmy")
    return column


def _choose(
    table: Table,
    kinds: Mapping[str, Kind],
    profiles: Mapping[str, Profile],
    roles: Roles,
    counters: set[str],
    min_count: int | None,
) -> tuple[list[str], list[str]]:
    """The columns that become features, and a notice for each that does not."""
    chosen, said = [], []
    for name, kind in kinds.items():
        profile, shown = profiles[name], name or table.names.index(name)
        is_asked = name in roles.keep or name in roles.special
        if unusable := why_unusable(name, kind, profile, roles):
            if is_asked:
                raise Refused(f"it {unusable}", f"column {name!r}", "Use another column.")
            said.append(f"Column {shown!r} {unusable}, and is left out.")
            continue
        if name in roles.ids:
            chosen.append(name)
            continue
        if kind == "text" and name not in roles.keep:
            _refuse_printed_vectors(name, profile)
        why = None
        if name in counters:
            why = "is a row number or an index"
        elif name not in roles.keep and (name not in roles.declared or profile.distinct is None):
            why = why_left_out(name, kind, profile, table.has_header)
        if kind == "text" and name not in (*roles.kinds, *roles.declared, roles.group):
            said += notices.of_text_that_is_mostly_numbers(name, profile)
        is_id_like = kind == "text" and name not in counters and name not in roles.special
        if is_id_like and min_count:  # the training rows will decide its categories
            chosen.append(name)
            continue
        if name in roles.labels:
            _check_label(name, kind, roles.label_guessed and why, table.names)
        elif why and not is_asked:
            said.append(f"Column {shown!r} {why}, and is left out; --keep keeps it.")
            if is_id_like:
                said[-1] += f" {_ways_to_use_ids(name)}"
            continue
        elif name not in roles.special:
            chosen.append(name)
        if kind == "text" and profile.distinct is None:
            most = MAX_GROUPS if name == roles.group else MAX_CATEGORIES
            cause = f"it has more than the limit of {most:,} distinct values, or they are too long"
            remedy = "Use another column, or merge its values."
            raise Refused(
                cause, f"column {name!r}", _ways_to_use_ids(name) if is_id_like else remedy
            )
    if not chosen:
        part = table.parts[0]
        if len(table.names) == 1:
            is_text = part.reader.delimiter is not None
            remedy = "Name its delimiter with --delimiter." if is_text else "Add a feature."
            raise Refused("the table has only one column", part.file.name, remedy)
        remedy = " ".join([*said[:3], "Check --drop and --keep."])
        raise Refused("no column is left to be a feature", part.file.name, remedy)
    return chosen, said


def _ways_to_use_ids(name: str) -> str:
    count, target = (quote(f"{name}={kind}") for kind in ID_KINDS)
    return f"--type {count} or --type {target} encodes ids, and --min-count N keeps frequent ones."


def _check_label(name: str, kind: Kind, doubt: str | bool | None, names: Sequence[str]) -> None:
    if doubt:
        cause = f"the first column would be the label, but it {doubt}"
        remedy = f"Name the label with --label ({names.index(name)} for this)."
        raise Refused(cause, repr(name), remedy)
    if kind == "vector" and len(names) == 1:
        remedy = "Add a column of labels, or pass a sparse matrix as (matrix, labels)."
        raise Refused("there are features and no label", repr(name), remedy)
    if kind in ("date", "vector"):
        raise Refused(f"the label is a column of {kind}s", repr(name), "Name one with --label.")


def _refuse_printed_vectors(name: str, profile: Profile) -> None:
    if profile.distinct and all(map(_PRINTED_VECTOR.fullmatch, profile.distinct)):
        remedy = "Write the table as Parquet, which keeps them as vectors, or --drop it."
        raise Refused("it holds Spark's printed vectors", f"column {name!r}", remedy)
