"""The local backend: an instance is a process on this machine, under one supervisor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..common import machine
from ..common.aws import Account
from ..common.errors import Problem, refuse
from ..common.text import count
from ..config.spec import ClusterSpec, Spec
from ..data.datasets.dataset import Dataset
from ..data.datasets.transfer import download
from ..jobs.estimates.workload import Resources
from ..jobs.training.notices import varying_model
from ..jobs.training.params import TrainParams
from ..jobs.training.spec import JobSpec
from ..runtime.supervise import supervisor
from ..store.run_store import RunFiles
from . import load_cache, supervised
from .base import Backend, Capabilities, TrainingDryRun


class LocalScheduler(supervised.SupervisedScheduler):
    supervisor = supervisor.__name__

    @staticmethod
    def capabilities(cluster: ClusterSpec) -> Capabilities:
        cause = "--scheduler requires --on dask or --backend dask"
        scheduler = cause, "Add --backend dask, or leave this out."
        return Capabilities(supervised.sagemaker_options() | {"scheduler": scheduler})


class LocalPlanner(supervised.SupervisedPlanner):
    def __init__(self, spec: Spec, training: TrainParams, account: Account) -> None:
        instances = max(spec.instance_counts)
        unsupported = LocalScheduler.capabilities(spec.cluster).problems(spec.cluster)
        refuse([*unsupported, *_problems(training, instances)])
        machine.require_xgboost()
        self._threads = training.threads or machine.threads_each(instances)
        self.cluster = spec.cluster.model_copy(update={"threads": self._threads})
        self.set_root(spec, account)
        self._region = self.bucket.region() if self.bucket else None

    @staticmethod
    def candidate_resources(
        spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
    ) -> list[Resources]:
        return [_resources(instances, training.threads, dataset) for instances in counts]

    def accept(self, dataset: Dataset) -> Dataset:
        return dataset if self.bucket else download(dataset)

    def dry_run(self, job_spec: JobSpec, files: RunFiles) -> TrainingDryRun:
        location = self.location_of(job_spec.dataset)
        job = job_spec.worker_job(self._threads, "127.0.0.1", location, self.location_of)
        job = replace(job, gpu_slots=list(range(job.instances)))
        job = replace(job, region=self._region, profile=self._region and self.cluster.profile)
        cache = load_cache.folder_for(job_spec.dataset)
        job = replace(job, cache=str(cache) if cache else None)
        resources = _resources(job.instances, job.threads, job_spec.dataset)
        notices = list(varying_model(job, job_spec.training.strategy))
        return TrainingDryRun(
            job.to_dict(),
            job_spec.cluster,
            notices=notices,
            dataset=location,
            resources=resources,
            stage=lambda: self._stage(job_spec, cache),
            warm_cache=partial(load_cache.warm, job) if cache else None,
        )

    def _stage(self, job_spec: JobSpec, cache: Path | None) -> None:
        for dataset in (job_spec.dataset, *job_spec.folds):
            self.upload(dataset)
        if cache:
            load_cache.prepare(cache)


BACKEND = Backend(LocalScheduler, LocalPlanner)


def _resources(instances: int, threads: int | None, dataset: Dataset | None) -> Resources:
    resources = supervised.local_resources("this machine", instances, threads, startup=0.15)
    is_cached = bool(dataset and load_cache.is_warm(dataset))
    return resources.model_copy(update={"is_cached": is_cached})


def _problems(training: TrainParams, instances: int) -> Iterator[Problem]:
    if training.wants_gpu:
        place = f"-p device={training.params['device']}"
        if (gpus := machine.gpus()) < instances:
            cause = (
                "gpu_hist and device=cuda need a GPU for each instance: "
                f"this machine has {gpus or 'none'} for {count(instances, 'instance')}"
            )
            yield Problem(cause, place, "Use tree_method=hist with device=cpu.")
        elif not machine.xgboost_has_cuda():
            cause = "device=cuda needs an XGBoost that was built with CUDA"
            yield Problem(cause, place, "Install xgboost in place of xgboost-cpu.")
        elif instances > 1 and training.params["device"] != "cuda":
            yield Problem("instances cannot share one GPU", place, "Use device=cuda.")
