"""Open the Dataset that DATA names, or make one if DATA is a table."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ...common.aws import Account
from ...common.console import announce, log
from ...common.errors import Refused
from ...common.text import listed
from ...config.options import flag
from ...config.spec import DataSpec, ShardFormatName, Task
from ...store import Storage, workspace
from ...store.released.datasets import with_positive_class
from ..preprocess.fitting.calendars import is_monotone
from ..preprocess.schema import Schema
from . import counts
from .dataset import Dataset, is_table
from .sharding import OpenExecutor, build, make_datasets, on_this_machine


def obtain_dataset(
    spec: DataSpec,
    instances: Sequence[int],
    implied: Task | None,
    root: Storage,
    account: Account,
    formats: Collection[ShardFormatName] | None = None,
    open_executor: OpenExecutor = on_this_machine,
) -> Dataset:
    """Open a Dataset, or shard a table under `root`.

    `implied` is the objective's task, if an objective was given. `formats` are the shard formats
    that the job can read, or None if there is no job yet.
    A Dataset that exists may be in another, which `readable_as` converts.
    """
    with _naming_config_keys(spec):
        return _obtain(spec, instances, implied, root, account, formats or ["csv"], open_executor)


def obtain_folds(
    spec: DataSpec,
    folds: int,
    instances: Sequence[int],
    implied: Task | None,
    root: Storage,
    account: Account,
    formats: Collection[ShardFormatName] | None = None,
    open_executor: OpenExecutor = on_this_machine,
    with_whole: bool = False,
) -> list[Dataset]:
    """A Dataset for each fold of a table, with encodings fitted on that fold's training rows.

    `with_whole` adds a last one of all the rows, from the same reading of the table.
    """
    with _naming_config_keys(spec):
        if folds < 2:
            raise Refused("cross-validation needs two folds or more", "--folds", "Try --folds 5.")
        spec = with_task(spec, implied)
        if not is_table(spec.source, account):
            cause = "--folds requires a table, not a Dataset"
            raise Refused(cause, "--folds", "Name the table that the Dataset was made from.")
        datasets = make_datasets(
            spec, instances, formats or ["csv"], root, account, open_executor, folds, with_whole
        )
    return [readable_as(dataset, formats, root) for dataset in datasets]


@contextmanager
def _naming_config_keys(spec: DataSpec) -> Iterator[None]:
    try:
        yield
    except Refused as refusal:
        named = f"{refusal.place} {refusal.cause}"
        if keys := [f"data.{name}" for name in sorted(spec.inherited) if flag(name) in named]:
            refusal.remedy = f"The config sets {' and '.join(keys)}. {refusal.remedy}"
        raise


def with_task(spec: DataSpec, implied: Task | None) -> DataSpec:
    if isinstance(spec.source, str) and spec.source.endswith((".yaml", ".yml")):
        raise Refused("this is a config, not a table", spec.source, "Give it with --config.")
    if implied and spec.task and implied != spec.task:
        cause = f"the objective is for {implied}, and the task is {spec.task}"
        raise Refused(cause, "-p objective", "Leave out --task, or choose another objective.")
    return spec.model_copy(update={"task": implied}) if implied else spec


def readable_as(
    dataset: Dataset, formats: Collection[ShardFormatName] | None, root: Storage
) -> Dataset:
    """Return the Dataset, or a copy as text if the job reads only text. None accepts any format."""
    if not formats or "binary" in formats or dataset.shard_format.content_type:
        return dataset
    from .shards.conversion import conversion_of  # loads numpy and Arrow

    conversion, stored = conversion_of(dataset), dataset.shard_format.name
    reason = f"This job reads only {conversion.title}"
    announce([f"{reason}, so the {stored} shards of {dataset.id} are converted."])
    return build(conversion, root)


def _obtain(
    spec: DataSpec,
    instances: Sequence[int],
    implied: Task | None,
    root: Storage,
    account: Account,
    formats: Collection[ShardFormatName],
    open_executor: OpenExecutor,
) -> Dataset:
    fixed = with_task(spec, implied)
    if is_table(spec.source, account):
        return make_datasets(fixed, instances, formats, root, account, open_executor)[0]

    dataset = Dataset.at(spec.source or workspace.last_dataset(), account)
    if spec.source is None:
        log.info("Using the Dataset made last: %s", dataset.location)
    _check_fits(dataset, spec, instances, implied)
    dataset.verify()
    return _without_monotone_calendars(dataset, spec, root)


def _without_monotone_calendars(dataset: Dataset, spec: DataSpec, root: Storage) -> Dataset:
    """The Dataset, or a copy of it if a date that is to be monotone has calendar features."""
    schema = dataset.manifest.encoding
    dates = [each.name for each in schema.calendars if is_monotone(each.name, schema, spec)]
    if not dates or dataset.shard_format.name == "libsvm":  # its rows may end in a constant
        return dataset
    from .shards.calendar_removal import CalendarRemoval

    reason = f"The calendar features of {listed(dates)} would not be monotone"
    announce([f"{reason}, so {dataset.id} is copied without them."])
    return build(CalendarRemoval(dataset, dates), root)


def _check_fits(
    dataset: Dataset, spec: DataSpec, instances: Sequence[int], implied: Task | None
) -> None:
    manifest = dataset.manifest

    def refusal(cause: str, changes: Mapping[str, object], choice: str = "Run") -> Refused:
        return Refused(cause, dataset.location, f"{choice}: {shard_command(dataset, changes)}")

    given = {
        name: value
        for name, value in spec.as_given().items()
        if name not in spec.inherited or manifest.command.get(name) != value
    }
    if given := given | ({"steps": None} if spec.steps else {}):
        flags = ", ".join(map(flag, given))
        raise refusal(f"a Dataset never changes, so {flags} cannot apply to it", given)
    if implied and implied != manifest.task:
        cause = f"the objective is for {implied}, and the Dataset's task is {manifest.task}"
        raise refusal(cause, {"task": implied}, "Choose another objective, or run")
    shards = len(manifest.train)
    if any(shards % count for count in instances):
        divisors = ", ".join(map(str, manifest.instance_counts))
        changes = {"shards": None, "instances": ",".join(map(str, instances))}
        raise refusal(counts.uneven(shards, instances), changes, f"Choose from {divisors}, or run")


def plain_dates(schema: Schema) -> list[str]:
    """The dates that have no calendar features, which a new table's would get by default."""
    return [each.name for each in schema.inputs if each.kind == "date" and not each.calendar]


def shard_command(dataset: Dataset, changes: Mapping[str, object]) -> str:
    """The command that makes this Dataset again, with some options changed."""
    manifest = dataset.manifest
    root = dataset.root if dataset.root != str(workspace.home()) else None
    words = ["gbdtlaunch", "shard", *manifest.tables("train")]
    classes = manifest.label.classes or []
    options = with_positive_class(manifest.command, manifest.version, manifest.task, classes)
    if not changes.get("like") and (plain := plain_dates(manifest.encoding)):
        options = options | {"types": (options.get("types") or {}) | dict.fromkeys(plain, "date")}
    left_out = dict.fromkeys(["since", "set_aside", "for_refit"])
    for name, value in {**options, "to": root, **left_out, **changes}.items():
        if value is True or (value is False and name == "header"):
            words.append(flag(name if value else f"no_{name}"))
        elif isinstance(value, dict):
            words += [
                word for pair in value.items() for word in (flag(name), "{}={}".format(*pair))
            ]
        elif value is not None and value is not False:
            words += [
                flag(name),
                ",".join(map(str, value)) if isinstance(value, list) else str(value),
            ]
    return shlex.join(words)
