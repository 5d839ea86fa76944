"""The passes that write nothing: open a table, apply its steps, fit its schema, count its rows."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...common.errors import Refused
from ...common.executor import Executor
from ...common.text import count
from ...config.spec import DataSpec
from ..preprocess.derive.planning import derive_columns
from ..preprocess.fitting import notices
from ..preprocess.fitting.fit import Fitted, fit
from ..preprocess.labels import LabelTally
from ..preprocess.rejects import SKIP, Rejects
from ..preprocess.schema import Schema, Step
from ..readers.arrays import Integers
from ..readers.assembly import Assembly
from ..readers.checksums import checksums_async
from ..readers.formats import staged
from ..readers.formats.libsvm import LibsvmReader
from ..readers.table import Table
from ..sources.files import Channel, File, new_path
from .decoding import RowDecoder, SplitCounts
from .fitting.variants import with_merged_groups
from .manifest import REJECTED, SourceFile
from .staleness import side_file_checksums


@dataclass(frozen=True)
class LabelCounts:
    """The values of one label."""

    splits: list[LabelTally]
    channels: dict[Channel, LabelTally]
    weighted: dict[Channel, LabelTally]  # the same, without the rows of weight 0


@dataclass(frozen=True)
class Prepared:
    table: Table  # after the steps
    fitted: Fitted
    row_decoder: RowDecoder
    rejects: Rejects
    label_counts: list[LabelCounts]  # of each target. The properties below are the first's
    group_rows: dict[Channel, Integers]  # by the group's code; empty unless the task is ranking
    sources: list[SourceFile]
    facts: list[object]  # what else the Dataset's id depends on, such as each file's dialect
    steps: list[Step]
    notices: list[str]

    @property
    def split_labels(self) -> list[LabelTally]:
        return self.label_counts[0].splits

    @property
    def labels(self) -> dict[Channel, LabelTally]:
        return self.label_counts[0].channels

    @property
    def weighted_labels(self) -> dict[Channel, LabelTally]:
        """If no training row has a weight, these are of all rows, and a later check says so."""
        weighted = self.label_counts[0].weighted
        return weighted if weighted["train"].rows else self.labels

    def by_target(self) -> list["Prepared"]:
        """For each label, the table as if that were its only one."""
        fitted, schema = self.fitted, self.fitted.schema
        return [
            replace(self, fitted=replace(fitted, schema=schema.of_target(n)), label_counts=[counts])
            for n, counts in enumerate(self.label_counts)
        ]


def prepare(
    files: Mapping[Channel, Sequence[File]], spec: DataSpec, executor: Executor
) -> Prepared:
    earlier: Schema | None = spec.template and spec.template.schema
    header = earlier.columns if earlier and earlier.header else []
    assembly = Assembly(files, spec, executor, header if earlier else None)
    with checksums_async(assembly.opened, executor) as checksums:
        source = table = assembly.for_training(earlier.columns if earlier else ())
        spec = source.parts[0].reader.with_roles(spec)
        rejects = Rejects(
            source, new_path(executor.scratch) if spec.bad_rows == "skip" else None, SKIP
        )
        facts: list[object] = [(p.reader.facts(), dict(p.file.partition)) for p in source.parts]
        deriver = staging = None
        stored = source.names
        if spec.derive or (earlier and earlier.derivation):
            deriver = derive_columns(source, spec, executor, rejects)
            facts.append(list(deriver.formats.values()))
        if spec.where or spec.sample or spec.dedup or spec.steps:
            from ..preprocess.steps.staging import run_steps  # loads polars

            staging = run_steps(source, spec, executor, rejects)
            table, drop = staging.table, (*(spec.drop or ()), *staging.unusable)
            spec = spec.model_copy(update={"decimal": None, "date_order": None, "drop": drop})
            facts.append(staged.sha256(staging.chunks, executor) if spec.steps else None)
        _check_has_rows(table, files, {split.channel for split in table.splits}, faulty=False)
        fitted = fit(table, spec, executor, rejects, staging.inherited if staging else None)
        if deriver:
            schema = replace(fitted.schema, columns=stored, derivation=deriver.derivation)
            fitted = replace(fitted, schema=schema)
        fitted = with_merged_groups(table, fitted, executor)
        row_decoder = RowDecoder(fitted, rejects.limit)
        label_counts, group_rows = _counted(table, fitted, row_decoder, executor, rejects)
        scan = staging.scan if staging else fitted.scan
        described = zip(source.parts, checksums(), strict=True)
        sources = [
            SourceFile(
                channel=part.channel,
                name=part.file.origin or part.file.name,
                bytes=size,
                sha256=sha256,
                rows=scan.rows[number],
                side_files=side_file_checksums(part.file.origin)
                if isinstance(part.reader, LibsvmReader) and part.file.path and part.file.origin
                else None,
                source=part.file.source,
                version=part.file.version,
            )
            for number, (part, (size, sha256)) in enumerate(described)
        ]
    sources += _empty_splits(files, {part.file.origin for part in source.parts})
    sources = _naming_each_source_once(sources)

    labels, steps = label_counts[0].channels, staging.steps if staging else []
    rows = dict.fromkeys(files, 0)
    for split, its_rows in zip(table.splits, fitted.scan.split_rows, strict=True):
        rows[split.channel] += its_rows
    steps += [step for channel in files for step in rejects.steps(channel, rows[channel])]
    _check_has_rows(table, files, {c for c in files if labels[c].rows}, faulty=bool(steps))

    said = [*dict.fromkeys(assembly.notices), *notices.of_lines(scan)]
    said += [*(staging.notices if staging else []), *fitted.notices]
    if len(group_rows) == 2 and (
        shared := np.count_nonzero(np.prod([*group_rows.values()], axis=0))
    ):
        said.append(f"{count(int(shared), 'group')} of the validation file also occur in training.")
    said += [_step_notice(step) for step in steps if step.rows_in != step.rows_out]
    return Prepared(
        table,
        fitted,
        row_decoder,
        rejects,
        label_counts,
        group_rows,
        sources,
        facts,
        steps,
        said,
    )


def _empty_splits(
    files: Mapping[Channel, Sequence[File]], opened: set[str | None]
) -> list[SourceFile]:
    """Record a topic that gave no rows too, so that --since can go on from where it ended."""
    nothing = partial(SourceFile, bytes=0, sha256=hashlib.sha256().hexdigest(), rows=0)
    return [
        nothing(channel=channel, name=file.name, source=file.source, version=file.version)
        for channel, its_files in files.items()
        for file in its_files
        if file.version and file.origin not in opened
    ]


def _naming_each_source_once(splits: Sequence[SourceFile]) -> list[SourceFile]:
    """A topic's URL has every partition's offsets, so a copy for each would grow as the square."""
    named = list(splits[:1])
    for before, split in pairwise(splits):
        if split.version and (before.channel, before.source) == (split.channel, split.source):
            named.append(split.model_copy(update={"source": None}))
        else:
            named.append(split)
    return named


def _counted(
    table: Table, fitted: Fitted, row_decoder: RowDecoder, executor: Executor, rejects: Rejects
) -> tuple[list[LabelCounts], dict[Channel, Integers]]:
    """Count the values of each label, and the rows of each group.

    This takes a pass over the table only if the scan could not count them.
    """
    if fitted.labels is not None and not (rejects.path or fitted.groups or fitted.scan.weightless):
        return [_by_channel(table, fitted.labels, [])], {}
    labels, weighted = [], []
    groups = {part.channel: _Groups(len(fitted.groups)) for part in table.parts}
    task = partial(row_decoder.count, fitted.has_faults or bool(rejects.path))
    for split, counts in zip(
        table.splits, executor.map(task, table.splits, "Counting rows"), strict=True
    ):
        rejects.add(counts.faults)
        labels.append(counts.labels)
        weighted.append(counts.weighted)
        groups[split.channel].add(counts)
    rejects.close()
    by_target = zip(zip(*labels, strict=True), zip(*weighted, strict=True), strict=True)
    return (
        [_by_channel(table, *each) for each in by_target],
        {channel: each.rows for channel, each in groups.items() if fitted.groups},
    )


def _by_channel(
    table: Table, splits: Sequence[LabelTally], weighted: Sequence[LabelTally]
) -> LabelCounts:
    def merged(tallies: Sequence[LabelTally]) -> dict[Channel, LabelTally]:
        channels = {part.channel: LabelTally() for part in table.parts}
        for split, tally in zip(table.splits, tallies, strict=False):
            channels[split.channel].merge(tally)
        return channels

    return LabelCounts(list(splits), merged(splits), merged(weighted))


class _Groups:
    """Counts the rows of one channel's ranking groups, and checks that each has one weight."""

    def __init__(self, groups: int) -> None:
        self.rows, self._weights = np.zeros(groups, np.int64), np.full(groups, np.nan)

    def add(self, counts: SplitCounts) -> None:
        for pairs, rows in counts.groups:
            codes, weights = pairs[:, 0].astype(np.int64), pairs[:, 1]
            np.add.at(self.rows, codes, rows)
            unseen = np.isnan(self._weights[codes])
            self._weights[codes[unseen]] = weights[unseen]
            if (self._weights[codes] != weights).any():
                cause = "a ranking group must have one weight, but some rows differ in weight"
                raise Refused(cause, "--weight", "Give all the rows of a group one weight.")


def _check_has_rows(
    table: Table, files: Mapping[Channel, Sequence[File]], filled: set[Channel], faulty: bool
) -> None:
    if channel := next((each for each in files if each not in filled), None):
        cause = "every row has a fault" if faulty else "the table has no rows"
        is_text = any(part.reader.delimiter for part in table.parts)
        remedy = (
            "Add rows, or pass --no-header if the first line is data." if is_text else "Add rows."
        )
        raise Refused(cause, files[channel][0].name, remedy)


def _step_notice(step: Step) -> str:
    rows = count(abs(step.rows_in - step.rows_out), f"{step.channel} row")
    if step.name == "bad rows":
        return f"{rows} with faults set aside; see {REJECTED} beside the manifest."
    return f"{rows} {'removed' if step.rows_in > step.rows_out else 'added'} by {step.name}."
