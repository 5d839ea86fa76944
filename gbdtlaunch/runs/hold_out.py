"""Chooses the Dataset for the preset or a search, where no option names validation rows."""

from collections.abc import Iterator

from ..common import text
from ..common.aws import Account
from ..config.spec import DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_table
from ..data.datasets.manifest import Manifest
from ..data.datasets.sharding import build
from ..data.datasets.transfer import download
from ..jobs.training.params import TrainParams
from ..jobs.training.search import NoValidation
from ..store import Storage
from .provenance import names_saved_dataset

_MOST_COPIED_BYTES = 2**31


def for_search(data: DataSpec, spec: Spec, account: Account) -> DataSpec:
    """Have a table's rows set aside as it is read, so that no encoding sees their labels."""
    # A saved recipe with no validation rows is that of a Dataset which was then copied.
    if not _needs_rows_to_score(spec) or names_saved_dataset(spec):
        return data
    if not is_table(data.source, account) or data.names_validation or data.set_aside:
        return data
    return data.model_copy(update={"set_aside": "auto"})


def with_needed_rows(
    dataset: Dataset, spec: Spec, training: TrainParams, root: Storage | None
) -> Dataset:
    """The Dataset, or a copy in `root` with the rows that a search, or its best run, sets aside."""
    if _needs_rows_to_score(spec):
        if isinstance(found := with_validation(dataset, root), str):
            cause = f"a search needs validation rows to compare its trials, but {found}"
            raise NoValidation(cause, "--validation", "Hold some out with --validation 0.2.")
        return found
    if names_saved_dataset(spec) and training.refit:
        return as_it_ran(dataset, root)
    return dataset


def _needs_rows_to_score(spec: Spec) -> bool:
    return bool(spec.tune and not spec.tune.folds)


def as_it_ran(saved: Dataset, root: Storage | None) -> Dataset:
    """A saved config's Dataset, with its rows set aside again if the run trained on a copy."""
    copy = with_validation(saved, root)
    return copy if isinstance(copy, Dataset) else saved


def with_validation(dataset: Dataset, root: Storage | None) -> Dataset | str:
    """The Dataset or a copy with rows set aside, or else the reason why it can have none."""
    manifest, too_few = dataset.manifest, "the table has too few rows to set some aside"
    if manifest.validation:
        return dataset
    has_targets = any(each.kind == "target" for each in manifest.encoding.inputs)
    size = sum(shard.bytes for shard in manifest.train)
    for why, applies in {
        "its target encodings have seen every label": has_targets and not manifest.training_rows,
        f"it is too large to copy ({text.size(size)})": size > _MOST_COPIED_BYTES,
        "its libsvm shards must keep their width": manifest.options.format == "libsvm",
        "the workers could not read a copy without --to": root is None,
    }.items():
        if applies:
            return f"the Dataset has no validation rows, and {why}; shard it with --validation"
    from ..data.datasets.shards.setting_aside import SettingAside  # loads numpy and Arrow

    assert root
    copy = SettingAside(download(dataset))
    return build(copy, root) if copy.is_possible() else too_few


def set_aside_notices(manifest: Manifest, training: TrainParams, by: str) -> Iterator[str]:
    if manifest.is_set_aside:
        held, rows = (sum(s.rows for s in each) for each in (manifest.validation, manifest.shards))
        fate = "The model is then refitted on all" if training.refit else "No tree is grown on them"
        yield f"The {by} set aside {held:,} of {text.count(rows, 'row')} for validation. {fate}."
