"""The Dask backend: instances are Dask workers, under a supervisor on this machine."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...common import machine, text
from ...common.aws import Account
from ...common.errors import Problem, Refused, refuse
from ...config.spec import ClusterSpec, Spec
from ...data.datasets.dataset import Dataset
from ...jobs.estimates.workload import Resources
from ...jobs.training.notices import varying_model
from ...jobs.training.params import TrainParams
from ...jobs.training.spec import JobSpec
from ...store import Storage, open_storage
from ...store.run_store import RunFiles
from .. import supervised
from ..base import Backend, Capabilities, TrainingDryRun
from . import cluster, security, tasks
from .cluster import Node

_ASSUMED_GBIT = 1.0
_SHARE = (
    "Put the Dataset where every worker can read it, with --to a shared folder or s3://. "
    "Workers use their own AWS credentials, and --profile if they have a profile of that name."
)
_PLAIN_COLLECTIVE = (
    "TLS covers Dask's connections. XGBoost's own, on which the workers exchange histograms and "
    "bin edges, are not encrypted."
)


class DaskScheduler(supervised.SupervisedScheduler):
    supervisor = f"{__package__}.supervisor"

    @staticmethod
    def capabilities(cluster: ClusterSpec) -> Capabilities:
        return Capabilities(supervised.sagemaker_options())

    def environment(self) -> Mapping[str, str]:
        profile = self.record.cluster.profile
        return security.child_environment() | ({"AWS_PROFILE": profile} if profile else {})


class DaskPlanner(supervised.SupervisedPlanner):
    def __init__(self, spec: Spec, training: TrainParams, account: Account) -> None:
        refuse(DaskScheduler.capabilities(spec.cluster).problems(spec.cluster))
        cluster.require_dask()
        self._account, self._scheduler = account, spec.cluster.scheduler
        self._nodes = self._find_nodes(instances := max(spec.instance_counts))
        threads = training.threads or min(node.threads for node in self._nodes)
        self.cluster = spec.cluster.model_copy(update={"threads": threads})
        self.set_root(spec, account)
        slots = zip(cluster.gpu_slots(self._nodes), self._nodes, strict=True)
        if training.wants_gpu and any(slot >= node.gpus for slot, node in slots):
            cause = f"device=cuda needs a GPU for each of {text.count(instances, 'worker')}"
            raise Refused(cause, "-p device", "Use device=cpu, or workers with GPUs.")

    @staticmethod
    def candidate_resources(
        spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
    ) -> list[Resources]:
        cluster.require_dask()
        if not spec.cluster.scheduler:
            return [_resources(spec.cluster, _local_nodes(n), training.threads) for n in counts]
        with cluster.connected(spec.cluster.scheduler) as client:
            most = min(max(counts), len(client.nthreads()))
            nodes = cluster.select_workers(client, max(most, min(counts)))
        return [_resources(spec.cluster, nodes[:n], training.threads) for n in counts if n <= most]

    def _find_nodes(self, instances: int) -> list[Node]:
        if not self._scheduler:
            machine.require_xgboost()
            security.own_cluster_options()  # refuses now, rather than in the supervisor
            return _local_nodes(instances)
        with cluster.connected(self._scheduler) as client:
            return cluster.select_workers(client, instances)

    def root_for_copy(self, dataset: Dataset) -> Storage | None:
        """A cluster's workers may not see the workspace, but they do see the Dataset's folder."""
        if self.to or not self._scheduler:
            return super().root_for_copy(dataset)
        is_writable = (
            dataset.storage.local_path and dataset.root and os.access(dataset.root, os.W_OK)
        )
        return open_storage(str(dataset.root), self._account) if is_writable else None

    def accept(self, dataset: Dataset) -> Dataset:
        self._location = self.location_of(dataset)
        self._region = open_storage(self._location, self._account).region()
        if self._location == dataset.location:
            self._check_readable(dataset)
        return dataset

    def _check_readable(self, dataset: Dataset) -> None:
        if not self._scheduler:
            return
        shards = dataset.manifest.shards
        uris = [f"{self._location}/{shard.path}" for shard in (shards[0], shards[-1])]
        problems = []
        with cluster.connected(self._scheduler) as client:
            for node in self._nodes:
                try:
                    fault = cluster.run_on_worker(
                        client,
                        node.address,
                        tasks.unreadable,
                        uris,
                        self._region,
                        self.cluster.profile,
                        seconds=2 * cluster.ANSWER_SECONDS,
                    )
                except OSError:
                    fault = f"{uris[0]} (no answer came)"
                if fault:
                    problems.append(
                        Problem(f"the worker cannot read {fault}", node.address, _SHARE)
                    )
        refuse(problems)

    def dry_run(self, job_spec: JobSpec, files: RunFiles) -> TrainingDryRun:
        nodes, threads = self._nodes[: job_spec.cluster.instances], self.cluster.threads or 1
        job = job_spec.worker_job(threads, nodes[0].ip, self._location, self.location_of)
        job = replace(job, region=self._region, profile=self._region and self.cluster.profile)
        notices = list(varying_model(job, job_spec.training.strategy))
        if len(nodes) > 1 and nodes[0].address.startswith("tls://"):
            notices.append(_PLAIN_COLLECTIVE)
        return TrainingDryRun(
            job.to_dict(),
            job_spec.cluster,
            dataset=self._location,
            resources=_resources(job_spec.cluster, nodes, threads),
            stage=lambda: self._stage(job_spec),
            notices=notices,
            facts={"Scheduler": self._scheduler or "one of its own, on this machine"},
            context={"workers": [n.address for n in nodes]},
        )

    def _stage(self, job_spec: JobSpec) -> None:
        for dataset in (job_spec.dataset, *job_spec.folds):
            self.upload(dataset)
        if self._location != job_spec.dataset.location:  # `accept` could not check it yet
            self._check_readable(job_spec.dataset)


BACKEND = Backend(DaskScheduler, DaskPlanner)


def _local_nodes(instances: int) -> list[Node]:
    here = {name: fact for name, fact in tasks.describe().items() if name != "versions"}
    return [Node("", "127.0.0.1", machine.threads_each(instances), **here)] * instances


def _resources(spec: ClusterSpec, nodes: Sequence[Node], threads: int | None) -> Resources:
    """The resources of the weakest worker, which the others wait for."""
    if not spec.scheduler:
        return supervised.local_resources("Dask on this machine", len(nodes), threads, startup=2.5)
    threads = threads or min(node.threads for node in nodes)
    machines, containers = Counter(n.machine for n in nodes), Counter(n.container for n in nodes)
    cores = min(
        min(n.cores / containers[n.container], n.machine_cores / machines[n.machine]) for n in nodes
    )
    is_one_host = len({node.ip for node in nodes}) == 1
    return Resources(
        platform=f"the Dask cluster at {spec.scheduler}",
        instances=len(nodes),
        threads=threads,
        cores=min(threads, cores),
        memory_bytes=min(
            min(n.process_bytes, n.container_bytes // containers[n.container]) for n in nodes
        ),
        startup_seconds=0.9,
        gbit=spec.bandwidth or (None if is_one_host else _ASSUMED_GBIT),
        shared_cores=threads > cores,
        is_here=set(machines) == {tasks.describe()["machine"]},
    )
