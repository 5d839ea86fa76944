"""The Datasets of a cross-validation: one for each fold, and one of all the rows."""

from collections.abc import Callable, Sequence

from ..common.aws import Account
from ..common.console import announce
from ..common.errors import Refused, refuse
from ..config.spec import DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_dataset, is_table
from ..jobs.training.params import TrainParams
from ..jobs.training.refit import fold_problems
from .provenance import may_exist, recipe_of

# The folds hold out rows of their own, and a topic's URL in a recipe has its offsets.
_LEFT_OUT = ("validation", "validation_where", "set_aside", "for_refit", "since")


def with_folds(
    data: DataSpec,
    spec: Spec,
    training: TrainParams,
    account: Account,
    dataset_of: Callable[[DataSpec], Dataset],
    folds_of: Callable[[DataSpec], list[Dataset]],
    made: Sequence[Dataset] = (),
) -> tuple[Dataset, list[Dataset]]:
    """The Dataset of all the rows, and the folds.

    Folds are made from the table, so that no encoding has seen a fold's validation rows.
    `folds_of` gives them and then the whole, from one reading. `made` are the folds that the same
    options have just given, along with the Dataset that `data` now names.
    """
    assert spec.tune
    count, saved = spec.tune.folds, spec.provenance
    if not is_table(data.source, account):
        given = dataset_of(data)
        searched = saved if saved and saved.dataset == given.id else None
        stored = [fold.location for fold in made] or (searched and searched.folds) or []
        if len(stored) == count and all(is_dataset(location, account) for location in stored):
            return given, [dataset_of(DataSpec(source=location)) for location in stored]
        _check_source_is_unchanged(given, dataset_of)
        recipe = recipe_of(given) | (searched.recipe if searched else {})
        if given.manifest.validation:
            announce([f"The folds take the place of the validation rows of {given.id}."])
        data = DataSpec.model_validate({k: v for k, v in recipe.items() if k not in _LEFT_OUT})
    refuse(list(fold_problems(data, training.decision, training.params)))  # a recipe may thin
    *folds, whole = folds_of(data)
    return whole, folds


def _check_source_is_unchanged(dataset: Dataset, dataset_of: Callable[[DataSpec], Dataset]) -> None:
    recipe = recipe_of(dataset) | {"shard_format": dataset.manifest.options.format}
    is_here = all(map(may_exist, recipe["source"]))
    if not is_here or _rows_of(dataset_of(DataSpec.model_validate(recipe))) != _rows_of(dataset):
        cause = "--folds requires the Dataset's source table, which has changed or is not here"
        raise Refused(cause, "--folds", "Give the table itself, with its options.")


def _rows_of(dataset: Dataset) -> object:
    """A key that is equal for Datasets of the same rows. Ids will not do, as releases differ."""
    manifest = dataset.manifest
    return [source.sha256 for source in manifest.sources], manifest.steps, manifest.features
