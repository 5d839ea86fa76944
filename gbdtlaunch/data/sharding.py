"""Table -> Dataset."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..config.spec import DataSpec
from ..console import announce, log
from ..storage import workspace
from ..storage.base import Storage
from ..storage.s3 import S3Prefix
from ..storage.upload import Upload
from . import counts
from .dataset import Dataset, intact
from .dealing import Dealer, Holdout, Split
from .layout import Layout, aligned_with, read_layout, with_label
from .manifest import MANIFEST, Channel, Label, Manifest, Options, SourceFile, Step, shard_names
from .publishing import exclusive, scratch, staged
from .source import Source
from .survey import Survey, survey
from .target import Target, check_validation_classes, describe_classes, find_target
from .transfer import finish_upload
from .writing import Watcher, write_shards

# Part of every id. Raise it when equal input and options would give other shards.
_RECIPE_VERSION = 1
_REUSING = "Reusing the equal Dataset that was made before."


@dataclass(frozen=True)
class _Recipe:
    """Everything that decides what the shards will hold."""

    tables: dict[Channel, Survey]
    target: Target
    options: Options
    held_rows: list[int] | None  # of each class, when validation is a fraction

    @property
    def id(self) -> str:
        tables = [
            (table.sha256, table.layout.data_start, table.layout.label)
            for table in self.tables.values()
        ]
        facts = [_RECIPE_VERSION, tables, self.target.task, self.options.model_dump()]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]

    @property
    def notices(self) -> list[str]:
        changes = [notice for name, table in self.tables.items() for notice in table.notices(name)]
        if absent := self.unvalidated_classes:
            changes.append(f"No validation row is of class {describe_classes(absent)}.")
        return self.target.notices + changes

    @property
    def unvalidated_classes(self) -> list[int | float]:
        rows = self.held_rows
        if "validation" in self.tables:
            rows = _class_rows(self.tables["validation"], self.target)
        pairs = zip(self.target.classes or [], rows or [], strict=False)
        return [value for value, count in pairs if not count]


def make_dataset(table: str, spec: DataSpec, instances: Sequence[int], root: Storage) -> Dataset:
    """Shard a table for these instance counts, unless equal work has been done before."""
    counts.check_divides(spec.shards, instances)
    if isinstance(root, S3Prefix):
        root.read(MANIFEST)  # a wrong bucket or key should show before the table is read
    recipe = _study(table, spec, instances)
    announce(recipe.notices)
    if isinstance(root, S3Prefix):
        dataset = _make_on_s3(recipe, root.within(f"datasets/{recipe.id}"))
    else:
        dataset = _make_in_folder(recipe, Path(root.uri(f"datasets/{recipe.id}")))
    workspace.remember_dataset(dataset.location)
    return dataset


def _make_in_folder(recipe: _Recipe, folder: Path) -> Dataset:
    with exclusive(folder):
        if existing := intact(str(folder)):
            log.info(_REUSING)
            return existing
        with staged(folder) as stage:
            _write(recipe, stage).save(stage / MANIFEST)
    return Dataset(folder)


def _make_on_s3(recipe: _Recipe, target: S3Prefix) -> Dataset:
    """Shards pass through the workspace, and their parts are uploaded as they are dealt."""
    folder = workspace.home() / "datasets" / recipe.id
    with exclusive(folder):
        if existing := intact(target.location, target.account):
            log.info(_REUSING)
            return existing
        with scratch(folder) as stage, Upload(stage, target) as upload:
            finish_upload(upload, target, _write(recipe, stage, upload.grew))
    dataset = Dataset._at(target.location, target.account)
    dataset.verify()
    return dataset


def _study(table: str, spec: DataSpec, instances: Sequence[int]) -> _Recipe:
    layout = with_label(read_layout(Source(table), spec.header), spec.label)
    layouts: dict[Channel, Layout] = {"train": layout}
    if isinstance(spec.validation, str):
        other = read_layout(Source(spec.validation), spec.header, like=layout)
        layouts["validation"] = aligned_with(other, layout)
    tables = {channel: survey(layout) for channel, layout in layouts.items()}

    target = find_target(tables["train"], spec.task)
    if "validation" in tables:
        check_validation_classes(tables["validation"], target)

    class_rows = _class_rows(tables["train"], target)
    fraction = spec.validation if isinstance(spec.validation, float) else None
    held_rows = counts.held_out_counts(class_rows, fraction, table) if fraction else None
    training_rows = sum(class_rows) - sum(held_rows or [])
    shards = counts.choose_shards(spec.shards, instances, training_rows, table)
    options = Options(shards=shards, order=spec.order, seed=spec.seed, validation_fraction=fraction)
    return _Recipe(tables, target, options, held_rows)


def _class_rows(table: Survey, target: Target) -> list[int]:
    if target.classes is None:
        return [table.labels.rows]
    return [table.labels.counts[value] for value in target.classes]


def _write(recipe: _Recipe, folder: Path, grew: Watcher | None = None) -> Manifest:
    options, target = recipe.options, recipe.target

    def dealer_for(class_rows: list[int]) -> Dealer:
        shards = min(options.shards, sum(class_rows))
        return Dealer(class_rows, shards, options.order, options.seed)

    shards, steps = [], []
    for channel, table in recipe.tables.items():
        class_rows = _class_rows(table, target)
        dealer: Dealer | Split
        if held := recipe.held_rows:
            kept = [rows - out for rows, out in zip(class_rows, held, strict=True)]
            train, validation = dealer_for(kept), dealer_for(held)
            dealer = Split(Holdout(class_rows, held, options.seed), train, validation)
            names = shard_names("train", train.shards) + shard_names(
                "validation", validation.shards
            )
            steps.append(Step(name="hold out", rows_in=sum(class_rows), rows_out=sum(kept)))
        else:
            dealer = dealer_for(class_rows)
            names = shard_names(channel, dealer.shards)
        shards += write_shards(table, target.classes, dealer, folder, names, grew)

    layout = recipe.tables["train"].layout
    return Manifest(
        id=recipe.id,
        task=target.task,
        label=Label(
            name=layout.label_name,
            position=layout.label,
            low=min(table.labels.low for table in recipe.tables.values()),
            high=max(table.labels.high for table in recipe.tables.values()),
            has_zero=any(table.labels.has_zero for table in recipe.tables.values()),
            classes=target.classes,
            unvalidated_classes=recipe.unvalidated_classes,
        ),
        features=layout.feature_names,
        options=options,
        sources=[_source_file(channel, table) for channel, table in recipe.tables.items()],
        steps=steps,
        notices=recipe.notices,
        train=shards[: options.shards],
        validation=shards[options.shards :],
    )


def _source_file(channel: Channel, table: Survey) -> SourceFile:
    source = table.layout.source
    return SourceFile(
        channel=channel,
        name=str(source.path),
        bytes=source.size,
        sha256=table.sha256,
        rows=table.labels.rows,
        header=table.layout.names is not None,
    )
