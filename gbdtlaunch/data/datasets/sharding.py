"""Shard a table into Datasets, or reuse equal ones that exist."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ...common.aws import Account
from ...common.console import announce, log
from ...common.errors import Refused
from ...common.executor import Executor, Threads
from ...config.arrays import Arrays
from ...config.spec import DataSpec, ShardFormatName
from ...config.values import SparseMatrix
from ...store import Stage, Storage, workspace
from ..sources.files import Channel, File
from ..sources.resolver import SourceResolver, without_unused_options
from . import counts
from .dataset import Dataset, intact
from .manifest import Manifest, StoredFormatName
from .reuse import Shortcut
from .transfer import commit, open_published, staging

if TYPE_CHECKING:
    from .builder import DatasetBuilder
    from .preparing import Prepared

_REUSING = "Reusing the equal Dataset that was made before."
_MANY_CELLS = 10_000_000


class Builder(Protocol):
    @property
    def id(self) -> str: ...

    def write(self, stage: Stage) -> Manifest: ...


# Takes a storage that workers can reach, a local scratch folder, and the files to be read.
OpenExecutor = Callable[[Storage, Path, Sequence[File]], AbstractContextManager[Executor]]


def on_this_machine(
    root: Storage, scratch: Path, files: Sequence[File]
) -> AbstractContextManager[Executor]:
    return nullcontext(Threads(scratch))


def make_datasets(
    spec: DataSpec,
    instances: Sequence[int],
    formats: Collection[ShardFormatName],
    root: Storage,
    account: Account,
    open_executor: OpenExecutor = on_this_machine,
    folds: int | None = None,
    with_whole: bool = False,
) -> list[Dataset]:
    """Shard a table for these instance counts, unless equal work has been done before.

    Returns one Dataset, or one for each of the `folds`. `with_whole` adds a last one of all the
    rows. `formats` are the shard formats that the job can read.
    """
    spec = without_unused_options(spec)
    if spec.set_aside and (folds or spec.names_validation):  # a replay with other options
        spec = spec.model_copy(update={"set_aside": None})
    if any(isinstance(each, Arrays | SparseMatrix) for each in spec.sources):
        from ..readers.formats.pairs import with_label  # loads numpy and Arrow

        spec = with_label(spec)
    counts.hold_out_option(spec, folds)
    counts.check_divides(spec.shards, instances)
    root.within("datasets").check_reachable()
    with workspace.temporary() as scratch:
        resolver, listed_at = SourceResolver(scratch, account, spec), time.time_ns()
        files: dict[Channel, list[File]] = {"train": resolver.resolve(spec.sources)}
        if spec.validation is not None and not isinstance(spec.validation, float):
            files["validation"] = resolver.resolve([spec.validation])
        notices = list(dict.fromkeys(resolver.notices))

        options = [sorted(formats), instances, notices, folds]
        wanted = range((folds or 1) + with_whole)
        shortcuts = [Shortcut(files, spec, [*options, each], root, listed_at) for each in wanted]
        datasets = [dataset for shortcut in shortcuts if (dataset := shortcut.find())]
        if len(datasets) == len(shortcuts):
            log.info(_REUSING)
            for dataset in datasets:
                dataset.storage.note_reuse()
        else:
            every, datasets = [file for each in files.values() for file in each], []
            with open_executor(root.within("datasets"), scratch, every) as executor:
                builders = _builders(files, spec, instances, formats, executor, notices, folds)
                for builder in islice(builders, len(wanted)):
                    dataset = build(builder, root, resolver.inputs)
                    dataset.manifest = dataset.manifest.with_notices(builder.notices)
                    datasets.append(dataset)
            for shortcut, dataset in zip(shortcuts, datasets, strict=True):
                shortcut.remember(dataset)
    announce(list(dict.fromkeys(notice for dataset in datasets for notice in dataset.notices)))
    if with_whole or not folds:
        workspace.remember_dataset(datasets[-1].location)
    return datasets


def _builders(
    files: Mapping[Channel, Sequence[File]],
    spec: DataSpec,
    instances: Sequence[int],
    formats: Collection[ShardFormatName],
    executor: Executor,
    notices: list[str],
    folds: int | None,
) -> Iterator["DatasetBuilder"]:
    """Yield a builder for each of the `folds`, if any, and then one for all the rows."""
    from .builder import DatasetBuilder  # these load numpy and Arrow
    from .fitting.several_targets import find_targets
    from .holdout.setting_aside import with_rows_set_aside
    from .holdout.splitter import Splitter
    from .lineage.leaks import SeenRows
    from .preparing import prepare

    prepared = prepare(files, spec, executor)
    format = _choose_format(prepared, spec.shard_format, formats)
    target = find_targets(prepared, spec)
    splitter = Splitter(prepared, target, spec, executor, folds)
    divisions, command = splitter.divisions(), spec.as_given()
    command.pop("set_aside", None)

    def builder(spec: DataSpec, *rest: Any) -> DatasetBuilder:
        return DatasetBuilder(prepared, target, spec, instances, format, executor, notices, *rest)

    def setting_aside(asked: DataSpec) -> DatasetBuilder:
        held, division = with_rows_set_aside(prepared, target, asked, splitter, instances, executor)
        share = {"set_aside": held.set_aside} if held.set_aside else {}
        return builder(held, division, command | share)

    if spec.set_aside:
        yield setting_aside(spec)
        return
    if not folds:
        try:
            only = builder(spec, divisions[0], command)
        except SeenRows as seen:
            only = _as_for_the_parent(spec, setting_aside, seen)
        yield only
        return
    command |= _implied_by_splitting(prepared, spec)
    whole = builder(spec, splitter.undivided, counts.for_all_rows(command))
    for division in divisions:
        yield builder(spec, division, command, whole.columns)
    yield whole


def _as_for_the_parent(
    spec: DataSpec, setting_aside: Callable[[DataSpec], "DatasetBuilder"], seen: Refused
) -> "DatasetBuilder":
    """Take the very table of a parent that set rows aside, by setting the same ones aside."""
    if not spec.names_validation:
        with suppress(Refused):
            builder = setting_aside(spec.model_copy(update={"set_aside": "auto"}))
            if builder.is_cross_fitted:
                builder.notices.append(
                    "This is the parent's own table, so the same rows are set aside for "
                    "validation, and the target encodings stay the parent's."
                )
                return builder
    raise seen


def _implied_by_splitting(prepared: "Prepared", spec: DataSpec) -> dict[str, Any]:
    """The options that make an unsplit table's columns read the same as in its folds.

    The column that divides the rows is never taken for the label, and --split-by reads strings as
    dates or numbers.
    """
    schema, roles = prepared.fitted.schema, prepared.fitted.roles
    implied: dict[str, Any] = {}
    if roles.label_guessed and roles.split and schema.header:
        implied["label"] = schema.label
    strings = {name for name, leaf in prepared.table.source.leaves if leaf.stored == "text"}
    for column in schema.inputs:
        is_parsed = column.name == roles.split_by and column.kind in ("number", "date")
        if is_parsed and column.name in strings and column.name not in roles.kinds:
            implied["types"] = spec.as_given().get("types") or {}
            implied["types"][column.name] = "calendar" if column.calendar else column.kind
    return implied


def _choose_format(
    prepared: "Prepared", given: ShardFormatName | None, formats: Collection[ShardFormatName]
) -> StoredFormatName:
    if prepared.fitted.schema.is_sparse:
        if given == "csv":
            cause = "the table is sparse, and CSV has a cell for every feature"
            raise Refused(cause, "--shard-format csv", "Leave it out.")
        return "sparse"
    # CSV shards can be read anywhere, but typed values would have to be printed. A large table's
    # text would be copied, checked and split into cells again, which costs more than parsing here.
    cells = sum(source.rows for source in prepared.sources) * prepared.fitted.schema.layout.width
    is_typed = not any(part.reader.delimiter for part in prepared.table.source.parts)
    prefers_binary = is_typed or cells >= _MANY_CELLS
    return given or ("binary" if prefers_binary and "binary" in formats else "csv")


def build(builder: Builder, root: Storage, inputs: Sequence[Path] = ()) -> Dataset:
    target = root.within(f"datasets/{builder.id}")
    with target.lock():
        if dataset := intact(target):
            log.info(_REUSING)
            target.note_reuse()
            return dataset
        with staging(target, inputs) as stage:
            commit(stage, target, builder.write(stage))
        return open_published(target)
