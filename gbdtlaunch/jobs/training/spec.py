"""The job spec: everything that a backend needs for one training."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...config.spec import ClusterSpec
from ...data.datasets.dataset import Dataset
from ...data.datasets.manifest import Shard
from ...runtime.job import Channel, Fold, Job, ShardFile
from .params import TrainParams
from .search import SearchSpec


@dataclass(frozen=True)
class JobSpec:
    run: str
    folder: Path
    dataset: Dataset
    cluster: ClusterSpec
    training: TrainParams
    inexact_metrics: list[str]  # the metrics that this backend can only average over instances
    feature_names: list[str] | None = None
    model_attributes: dict[str, str] = field(default_factory=dict)  # saved in the model file
    launch: int = 1  # 2 when the run is first resumed
    category_names: list[list[str] | list[int]] | None = None  # saved in the model file too
    search: SearchSpec | None = None

    @property
    def folds(self) -> list[Dataset]:
        return self.search.folds if self.search else []

    @property
    def replicates_training(self) -> bool:
        return self.training.strategy.reads_all_rows

    @property
    def replicates_validation(self) -> bool:
        """Validation is sharded only if its shards divide evenly and the metrics stay exact."""
        uneven = len(self.dataset.manifest.validation) % self.cluster.instances
        needs_all = self.inexact_metrics or self.training.functions.metric
        return bool(self.replicates_training or uneven or needs_all)

    @property
    def silence_seconds(self) -> float:
        return self.cluster.heartbeat_timeout or Job.silence_seconds

    @property
    def trained_rows(self) -> int:
        """The training rows that all instances together keep, over all folds."""
        specs = [replace(self, dataset=fold) for fold in self.folds] or [self]
        return sum(self.training.strategy.trained_rows(spec.training_channel()) for spec in specs)

    def training_channel(self, location: str | None = None) -> Channel:
        shards = self.dataset.manifest.train
        return self._channel(shards, self.replicates_training, self.cluster.factor, location)

    def _channel(
        self, shards: list[Shard], replicated: bool, copies: int, location: str | None
    ) -> Channel:
        """Shards are assigned round-robin, so that instances differ by at most one row."""
        numbers, instances = list(range(len(shards))), self.cluster.instances
        return Channel(
            shards=[
                ShardFile(f"{location or self.dataset.location}/{s.path}", s.rows, s.crc32)
                for s in shards
            ],
            assignment=[numbers if replicated else numbers[r::instances] for r in range(instances)],
            copies=copies,
        )

    def _fold(self, dataset: Dataset, location: str) -> Fold:
        job = replace(self, dataset=dataset, search=None).worker_job(1, "", location)
        assert job.validation
        return Fold(job.train, job.validation, job.categories)

    def worker_job(
        self,
        threads: int,
        tracker_host: str,
        location: str | None = None,
        fold_location: Callable[[Dataset], str] = lambda fold: fold.location,
    ) -> Job:
        """`location` is where the workers find the Dataset, if not at its own location."""
        manifest = self.dataset.manifest
        search = None
        if self.search:
            folds = [self._fold(fold, fold_location(fold)) for fold in self.folds]
            search = self.search.for_workers(self.training.params, self.cluster, folds, self.launch)
        validation = self._channel(manifest.validation, self.replicates_validation, 1, location)
        parent = self.training.parent
        return Job(
            run=self.run,
            storage=str(self.folder),
            instances=self.cluster.instances,
            threads=threads,
            tracker_host=tracker_host,
            train=self.training_channel(location),
            validation=validation if manifest.validation else None,
            weighted=manifest.encoding.layout.has_weight,
            grouped=manifest.encoding.group is not None,
            has_offset=manifest.encoding.offset is not None,
            has_upper=manifest.encoding.layout.has_upper,
            categories=manifest.encoding.category_counts,
            params=self.training.params,
            rounds=self.training.rounds,
            early_stopping_rounds=self.training.early_stopping_rounds,
            feature_names=self.feature_names,
            model_attributes=self.model_attributes,
            max_seconds=self.cluster.max_runtime,
            dataset=self.dataset.id,
            retries=self.cluster.retries or 0,
            silence_seconds=self.silence_seconds,
            checkpoint_seconds=Job.checkpoint_seconds,
            external_memory=bool(self.cluster.external_memory),
            sparse=manifest.encoding.is_sparse,
            trainer=self.training.strategy.trainer,
            search=search,
            category_names=self.category_names,
            parent_categories=parent.template.schema.category_counts if parent else None,
            threshold=self.training.decision.threshold,
            calibrate=bool(self.training.decision.calibrate),
            functions=self.training.functions or None,
            refit=self.training.refit,
            members=self.training.members,
            **self.training.strategy.model_options(),
        )
