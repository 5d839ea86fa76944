"""A Plan: all that would happen, before any of it does."""

import copy
import json
import time
from pathlib import Path
from typing import Any

from .. import text
from ..backends import backend_named
from ..config.spec import DataSpec, ModelSpec, Spec
from ..data.dataset import Dataset
from ..runs import model
from ..runs.record import CONFIG, RUN_RECORD, RunRecord
from ..runs.run import Run
from ..storage import workspace
from ..worker.files import write_atomically
from ..worker.job import Job
from .assignment import assign
from .inputs import obtain_dataset
from .notices import job_notices
from .objectives import APPROXIMATE_METRICS, OBJECTIVES
from .settings import Settings, fit_to, settle


class Plan(text.ShownAsFacts):
    """One training, checked and ready. `plan()` makes it, and `submit()` starts it."""

    def __init__(self, dataset: Dataset, spec: Spec, settings: Settings) -> None:
        cluster, run_id = spec.cluster, workspace.new_id("run")
        backend = backend_named(cluster.backend)
        shared_cores = backend.shares_cores(cluster.instances, settings.threads)
        self._dataset = dataset
        self._folder = workspace.root(spec.data.to) / "runs" / run_id
        self._job = _job(run_id, self._folder, dataset, spec, settings, backend.tracker_host)
        self._spec = resolved(spec, dataset, settings)
        self._record = RunRecord(
            id=run_id,
            backend=cluster.backend,
            dataset=dataset.location,
            dataset_id=dataset.id,
            instances=cluster.instances,
            factor=cluster.factor,
            threads=settings.threads,
            shared_cores=shared_cores,
            rounds=settings.rounds,
            loss=_loss(settings, validated=self._job.validation is not None),
            notices=list(job_notices(cluster, settings, shared_cores)),
            request=backend.request(self._job),
        )
        self._run: Run | None = None

    @property
    def id(self) -> str:
        """The id that the Run will have."""
        return self._record.id

    @property
    def dataset(self) -> Dataset:
        return self._dataset

    @property
    def params(self) -> dict[str, Any]:
        """The final hyperparameters. The workers add `base_score` if it was not given."""
        return copy.deepcopy(self._job.params)

    @property
    def request(self) -> dict[str, Any]:
        """Exactly what `submit()` hands to the backend."""
        return copy.deepcopy(self._record.request)

    @property
    def notices(self) -> list[str]:
        return self._dataset.notices + self._record.notices

    def submit(self) -> Run:
        """Start the Run and return at once. A second call returns the same Run."""
        if self._run is None:
            # The record comes first: whatever happens next, the run can be found.
            record = self._record.model_copy(update={"submitted": time.time()})
            write_atomically(self._folder / CONFIG, self._spec.to_yaml().encode())
            record.save(self._folder / RUN_RECORD)
            self._run = Run(self._folder)
            backend_named(record.backend).submit(self._folder, record)
        return self._run

    def _run_to_end(self) -> Run:
        """Submit and wait. Ctrl-C stops the run."""
        try:
            return self.submit().wait()
        except KeyboardInterrupt:
            if self._run:
                self._run.stop()
            raise

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --dry-run --json` prints."""
        return {
            "run": self.id,
            "dataset": self._dataset.location,
            "request": self.request,
            "max_cost_usd": None,
            "notices": self.notices,
        }

    def _facts(self) -> dict[str, str]:
        job = self._job
        rows = max(map(job.train.rows_of, range(job.instances)))
        shards = text.count(len(job.train.assignment[0]) * job.train.copies, "shard")
        return {
            "Plan": self.id,
            "Dataset": self._dataset.location,
            "Instances": f"{job.instances} ({self._record.backend})",
            "Each": f"{text.count(job.threads, 'thread')}, {shards}, up to {rows:,} rows",
            "Rounds": str(job.rounds),
            "Params": json.dumps(job.params),
        }

    def __repr__(self) -> str:
        return f"<Plan {self.id}>"


def prepare(spec: Spec) -> tuple[Dataset, Settings]:
    """Check all of a spec, at every instance count in it, and shard its table if need be."""
    settings = settle(spec, backend_named(spec.cluster.backend))
    workspace.root(spec.data.to)
    dataset = obtain_dataset(spec.data, spec.instance_counts, settings.task)
    return dataset, fit_to(settings, dataset._manifest)


def resolved(spec: Spec, dataset: Dataset, settings: Settings) -> Spec:
    """The spec with nothing left to a default that could change."""
    params = settings.params.copy()
    if settings.early_stopping_rounds:
        params["early_stopping_rounds"] = settings.early_stopping_rounds
    return Spec(
        data=DataSpec(source=dataset.location),
        model=ModelSpec(rounds=settings.rounds, params=params),
        cluster=spec.cluster.model_copy(update={"threads": settings.threads}),
        sweep=spec.sweep,
    )


def _loss(settings: Settings, validated: bool) -> str:
    metrics, own = settings.params["eval_metric"], OBJECTIVES[settings.params["objective"]].loss
    return f"{'validation' if validated else 'train'}-{own if own in metrics else metrics[0]}"


def _job(
    run_id: str, folder: Path, dataset: Dataset, spec: Spec, settings: Settings, tracker_host: str
) -> Job:
    manifest, instances = dataset._manifest, spec.cluster.instances
    replicated = spec.cluster.distribution == "replicated"
    # Validation is divided only if every instance gets some and the metrics stay exact.
    whole_validation = (
        replicated
        or len(manifest.validation) < instances
        or not APPROXIMATE_METRICS.isdisjoint(settings.params["eval_metric"])
    )
    validation = assign(dataset, manifest.validation, instances, whole_validation)
    return Job(
        run=run_id,
        storage=str(folder),
        instances=instances,
        threads=settings.threads,
        tracker_host=tracker_host,
        train=assign(dataset, manifest.train, instances, replicated, spec.cluster.factor),
        validation=validation if manifest.validation else None,
        features=len(manifest.features),
        params=settings.params,
        rounds=settings.rounds,
        early_stopping_rounds=settings.early_stopping_rounds,
        feature_names=model.feature_names(manifest),
        model_attributes=model.attributes(manifest, run_id),
    )
