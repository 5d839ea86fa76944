"""Records a run's data and versions in its saved config, and compares them on replay."""

import platform
from collections.abc import Callable, Iterator, Sequence
from importlib import metadata
from typing import Any

from ..common import machine
from ..common.aws import Account
from ..common.errors import Refused
from ..common.text import listed
from ..common.version import __version__
from ..config.spec import DataSpec, Provenance, Spec
from ..data.datasets.dataset import Dataset, is_dataset, is_table
from ..data.datasets.inputs import plain_dates
from ..data.datasets.staleness import source_changes
from ..data.sources.resolver import unused_options
from ..store import workspace
from ..store.released.configs import with_released_defaults


def versions() -> dict[str, str]:
    return {
        "gbdtlaunch": __version__,
        "xgboost": machine.xgboost_release(),
        **{name: metadata.version(name) for name in ("numpy", "pyarrow", "polars")},
        "python": platform.python_version(),
    }


def recipe_of(dataset: Dataset) -> dict[str, Any]:
    """The config's data section that would make this Dataset again."""
    manifest = dataset.manifest
    recipe = manifest.command | {"source": manifest.tables("train"), "task": manifest.task}
    recipe.pop("since", None)  # a topic's URL here has its offsets
    recipe["shards"] = len(manifest.train)
    if len(validation := manifest.tables("validation")) == 1:
        recipe["validation"] = validation[0]
    recipe["earlier_classes"] = dataset.classes if manifest.task == "binary" else None
    calendars = [each.name for each in manifest.encoding.calendars]
    recipe["earlier_calendars"] = calendars if plain_dates(manifest.encoding) else None
    return recipe


def provenance_of(
    dataset: Dataset,
    instances: Sequence[int],
    derived: list[str],
    folds: Sequence[Dataset] = (),
    locate: Callable[[Dataset], str] = lambda dataset: dataset.location,
) -> Provenance:
    """`locate` gives where a Dataset is kept, which for a run in a bucket is the bucket."""
    # For a replay that is given the topic itself, and so has no offsets.
    since = {name: value for name, value in dataset.manifest.command.items() if name == "since"}
    return Provenance(
        dataset=dataset.id,
        location=locate(dataset),
        recipe=recipe_of(folds[0] if folds else dataset) | since,
        instances=list(instances),
        versions=versions(),
        machine=machine.description(),
        derived=derived,
        folds=[locate(fold) for fold in folds] or None,
        steps=steps.names if (steps := dataset.manifest.encoding.steps) else None,
    )


def names_saved_dataset(spec: Spec) -> bool:
    """Whether this is a saved config that has been given no other DATA."""
    source, saved = spec.data.source, spec.provenance
    # A frame would compare cell by cell.
    return saved is not None and isinstance(source, str) and source == saved.location


def data_for(spec: Spec, account: Account) -> DataSpec:
    """The data options of a saved config: its Dataset if that exists and no option changes it.

    Otherwise they are the saved recipe, with the changes applied.
    """
    data, saved = spec.data, spec.provenance
    if saved is None:
        return data
    is_saved = names_saved_dataset(spec)
    if is_saved:
        for location in [] if data.as_given() else _known_locations(saved):
            if is_dataset(location, account):
                return data.model_copy(update={"source": location})
        if lost := [name for name in saved.recipe["source"] if not may_exist(name)]:
            cause = f"the Dataset cannot be used, and its source ({lost[0]}) is not here"
            raise Refused(cause, saved.location, "Name the table or the Dataset, as DATA.")
    elif not is_table(data.source, account):
        return data
    if saved.steps and not (data.steps or data.prepared):
        cause = f"the run used the Python steps {listed(saved.steps)}, which no config can hold"
        remedy = "Pass the same steps=, or --prepared if the rows have been through them."
        raise Refused(cause, saved.location, remedy)
    changes = {name: getattr(data, name) for name in data.model_fields_set}
    if is_saved:
        del changes["source"]
    recipe = dict(with_released_defaults(saved.recipe))
    for option in unused_options(DataSpec.model_validate(recipe | changes)):
        recipe.pop(option, None)  # a file that is given in place of a database takes no query
    return DataSpec.model_validate(recipe | changes)


def _known_locations(saved: Provenance) -> list[str]:
    return [saved.location, str(workspace.home() / "datasets" / saved.dataset)]


def may_exist(name: str) -> bool:
    return "://" in name or workspace.absolute(name).exists()


def changes_since(
    saved: Provenance, dataset: Dataset, instances: Sequence[int], account: Account
) -> Iterator[str]:
    if dataset.id != saved.dataset:
        yield f"The data is not what it was: the Dataset is {dataset.id}, and was {saved.dataset}."
    for change in source_changes(dataset.manifest, account):
        yield f"{change} This trains on the rows of before; give DATA to train on today's."
    if list(instances) != saved.instances:
        now, then = (", ".join(map(str, counts)) for counts in (instances, saved.instances))
        yield f"The instance count is not what it was: it is {now}, and was {then}."
    if moved := [
        f"{name} is {version}, and was {saved.versions[name]}"
        for name, version in versions().items()
        if saved.versions.get(name, version) != version
    ]:
        yield f"The versions are not what they were: {'; '.join(moved)}."
