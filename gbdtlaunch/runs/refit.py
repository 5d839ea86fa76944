"""Settles `--refit`, or its default, once the Dataset and the backend's mode are known."""

from collections.abc import Iterator
from dataclasses import replace

from ..backends import capabilities
from ..common.aws import Account, aws_errors_as_refused
from ..common.errors import refuse
from ..common.text import count, listed
from ..config.spec import ClusterSpec, DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_table
from ..data.datasets.manifest import Manifest
from ..jobs.training import refit
from ..jobs.training.params import TrainParams
from ..runtime.refit import ATTRIBUTE, growth
from .preset import uses_preset
from .provenance import names_saved_dataset


def for_refit(data: DataSpec, spec: Spec, training: TrainParams, account: Account) -> DataSpec:
    """Ask for a table to be sharded for a refit, if one is to follow.

    A saved Dataset that must be made again is made as it was.
    """
    is_fraction = isinstance(data.validation, float) or data.set_aside
    is_default = spec.model.refit is None and spec.tune and is_fraction
    follows = bool(training.refit or (is_default and not training.decision.needs_validation))
    if follows == bool(data.for_refit) or names_saved_dataset(spec):
        return data
    changed = data.model_copy(update={"for_refit": follows or None})
    return changed if is_table(data.source, account) else data


def with_refit(
    training: TrainParams,
    spec: Spec,
    manifest: Manifest,
    cluster: ClusterSpec,
    if_set_aside: bool,
) -> tuple[TrainParams, list[str]]:
    """The training with its refit settled, and the notices about that.

    `if_set_aside` is the default for a training whose rows were set aside. What refuses an explicit
    --refit only skips a default one.
    """
    # The user cannot know that the preset will spare no rows, or what a saved config asks for.
    if not manifest.validation and (uses_preset(spec) or spec.provenance):
        return replace(training, refit=False), []  # the one training has all the rows
    if training.refit:
        refuse(list(refit.data_problems(training.decision, manifest)))
    elif spec.model.refit is None and _is_default(spec, manifest, if_set_aside):
        if why := _why_skipped(training, manifest, cluster):
            return training, [f"The model is not refitted on the validation rows, as {why}."]
        training = replace(training, refit=True)
    return training, list(_unlearned(manifest)) if training.refit else []


def _is_default(spec: Spec, manifest: Manifest, if_set_aside: bool) -> bool:
    """Only rows that we chose are trained on unasked. Those that a user named are a test set."""
    is_searched_fraction = bool(spec.tune) and manifest.options.validation_fraction is not None
    is_ours = is_searched_fraction or (manifest.is_set_aside and if_set_aside)
    return is_ours and bool(manifest.validation)


def refit_facts(training: TrainParams, manifest: Manifest) -> dict[str, str]:
    if not training.refit:
        return {}
    trained, rows = (sum(s.rows for s in each) for each in (manifest.train, manifest.shards))
    rounds = count(training.rounds, "round")
    if training.early_stopping_rounds:
        rounds = f"{growth(trained, rows):.3g} x the best round, and at most {rounds}"
    return {"Refit": f"then on all {count(rows, 'row')}, for {rounds}"}


def refit_attributes(training: TrainParams, dataset: Dataset) -> dict[str, str]:
    """What tells `evaluate` and `--from` that the model has trained on the validation rows."""
    if not training.refit:
        return {}
    from ..data.datasets.lineage.sketching import sketch_validation  # loads Arrow

    with aws_errors_as_refused():
        return {ATTRIBUTE: sketch_validation(dataset).pack()}


def _unlearned(manifest: Manifest) -> Iterator[str]:
    """What a training on the whole table would learn, and a refit on the shards cannot."""
    if manifest.hold_out and (rows := manifest.hold_out.gap_rows):
        yield f"The refit leaves out the {count(rows, 'row')} in the gap, which no shard holds."
    if ids := [each.name for each in manifest.encoding.inputs if each.is_id]:
        yield (
            f"The refit keeps the encoding of {listed(ids)} that the training rows gave, so an id "
            "that only validation rows have stays unseen."
        )


def _why_skipped(training: TrainParams, manifest: Manifest, cluster: ClusterSpec) -> str | None:
    if why := capabilities(cluster).no_refit:
        return why[0]
    if training.strategy.changes_model:
        return f"{training.strategy.flags} does not support that"
    return next((each.cause for each in refit.data_problems(training.decision, manifest)), None)
