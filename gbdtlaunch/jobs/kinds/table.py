"""The kinds `shard` and `predict`: jobs that read a raw table on a Dask cluster of their own."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...common import text
from ...common.aws import Account
from ...common.bundle import Bundle
from ...common.errors import Refused
from ...config.spec import DataSpec, Spec
from ...data.sources.files import File
from ...data.sources.resolver import SourceResolver, source_of
from ...store import workspace
from ...store.s3 import is_s3
from ..definition import JobDef, Needs, Task
from ..record import Kind

MODEL = "model.ubj"  # in the code bundle: the model to score with, or the one that --like names

_ENTRIES = "gbdtlaunch.api.table_host"  # has a function for each kind
_SPARE_GB = 30
# Guesses at how many times larger a file is as CSV.
_EXPANSION = {".gz": 10, ".zst": 10, ".bz2": 10, ".parquet": 5, ".arrow": 3, ".feather": 3}


def check_has_no_steps(data: DataSpec) -> None:
    if data.steps:
        remedy = "Use --where, --sample or --dedup, or run the steps with on='dask'."
        raise Refused("Python steps cannot be sent to a remote job", "steps", remedy)


def readable_files(sources: Sequence[Any], account: Account, on: str | None) -> list[File]:
    """List the table's files, and refuse a table that the job's instances cannot read."""
    option = f"--on {on}"
    for source in sources:
        # A billed source is here only in a dry run, and refuses that itself.
        if not (isinstance(source, str) and (is_s3(source) or source_of(source).is_billed)):
            place = source if isinstance(source, str) else option
            remedy = f"Name a table in s3://, or leave out {option}."
            raise Refused(f"{option} requires a table in S3", place, remedy)
    with workspace.temporary() as scratch:
        files = SourceResolver(scratch, account).resolve(sources)
    if any(file.allows_missing_columns for file in files):
        raise Refused("the job's image cannot read a Delta table", option, "Use --on dask.")
    if any(file.fetch for file in files):
        raise Refused("the job's image cannot read an Iceberg table", option, "Use --on dask.")
    return files


def job_def(
    kind: Kind,
    spec: Spec,
    files: Sequence[File],
    options: Mapping[str, Any],
    model: bytes | None = None,
    shards: int | None = None,
) -> JobDef:
    """Define a job that calls the verb `kind` with `options`. `shard` writes `shards` files."""
    instances = spec.cluster.workers or 1
    return JobDef(
        id=workspace.new_id(kind),
        cluster=spec.cluster.model_copy(
            update={"backend": spec.cluster.on, "instances": instances}
        ),
        disk_gb=partial(_disk_gb, files, instances, shards),
        root=spec.data.to,
        task=Task(entry=f"{_ENTRIES}:{kind}", sources=spec.data.sources, options=dict(options)),
        code=lambda: Bundle.of_package("gbdtlaunch") | ({MODEL: model} if model else {}),
        needs=Needs(reads=[file.name for file in files], writes=options.get("out")),
        facts={"Table": text.size(sum(file.size for file in files))},
    )


def _disk_gb(files: Sequence[File], instances: int, shards: int | None, vcpus: int) -> int:
    """Room for twice an instance's share of the table, and for the largest file unpacked."""
    sizes = [file.size * _EXPANSION.get(Path(file.name).suffix, 1) for file in files]
    # Each vCPU joins a whole shard on the disk, and Dask may fill one instance before the next.
    share = max(1 / instances, min(vcpus / shards, 1) if shards else 0)
    return _SPARE_GB + math.ceil((2 * share * sum(sizes) + max(sizes)) / 1e9)


def result_facts(result: Mapping[str, Any]) -> dict[str, str]:
    """The rows that `status` shows for the job's result."""
    facts = {"Dataset": result.get("dataset"), "Predictions": result.get("out")}
    facts["Rows"] = f"{result['rows']:,}"
    facts |= {name: text.score(value) for name, value in (result.get("scores") or {}).items()}
    return {name: value for name, value in facts.items() if value}
