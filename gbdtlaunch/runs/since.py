"""Finds where the Dataset or run that `--since` names stopped reading."""

from ..common.aws import Account
from ..common.errors import Refused
from ..config.options import spec_of
from ..config.spec import DataSpec
from ..config.stored import stored_config
from ..data.datasets.dataset import Dataset, is_dataset
from ..data.sources.kafka.source import start_time
from ..data.sources.resolver import unused_options
from ..store.layout import RUN_RECORD
from ..store.run_store import RunStore
from .named_models import run_named
from .run import Run, find_model


def with_since(data: DataSpec, account: Account, store: RunStore) -> DataSpec:
    """The options, with the tables that `since` read. A topic's URL there has its offsets."""
    if data.since is None or "since" in unused_options(data) or start_time(data):
        return data
    if is_dataset(data.since, account):
        manifest = Dataset.at(data.since, account).manifest
        tables = [*manifest.tables("train"), *manifest.tables("validation")]
    else:
        tables = _tables_of_run(data.since, store)
    return data.model_copy(update={"earlier_tables": tuple(tables)})


def _tables_of_run(name: str, store: RunStore) -> list[str]:
    """They come from its saved config, as its Dataset may have been cleaned away."""
    try:
        files = store.find(run_named(name, store))
    except Refused as refusal:
        remedy = f"Give a time such as 2026-03-01T06:00Z, a Dataset or a run. {refusal.remedy}"
        raise Refused(refusal.cause, f"--since {name}", remedy) from None
    if files.record_name == RUN_RECORD:
        find_model(Run(files), store)  # refuses a run with no model, which has learned no message
    saved = spec_of(stored_config(files)).provenance
    tables = [*saved.recipe["source"], saved.recipe.get("validation")] if saved else []
    return [table for table in tables if isinstance(table, str)]
