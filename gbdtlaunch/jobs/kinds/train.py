"""The kinds `train` and `search`, as a job whose shards are copied to each instance's disk."""

import math
from collections.abc import Sequence

from ...data.datasets.transfer import training_prefix
from ..definition import Input, JobDef
from ..training.spec import JobSpec

_SPARE_GB, _DISK_MARGIN = 5, 1.25


def job_def(job_spec: JobSpec, data: str, more: Sequence[Input], runs_our_worker: bool) -> JobDef:
    """`data` is the Dataset's location, and `more` are the inputs besides its shards."""
    dataset = job_spec.dataset
    # Our worker repeats rows itself. Another trainer reads stored copies of each shard.
    copies = 1 if runs_our_worker else job_spec.cluster.factor
    content_type = dataset.shard_format.content_type or "text/csv"  # our worker ignores it
    train = f"{data}/{training_prefix(copies)}"
    inputs = [Input("train", train, job_spec.replicates_training, content_type)]
    if dataset.manifest.validation:
        replicated = job_spec.replicates_validation
        inputs.append(Input("validation", f"{data}/validation/", replicated, content_type))
    return JobDef(
        id=job_spec.run + (f"-{job_spec.launch}" if job_spec.launch > 1 else ""),
        cluster=job_spec.cluster,
        disk_gb=lambda vcpus: _disk_gb(job_spec, runs_our_worker),
        inputs=[*inputs, *more],
        tags={"gbdtlaunch:dataset": dataset.id},
    )


def _disk_gb(job_spec: JobSpec, runs_our_worker: bool) -> int:
    """Room for the largest share that any assignment of shards could give an instance."""
    manifest, instances = job_spec.dataset.manifest, job_spec.cluster.instances
    share = sum(shard.bytes for fold in job_spec.folds for shard in fold.manifest.shards)
    for shards, copies, replicated in (
        (manifest.train, job_spec.cluster.factor, job_spec.replicates_training),
        (manifest.validation, 1, job_spec.replicates_validation),
    ):
        files = len(shards) * copies // (1 if replicated else instances)
        stored = files * max((shard.bytes for shard in shards), default=0)
        share += stored
        if runs_our_worker:  # it also keeps the parsed rows, and XGBoost's pages of them
            rows = files * max((shard.rows for shard in shards), default=0)
            parsed = job_spec.dataset.shard_format.parsed_bytes(rows, stored)
            matrices = max(1, len(job_spec.folds))
            share += parsed * (1 + 2 * matrices if job_spec.cluster.external_memory else 1)
    return math.ceil(_DISK_MARGIN * share / 1e9) + _SPARE_GB
