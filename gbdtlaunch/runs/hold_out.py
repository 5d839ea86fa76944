"""Sets rows aside for a search that was given neither validation rows nor folds."""

from ..common.aws import Account
from ..config.spec import DataSpec
from ..data.datasets.dataset import Dataset, is_dataset
from ..jobs.training.search import NoValidation
from ..store import Storage
from .preset import with_validation


def setting_aside(data: DataSpec, account: Account) -> DataSpec:
    """Have a table's rows set aside as it is read, so that no encoding sees their labels."""
    is_table = data.source is not None and not is_dataset(data.source, account)
    if not is_table or data.names_validation or data.set_aside:
        return data
    return data.model_copy(update={"set_aside": "auto"})


def with_rows_to_score(dataset: Dataset, root: Storage | None) -> Dataset:
    """The Dataset if it has validation rows, and otherwise a copy in `root` with some set aside."""
    if isinstance(found := with_validation(dataset, root), str):
        cause = f"a search needs validation rows to compare its trials, but {found}"
        remedy = "Hold some out with --validation 0.2, or cross-validate with --folds 5."
        raise NoValidation(cause, "--validation", remedy)
    return found
