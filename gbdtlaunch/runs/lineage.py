"""Opens the earlier run, model or Dataset that `--like` or `--from` names."""

from collections.abc import Set
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..common import machine
from ..common.aws import Account
from ..common.console import announce
from ..common.errors import Error, Refused
from ..config.spec import DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_dataset, is_table
from ..data.datasets.inputs import shard_command
from ..data.datasets.manifest import MANIFEST
from ..jobs.record import RunRecord
from ..jobs.training.params import TrainParams
from ..jobs.training.parent import Parent
from ..runtime.run_directory import BEFORE_REFIT, MODEL, PARENT
from ..store.folder import sha256_of
from ..store.layout import RUN_RECORD
from ..store.run_store import RunFiles, RunStore
from ..store.s3 import is_s3
from .named_models import pin_model
from .run import find_model
from .since import with_since

if TYPE_CHECKING:
    from ..data.datasets.lineage.row_sketch import RowSketch
    from ..data.preprocess.template import Template


def with_parent(spec: Spec, *, store: RunStore) -> tuple[Spec, Parent | None]:
    """The spec with its parent's hyperparameters as defaults, and the parent, if it has one."""
    if (name := spec.model.from_) is None:
        return spec, None
    if (Path(name) / MANIFEST).exists():
        raise Refused("a Dataset has no model", f"--from {name}", "Name a run, or use --like.")
    machine.require_xgboost()
    from ..models.parent import read_parent  # loads XGBoost

    location = pin_model(name, store)
    parent = read_parent(path := find_model(location, store), f"--from {name}", store)
    if path.name == MODEL and not is_s3(location) and (run := store.at(path.parent)).is_remote:
        location = run.uri(MODEL)
    if is_s3(location):  # the record must not name this machine's copy
        parent = replace(parent, record=parent.record.model_copy(update={"model": location}))
    return parent.as_defaults(spec), parent


def with_template(
    data: DataSpec, account: Account, parent: Parent | None = None, *, store: RunStore
) -> DataSpec:
    """A table's options, with the roles and encodings of the parent, or else of `like`.

    It also opens what `since` names.
    """
    data = with_since(data, account, store)
    if not (data.like or parent) or not is_table(data.source, account):
        return data
    if parent:
        template, data = parent.template, data.model_copy(update={"like": parent.record.model})
    else:
        data = data.model_copy(update={"like": pin_model(data.like, store)})
        template = _open_template(str(data.like), account, store)
    return _with_sketch(template, account, store).applied_to(data)


def implied_by(spec: Spec, parent: Parent | None) -> Parent | None:
    """The parent to take encodings from: none with --like, but it outranks a recipe's `like`."""
    return None if spec.data.like else parent


def _open_template(name: str, account: Account, store: RunStore) -> "Template":
    from ..data.preprocess.template import Template  # loads Arrow

    place = f"--like {name}"
    if is_dataset(name, account):
        dataset = Dataset.at(name, account)
        tables = (dataset.id_tables() or b"").decode() or None
        manifest = dataset.manifest
        classes = manifest.label.classes
        return Template(
            manifest.encoding, manifest.task, classes, tables, place, [dataset.location]
        )
    machine.require_xgboost()
    from ..models.parent import read_template  # loads XGBoost

    return read_template(find_model(name, store), place, store)


def _with_sketch(template: "Template", account: Account, store: RunStore) -> "Template":
    """Add the sketch of the rows that fitted a target encoding, which earlier releases lack."""
    from ..data.datasets.lineage.leaks import (  # these load Arrow
        fitted_rows,
        target_columns,
        with_fitted_rows,
    )
    from ..data.preprocess.ids import pack

    if not target_columns(template.schema) or fitted_rows(template):
        return template
    if not (sketch := _sketch_from_datasets(template, account, store)):
        return template
    tables = with_fitted_rows(template.unpacked_id_tables(), template.schema, sketch)
    return replace(template, id_tables=pack(tables).decode())


def _sketch_from_datasets(
    template: "Template", account: Account, store: RunStore, passed: Set[str] = frozenset()
) -> "RowSketch | None":
    """Sketch the Dataset that fitted the encodings, found by following each `--like` back.

    `passed` has the ids of the Datasets visited so far, which guards against a cycle.
    """
    from ..data.datasets.lineage.leaks import sketch_of

    for location in template.datasets:
        with suppress(Error, OSError, ValueError):
            dataset = Dataset.at(location, account)
            if (like := dataset.manifest.command.get("like")) is None:
                return sketch_of(dataset)
            earlier = _open_template(like, account, store)
            if dataset.id not in passed and earlier.id_tables == template.id_tables:
                return _sketch_from_datasets(earlier, account, store, {*passed, dataset.id})
    return None


def check_continues(parent: Parent, dataset: Dataset, *, store: RunStore) -> None:
    if why := parent.difference(dataset):
        cause = f"the parent's trees would misread this Dataset: {why}"
        again = shard_command(dataset, {"like": parent.record.model})
        raise Refused(cause, dataset.location, f"Give the table in its place, or run: {again}")
    if dataset.manifest.version < 3 and "like" in dataset.manifest.command:
        _check_released_dataset(parent, dataset, store)


def check_validation_is_fresh(parent: Parent, training: TrainParams, dataset: Dataset) -> list[str]:
    """Refuse to decide by validation rows that the parent trained on, and warn of their scores."""
    if not (dataset.manifest.validation and parent.training_rows):
        return []
    from ..data.datasets.lineage.leaks import trained_share_of_validation  # loads Arrow

    if not (share := trained_share_of_validation(parent.training_rows, dataset)):
        return []
    cause = f"the parent was trained on an estimated {share:.0%} of the validation rows"
    remedy = "Validate on newer rows"
    if parent.is_refitted:
        remedy += f", or continue the {BEFORE_REFIT} in the folder of {parent.record.run}"
    if training.decision.needs_validation:
        place = " ".join(training.decision.flags)
        raise Refused(f"this needs rows that no tree has seen, and {cause}", place, f"{remedy}.")
    misleads = " and misleads early stopping" if training.early_stopping_rounds else ""
    return [f"{cause.capitalize()}, which flatters their scores{misleads}. {remedy}."]


def _check_released_dataset(parent: Parent, dataset: Dataset, store: RunStore) -> None:
    """Check for rows that fitted the parent's target encodings, as earlier releases did not."""
    from ..data.datasets.lineage.leaks import check_rows_are_new, sketch_of, target_columns

    if target_columns(parent.template.schema):
        here = [location for location in parent.template.datasets if "://" not in location]
        template = _with_sketch(replace(parent.template, datasets=here), Account(), store)
        channels = {"training": sketch_of(dataset), "validation": sketch_of(dataset, "validation")}
        announce(check_rows_are_new(template, channels))


def own_copy_of_parent(files: RunFiles) -> str | None:
    """The path of a run's copy of its parent model, if the original has changed or gone."""
    if not files.exists(PARENT):
        return None
    with suppress(OSError):
        parent = files.load(RUN_RECORD, RunRecord).parent
        if parent and sha256_of(Path(parent.model)) == parent.sha256:
            return None
    return str(files.local_file(PARENT))
