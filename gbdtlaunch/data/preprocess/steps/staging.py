"""Read a table's rows as typed values, pass them through the steps, and keep what comes out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import polars as pl

from ....common.errors import Refused
from ....common.executor import Executor, Shared
from ....config.spec import DataSpec
from ...readers import arrays
from ...readers.batch import PLACE_BITS, Batch, RowFault
from ...readers.formats.staged import KEYS, Chunk, PlainText, StagedReader
from ...readers.names import label_columns
from ...readers.spellings import Markers
from ...readers.table import Part, Split, Table
from ...sources.files import Channel
from ..cells.decoder import Decoder
from ..fitting import notices
from ..fitting.fit import Inherited, column_of, with_empty_string, with_spelling
from ..fitting.inference import has_strays, settle_formats
from ..fitting.profile import Profile
from ..fitting.roles import read_roles, row_numbers, why_unusable
from ..fitting.scan import ScanRequest, ScanResult, scan_table
from ..rejects import Rejects
from ..schema import RULES, Column, Format, PythonSteps, Step
from .duplicates import Hashed, RowHasher, bucket_count, repeats
from .passing import needless_columns, with_passed_columns
from .residues import combined, residue_of, residue_of_left_out
from .stages import Rows, name_of, stages_of
from .typed_frames import as_arrow, type_name, typed, with_zones


@dataclass(frozen=True)
class Staging:
    table: Table  # the rows that came out of the steps
    chunks: list[Chunk]  # the temporary files that hold those rows
    inherited: Inherited
    scan: ScanResult  # the scan of the source, before the steps
    steps: list[Step]
    notices: list[str]
    unusable: list[str]  # the columns that can be no features, and only keep their places


@dataclass(frozen=True)
class _Work:
    spec: DataSpec
    columns: Sequence[Column]
    profiles: dict[str, Profile]
    formats: Sequence[Format]
    categories: set[str]  # the columns that stay text, whatever a filter leaves of them
    uncompared: set[str]  # the columns that --dedup ignores
    left_out: Sequence[str]  # the columns that --dedup compares though they can be no features
    fault_limit: int | None
    shared: Shared
    passed: Sequence[str]  # the columns of numbers that pass through unread
    order: Sequence[str]  # the source's columns
    upper: str | None  # the column of --label-upper


@dataclass
class _Outcome:
    """What the steps made of one split."""

    counts: Any  # the rows into and out of each stage
    chunks: list[Chunk] = field(default_factory=list)
    faults: list[RowFault] = field(default_factory=list)
    rewritten: frozenset[str] = frozenset()


def run_steps(source: Table, spec: DataSpec, executor: Executor, rejects: Rejects) -> Staging:
    roles = read_roles(_without_unknown_columns(spec, source.names) if spec.steps else spec, source)
    # A dropped column is read only for a step that may want it.
    unused = {
        n for n in roles.drop if not spec.steps and n.lower() not in (spec.where or "").lower()
    }
    unused -= {*roles.split}
    # A column that is only carried keeps the spelling of a text file, such as 007.
    is_typed = not any(part.reader.delimiter for part in source.parts)
    as_text = set() if is_typed else unused & {*spec.carried}
    unused -= {*spec.carried}
    names = [name for name in source.names if name not in unused and name not in roles.unreadable]
    markers = Markers.of(spec.missing, spec.not_missing)
    skim = needless_columns(names, roles, spec)
    request = ScanRequest(
        names, markers, skim, roles.parsed, dict.fromkeys(names, 0), dates=roles.dates
    )
    scan = scan_table(source, request, executor, rejects)
    passed = {name for name in scan.skimmed if not scan.profiles[name].counts["rows"]}
    if partly := sorted(scan.skimmed - passed):  # their types must follow from all their rows
        again = replace(request, names=partly, skim=frozenset())
        scan.profiles |= scan_table(source, again, executor, rejects).profiles
    profiles, columns, said, vacant = scan.profiles, [], [], []
    for name in (name for name in source.names if name not in unused and name not in passed):
        profile = profiles.get(name, Profile(0))
        kind = roles.kind(name, profile)
        if unusable := why_unusable(name, kind, profile, roles):
            said.append(f"Column {name!r} {unusable}, and is left out.")
            vacant += [] if spec.steps or name in {*roles.special, *roles.keep} else [name]
        else:  # a fault in a dropped column should cost no row
            is_text = name in roles.drop - {*roles.split} and has_strays(profile, kind)
            is_text |= name in as_text
            column = column_of(name, "text" if is_text else kind, profile, spec.timezone)
            is_special = name in roles.special
            columns.append(column if is_special else with_empty_string(column, profile, source))
    if spec.template:
        columns = [spec.template.before_steps(each, spec.timezone) for each in columns]
    rules = spec.template.schema.rules if spec.template else RULES
    formats = settle_formats(source, profiles, columns, spec, rules)
    counters = row_numbers(source, profiles) - roles.keep
    categories = {each.name for each in columns if each.kind == "text"}
    lean = {
        name: replace(each, evidence={}) for name, each in profiles.items() if name not in passed
    }
    uncompared = roles.drop | counters
    left_out = _left_out(source, columns, uncompared) if spec.dedup else []
    work = _Work(
        spec,
        columns,
        lean,
        formats,
        categories,
        uncompared,
        left_out,
        rejects.limit,
        executor.shared,
        sorted(passed),
        source.names,
        roles.label_upper,
    )

    chunks: list[list[Chunk]] = [[] for _ in source.parts]
    steps, rewritten = [], set[str]()
    for channel in dict.fromkeys(part.channel for part in source.parts):
        pairs = [
            p for p in zip(source.splits, scan.split_rows, strict=True) if p[0].channel == channel
        ]
        steps += _stage_channel(work, channel, pairs, chunks, rewritten, executor, rejects)
    rejects.close()

    [header, *others] = {tuple(chunk.columns.names): None for each in chunks for chunk in each}
    if others:
        raise Refused("batches came out with different columns", "steps", "Keep them the same.")
    positions = {name: position for position, name in enumerate(header)}
    parts = [
        Part(
            replace(part.file, partition={}),
            StagedReader(its),
            part.channel,
            positions,
            part.has_header,
        )
        for part, its in zip(source.parts, chunks, strict=True)
    ]
    kept = {*header, *unused, *vacant}  # in their places, which options may name them by
    table = Table(parts, [*header] if spec.steps else [n for n in source.names if n in kept])
    table.source = source
    spelled = {
        c.name: with_spelling(c, profiles[c.name], formats[0], "." in profiles[c.name].evidence)
        for c in columns
    }
    said += notices.of_spellings(columns, formats, profiles, spec)
    python_steps = None
    if spec.steps:
        python_steps = PythonSteps(
            names=list(map(name_of, spec.steps)),
            rewritten=[name for name in spelled if name in rewritten and name in positions],
            inputs=list(map(_without_categories, spelled.values())),
            types={column.name: type_name(column, profiles[column.name]) for column in columns},
        )
    inherited = Inherited(counters, spelled, python_steps)
    every = [chunk for each in chunks for chunk in each]
    return Staging(table, every, inherited, scan, steps, said, vacant)


def _without_categories(column: Column) -> Column:
    """Only the category "" is kept, since it decides how a quoted empty cell is read."""
    return replace(column, categories=[""] if "" in (column.categories or ()) else None)


def _left_out(source: Table, columns: Sequence[Column], uncompared: set[str]) -> list[str]:
    others = uncompared | {column.name for column in columns}
    for name, leaf in source.leaves:
        if leaf.type is None and name not in others:
            cause = f"values of type {leaf.type_name} cannot be compared, so distinct rows could go"
            raise Refused(cause, f"--dedup, column {name!r}", "Store it as text, or --drop it.")
    return [name for name in source.names if name not in others]


def _stage_channel(
    work: _Work,
    channel: Channel,
    splits: Sequence[tuple[Split, int]],
    chunks: list[list[Chunk]],
    rewritten: set[str],
    executor: Executor,
    rejects: Rejects,
) -> list[Step]:
    """Apply the steps to one channel's `splits`, which are paired with their row counts.

    Adds each split's output to `chunks`, under its first file, and changed columns to `rewritten`.
    """
    stages, ours = stages_of(work.spec, channel == "train"), []
    counts, hashed = np.zeros((len(stages), 2), int), []
    *firsts, rows = accumulate((rows for _, rows in splits), initial=0)
    tasks = [(split, first) for (split, _), first in zip(splits, firsts, strict=True)]
    buckets = bucket_count(rows)
    stage_run = partial(_stage_run, work, buckets)
    for run, (outcomes, hashes) in executor.map_runs(stage_run, tasks, "Applying steps"):
        hashed.append(hashes)
        for (split, _), outcome in zip(run, outcomes, strict=True):
            rejects.add(outcome.faults)
            counts += outcome.counts
            rewritten |= outcome.rewritten
            ours += outcome.chunks
            chunks[split.ranges[0].file] += outcome.chunks
    steps = rejects.steps(channel, rows)
    steps += [Step(s.name, channel, *pair) for s, pair in zip(stages, counts.tolist(), strict=True)]
    if not ours:
        rejects.close()
        remedy = "Loosen --where, --sample or your own steps."
        raise Refused(f"no {channel} row is left after the steps", "the steps", remedy)
    if work.spec.dedup:
        found = executor.map(partial(_later_rows, hashed), range(buckets), "Finding duplicates")
        rows = sum(chunk.rows for chunk in ours)
        steps.append(Step("dedup", channel, rows, _keep_firsts(found, rows, ours)))
    return steps


def _later_rows(table: Sequence[Hashed], bucket: int) -> Any:
    return repeats(table, bucket)[0]


def _keep_firsts(later_rows: Iterable[Any], rows: int, chunks: Sequence[Chunk]) -> int:
    """Mark duplicates as dropped in the chunks, and return the number of rows left."""
    repeated, left, first = np.zeros(rows // 8 + 1, np.uint8), rows, 0
    for later in later_rows:
        np.bitwise_or.at(repeated, later >> 3, (1 << (later & 7)).astype(np.uint8))
        left -= len(later)
    for chunk in chunks:
        bits = np.unpackbits(repeated[first // 8 :][: chunk.rows // 8 + 2], bitorder="little")
        if (dropped := bits[first % 8 :][: chunk.rows]).any():
            chunk.kept = np.packbits(dropped == 0).tobytes()
        first += chunk.rows
    return left


def _stage_run(
    work: _Work, buckets: int, tasks: Sequence[tuple[Split, int]]
) -> tuple[list[_Outcome], Hashed]:
    hasher = RowHasher(work.shared, buckets)
    return [_stage_split(work, hasher, task) for task in tasks], hasher.close()


def _stage_split(work: _Work, hasher: RowHasher, task: tuple[Split, int]) -> _Outcome:
    split, number = task
    spec, stages = work.spec, stages_of(work.spec, split.channel == "train")
    outcome, markers = (
        _Outcome(np.zeros((len(stages), 2), int)),
        Markers.of(spec.missing, spec.not_missing),
    )
    names = [column.name for column in work.columns]
    compared = [c for c in work.columns if spec.dedup and c.name not in work.uncompared]
    verbatim = {column.name for column in compared if column.kind == "number"}
    for batch in split.batches(
        [*names, *work.left_out, *work.passed],
        work.fault_limit,
        apart=work.formats.__getitem__,
        verbatim=verbatim,
    ):
        decoder = Decoder(
            batch, work.formats[batch.file], markers, work.fault_limit, upper=work.upper
        )
        series = {c.name: typed(decoder, c, work.profiles[c.name]) for c in work.columns}
        numbers, number = np.arange(number, number + len(batch)), number + len(batch)
        lost = {c.name: residue_of(decoder, c, series[c.name]) for c in compared}
        lost |= {name: residue_of_left_out(batch.column(name)) for name in work.left_out}
        residues = {name: residue for name, residue in lost.items() if residue is not None}
        rows = Rows(pl.DataFrame(series), batch.keys, numbers, residues).kept(decoder.good)
        outcome.faults += decoder.faults
        for stage, counts in zip(stages, outcome.counts, strict=True):
            if len(rows.keys):
                counts[0] += len(rows.keys)
                rows = stage.apply(rows)
                counts[1] += len(rows.keys)
        if len(rows.keys):
            outcome.chunks.append(_chunk(rows, work, split, batch))
            outcome.rewritten |= rows.rewritten
            if spec.dedup:
                cells = [each for each in rows.frame if each.name not in work.uncompared]
                hasher.add([*cells, combined(rows.residues.items(), len(rows.keys))])
    return outcome


def _chunk(rows: Rows, work: _Work, split: Split, batch: Batch) -> Chunk:
    keys = arrays.from_numpy(rows.keys - (split.ranges[0].file << PLACE_BITS))
    table = as_arrow(with_zones(rows.frame, work.columns), work.categories)
    if not work.passed:
        return Chunk.of(table.append_column(KEYS, keys), work.shared, "steps")
    kept = np.searchsorted(batch.keys, rows.keys)
    table = with_passed_columns(table, batch, kept, work.passed, work.order).append_column(
        KEYS, keys
    )
    if not (cells := batch.cells):
        return Chunk.of(table, work.shared, "steps")
    positions = {name: batch.positions[name] for name in work.passed}
    markers = Markers.of(work.spec.missing, work.spec.not_missing)
    text = PlainText(positions, cells.width, cells.syntax, markers)
    return Chunk.with_lines(table, arrays.pick(cells.lines, kept), text, work.shared, "steps")


def _without_unknown_columns(spec: DataSpec, names: list[str]) -> DataSpec:
    """The spec without the columns that the source lacks, which a step may yet create."""

    def known(column: object) -> bool:
        return column in names or str(column).isdecimal()

    changes: dict[str, object] = {
        option: tuple(filter(known, getattr(spec, option) or ()))
        for option in ("drop", "keep", "categorical")
    }
    changes["types"] = {name: kind for name, kind in (spec.types or {}).items() if known(name)}
    changes["label"] = tuple(filter(known, label_columns(spec.label, names))) or None
    for option in ("label_upper", "weight", "offset", "group", "split_by", "split_group"):
        if not known(getattr(spec, option)):
            changes[option] = None
    return spec.model_copy(update=changes | {"validation_where": None, "template": None})
