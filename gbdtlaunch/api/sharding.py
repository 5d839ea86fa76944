"""The verb `shard`."""

from functools import partial
from typing import Unpack

from ..backends.executors import check_placement, open_executor, runs_as_job
from ..common.aws import Account, aws_errors_as_refused
from ..config.spec import Spec
from ..data.datasets.dataset import Dataset
from ..data.datasets.inputs import obtain_dataset
from ..data.datasets.transfer import publish
from ..runs.ending import open_store
from ..runs.lineage import with_template
from ..store import open_root
from ..store.run_store import RunStore
from . import table_jobs, unloading
from .arguments import Counts, Data
from .keywords import ShardOptions
from .signatures import with_options
from .uploads import upload_target


@with_options
def shard(
    data: Data | None = None,
    *,
    instances: Counts | None = None,
    yes: bool = False,
    **options: Unpack[ShardOptions],
) -> Dataset:
    """Check a table and divide its rows into balanced shards.

    Args:
        data: Files, globs, folders or s3:// locations; a database's URL, or a cursor; a pandas or
            polars DataFrame; a LazyFrame; any Arrow stream; `(X, y)`, where X is an array, a frame
            or a sparse matrix; or, with `to`, a Dataset to upload. By default the config's.
        instances: Instance counts that the shard count must suit.
        yes: Allow a billed job on SageMaker, as `max_cost` does, or an Athena query.

    Returns:
        The Dataset. An equal one that is already stored is reused.

    Raises:
        Refused: The table or an option has a fault. Nothing has been written.

    Example:
        >>> dataset = gbdtlaunch.shard("data.csv", label="label", validation=0.2)
    """
    spec = table_jobs.shard_spec(data, instances, options)
    spec = unloading.for_sharding(spec, open_store(options), lambda _: yes)
    if runs_as_job(spec.cluster):
        return table_jobs.dataset_of(table_jobs.plan_shard(spec, open_store(options)).launch(yes))
    return shard_here(spec, open_store(options))


def shard_here(spec: Spec, store: RunStore) -> Dataset:
    """Shard in this process, or on the Dask workers that it leads."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    with aws_errors_as_refused():
        to, key = upload_target(spec, account)
        root = open_root(to, account, key)
        check_placement(spec.cluster)
        executor = partial(open_executor, spec.cluster)
        data = with_template(spec.data, account, store=store)
        dataset = obtain_dataset(data, spec.instance_counts, None, root, account, None, executor)
        return publish(dataset, root) if to else dataset
