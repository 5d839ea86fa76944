"""Script mode: our worker, shipped into AWS's image as an archive. The job needs no internet."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .... import runtime
from ....common.bundle import Bundle
from ....common.errors import Problem
from ....config.spec import ClusterSpec, DataSpec
from ....jobs.definition import Input
from ....jobs.training.functions.checking import image_problems
from ....jobs.training.notices import varying_model
from ....jobs.training.params import TrainParams
from ....jobs.training.spec import JobSpec
from ....runtime.job import Job
from ....runtime.run_directory import RunDirectory
from ....runtime.supervise.sagemaker import LIBRARIES, PEER_WAIT_VARIABLE
from ....store.s3 import S3Prefix
from ...base import Capabilities
from ..account.instances import InstanceType
from ..images import NEWEST_XGBOOST
from ..libraries import search_libraries
from .resources import STARTUP_SECONDS

_ARCHIVE, _PACKAGE = "sourcedir.tar.gz", "gbdtlaunch_worker"
_ENTRY = f"""from pathlib import Path

from {_PACKAGE}.supervise.sagemaker import main

main(Path(__file__).resolve().with_name("job.json"))
"""
# The image pip-installs every archive, and would otherwise fetch setuptools. "0" turns it off.
OFFLINE = {"PIP_NO_BUILD_ISOLATION": "0", "PIP_NO_INDEX": "1"}
# The images point TEMP at the small system disk. TMPDIR outranks it, and /tmp is the job's volume.
_SCRATCH = {"TMPDIR": "/tmp"}
# What a user's function finds in every image that script mode runs on.
_PYTHON, _INSTALLED = (3, 10), ("numpy", "scipy", "pandas", "pyarrow", "sklearn", "xgboost")
_SLOW_START_SECONDS = 15 * 60  # what AWS's own container allows for a host's name to resolve
_SLOW_DOWNLOAD_BYTES_PER_SECOND = 50e6  # about a third of the rate in AWS's guide


class Script:
    capabilities = Capabilities(
        {"scheduler": ("--scheduler requires --on dask or --backend dask", "Add --backend dask.")},
        xgboost=NEWEST_XGBOOST,
    )

    def __init__(self, version: str, kind: InstanceType) -> None:
        self._version, self._kind = version, kind

    def problems(self, cluster: ClusterSpec, training: TrainParams) -> Iterator[Problem]:
        """Script mode's refusals. None depends on the Dataset, as our worker reads any."""
        version, kind, place = self._version, self._kind, f"--instance-type {self._kind.name}"
        if version < "3":
            cause = f"our worker needs XGBoost 3, and the image is {version}"
            yield Problem(cause, "--image-version", "For script mode, use image 3.2-0 or 3.0-5.")
        elif version < "3.1" and training.parent and training.parent.has_several_intercepts:
            cause = f"the parent has an intercept for each output, which {version} would lose"
            yield Problem(cause, "--image-version", "Use 3.2-0.")
        if training.wants_gpu and not kind.has_accelerator:
            cause = "device=cuda needs a GPU, and this type has none"
            yield Problem(cause, place, "Use a type such as ml.g5.xlarge, or device=cpu.")
        elif kind.has_accelerator and not kind.has_one_gpu:
            cause = "a worker uses one NVIDIA GPU on each instance; the rest would idle"
            yield Problem(cause, place, "Use several instances of a type such as ml.g5.xlarge.")
        elif kind.has_accelerator and not training.wants_gpu:
            cause = "without device=cuda, our worker would leave the GPU idle"
            yield Problem(cause, place, "Add -p device=cuda, or use a CPU type.")
        yield from image_problems(training.functions, _PYTHON, _INSTALLED)
        yield from self.capabilities.problems(cluster)

    def table_problems(self, data: DataSpec) -> Iterator[Problem]:
        yield from ()

    def inexact_metrics(self, training: TrainParams) -> list[str]:
        return []

    def inputs(self, storage: str) -> list[Input]:
        return [Input("code", f"{storage}/code/")]

    def request_parts(self, job_spec: JobSpec, storage: str) -> dict[str, Any]:
        """The job's settings are in the code archive, as the image rewrites hyperparameters."""
        switches = {
            "sagemaker_program": "entry.py",
            "sagemaker_submit_directory": f"/opt/ml/input/data/code/{_ARCHIVE}",
        }
        return {
            "HyperParameters": {name: json.dumps(value) for name, value in switches.items()},
            "Environment": OFFLINE
            | _SCRATCH
            | {PEER_WAIT_VARIABLE: str(_peer_wait_seconds(job_spec))},
            "CheckpointConfig": {"S3Uri": f"{storage}/checkpoints/"},
        }

    def stage(self, job_spec: JobSpec, data: S3Prefix, root: S3Prefix) -> None:
        parent = job_spec.training.parent
        content = archive(_job(job_spec), parent.content if parent else None)
        root.write(f"runs/{job_spec.run}/code/{_ARCHIVE}", content)

    def notices(self, job_spec: JobSpec) -> Iterator[str]:
        return varying_model(_job(job_spec), job_spec.training.strategy)


def _peer_wait_seconds(job_spec: JobSpec) -> int:
    """How long a host waits for the others, which may still be downloading their shards."""
    start = max(_SLOW_START_SECONDS, job_spec.silence_seconds)
    return round(start + _slow_download_seconds(job_spec))


def _slow_download_seconds(job_spec: JobSpec) -> float:
    manifest, hosts = job_spec.dataset.manifest, job_spec.cluster.instances
    share = sum(
        sum(shard.bytes for shard in shards) / (1 if replicated else hosts)
        for shards, replicated in (
            (manifest.train, job_spec.replicates_training),
            (manifest.validation, job_spec.replicates_validation),
        )
    )
    share += sum(shard.bytes for fold in job_spec.folds for shard in fold.manifest.shards)
    return share / _SLOW_DOWNLOAD_BYTES_PER_SECOND


def _job(job_spec: JobSpec) -> Job:
    """The hosts fill in their threads, their folders and the tracker's address."""
    job = job_spec.worker_job(job_spec.training.threads or 0, "", ".", lambda fold: ".")
    # The image and the data are downloaded on billed time, within the runtime limit.
    startup = STARTUP_SECONDS + _slow_download_seconds(job_spec)
    search = job.search and replace(job.search, startup_seconds=startup)
    return replace(job, storage="", max_seconds=None, search=search)


def archive(job: Job, parent: bytes | None = None) -> bytes:
    files = {"entry.py": _ENTRY.encode(), "job.json": json.dumps(job.to_dict()).encode()}
    if job.search:
        files[LIBRARIES] = search_libraries()
    if parent:
        files[RunDirectory(".").parent.name] = parent
    return (Bundle.of_package(runtime.__name__, renamed=_PACKAGE) | files).tar_gz()
