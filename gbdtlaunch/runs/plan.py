"""A Plan: all that would happen, before any of it does."""

import copy
import json
import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..backends import candidate_resources
from ..backends.sagemaker.sdk import sdk_objects
from ..common import text
from ..common.aws import aws_errors_as_refused
from ..common.errors import Refused
from ..config.file import save_config
from ..config.layers import Layer, merged
from ..config.objectives import reported_name
from ..config.options import spec_of
from ..config.spec import ClusterSpec, Spec
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import MANIFEST
from ..jobs.constraints import ConstrainedFeatures
from ..jobs.estimate import Estimate
from ..jobs.memory import check_memory, peak_memory
from ..jobs.notices import job_notices
from ..jobs.record import CONFIG, LAUNCH_LOCK, RUN_RECORD, RunRecord
from ..jobs.spec import JobSpec
from ..jobs.workload import Resources, workload_of
from ..models import metadata
from ..models.categories import category_names, non_ascii_notices
from ..runtime.objectives.objective import objective_of
from ..runtime.run_directory import Outcome, RunDirectory, write_json
from ..runtime.util.files import write_atomically
from ..store import workspace
from ..store.locks import file_lock
from .lineage import own_copy_of_parent
from .resolved import ResolvedConfig, check_consent, resolve_config
from .run import Run, stop_on_interrupt


class Plan(text.ShownAsFacts):
    """One training, checked and ready. `plan()` makes it, and `submit()` starts it.

    Members that the reference does not list serve studies and the CLI, and may change.
    """

    def __init__(
        self, config: ResolvedConfig, cluster: ClusterSpec, folder: Path | None = None
    ) -> None:
        """With the `folder` of a run that has ended, this is the plan to resume it."""
        launcher, training, manifest = config.launcher, config.training, config.dataset.manifest
        self.config, search = config, config.search
        self.folder = folder = folder or launcher.folder / "runs" / workspace.new_id("run")
        earlier = Run(folder) if (folder / RUN_RECORD).exists() else None
        launch = earlier.record.launches + 1 if earlier else 1
        inexact, run_id = launcher.inexact_metrics(training), folder.name
        self._job_spec = JobSpec(
            run_id,
            folder,
            config.dataset,
            cluster,
            training,
            inexact,
            feature_names=metadata.feature_names(manifest),
            model_attributes=metadata.attributes(manifest, run_id, training, bool(search)),
            launch=launch,
            category_names=category_names(manifest.encoding),
            search=search,
        )
        self._dry_run = dry_run = launcher.dry_run(self._job_spec)
        work = (search.workload if search else workload_of)(manifest, training, cluster, inexact)
        shared_cores = dry_run.resources.shared_cores
        own = search.notices(training) if search else job_notices(cluster, shared_cores, inexact)
        notices = [*config.notices, *own]
        notices += non_ascii_notices(manifest.encoding)
        if not cluster.ignore_memory:
            notices += check_memory(work, dry_run.resources, self._alternatives)
        needs_v2 = search or work.sparse or cluster.by_class or training.parent or training.experts
        self.record = RunRecord(
            version=2 if needs_v2 else 1,
            id=run_id,
            cluster=cluster,
            dataset=dry_run.dataset,
            dataset_id=config.dataset.id,
            workload=work,
            resources=dry_run.resources,
            instance_counts=self._instance_counts,
            rounds=training.rounds,
            loss=_loss(config),
            notices=notices + dry_run.notices,
            request=dry_run.request,
            context=dry_run.context,
            launches=launch,
            parent=training.parent and training.parent.record,
            earlier_cost_usd=earlier.status().cost_usd if earlier else None,
            study=search and f"study-{run_id.removeprefix('run-')}",
            trials=search and search.trials,
            fold_ids=tuple(fold.id for fold in self._job_spec.folds),
        )
        self.run: Run | None = None

    @property
    def _instance_counts(self) -> list[int]:
        """The counts to suggest if memory is short. By class, more instances save no rows."""
        cluster = self._job_spec.cluster
        if experts := self.config.training.experts:
            return list(range(1, experts + 1))
        return [cluster.instances] if cluster.by_class else self.dataset.manifest.instance_counts

    def _alternatives(self) -> list[Resources]:
        """Resources for every count that divides the shards, of this instance type and others."""
        cluster, counts = self._job_spec.cluster, self._instance_counts
        alternatives = []
        for instance_type in {cluster.instance_type, None}:
            spec = Spec(cluster=cluster.model_copy(update={"instance_type": instance_type}))
            alternatives += candidate_resources(spec, self.config.training, counts)
        return alternatives

    @property
    def id(self) -> str:
        """The id that the Run will have."""
        return self.record.id

    @property
    def dataset(self) -> Dataset:
        return self.config.dataset

    @property
    def params(self) -> dict[str, Any]:
        """The final hyperparameters. `request` has them as the backend spells them."""
        return copy.deepcopy(self.config.training.params)

    @property
    def request(self) -> dict[str, Any]:
        """Exactly what `submit()` hands to the backend."""
        return copy.deepcopy(self.record.request)

    @property
    def max_cost_usd(self) -> float | None:
        """The most that the instances can cost, or None if their price is unknown."""
        return self._dry_run.max_cost_usd

    @property
    def peak_memory_bytes(self) -> int:
        """An estimate, for the worst worker."""
        return round(self._memory.value)

    @property
    def _memory(self) -> Estimate:
        return peak_memory(self.record.workload, self.record.resources)

    @property
    def _constraints(self) -> ConstrainedFeatures:
        return ConstrainedFeatures.of(self.config.training.params, self.dataset.manifest.encoding)

    @property
    def notices(self) -> list[str]:
        return self.dataset.notices + self.record.notices

    def add_notice(self, notice: str) -> None:
        self.record = self.record.model_copy(update={"notices": [*self.record.notices, notice]})

    def upload(self) -> None:
        """Put the data where the request expects it, and check it there. `submit()` does too."""
        with aws_errors_as_refused():
            self.config.launcher.stage(self._job_spec)

    def submit(self, *, yes: bool = False) -> Run:
        """Start the Run and return at once. A second call returns the same Run.

        A launch that costs money needs `yes=True`, or a `max_cost` in the plan.
        """
        if self.run is None:
            check_consent(self.billed, yes or self.record.cluster.max_cost, self.max_cost_usd)
            with workspace.launching(self.config.launcher.folder):
                self._check_dataset_exists()
                self.upload()
                with file_lock(self.folder / LAUNCH_LOCK):
                    if self._was_launched_elsewhere():
                        self.run = Run(self.folder)
                    else:
                        self._start()
        assert self.run
        return self.run

    def _check_dataset_exists(self) -> None:
        """`clean` may have deleted the Dataset since planning. `stage` checks an upload."""
        is_read_in_place = self.record.dataset == self.dataset.location
        with aws_errors_as_refused():
            if is_read_in_place and self.dataset.storage.read(MANIFEST) is None:
                cause = "the Dataset has been deleted since the plan was made"
                remedy = "Make it again with `gbdtlaunch shard`."
                raise Refused(cause, self.dataset.location, remedy)

    @property
    def billed(self) -> bool:
        return self.config.launcher.billed

    def _was_launched_elsewhere(self) -> bool:
        path = self.folder / RUN_RECORD
        return path.exists() and RunRecord.load(path).launches >= self.record.launches

    def _start(self) -> None:
        with aws_errors_as_refused():
            if id_tables := self.dataset.id_tables():  # the Dataset may be gone when the run ends
                write_atomically(RunDirectory(self.folder).id_tables, id_tables)
        self.run = self._store()  # first, so that whatever happens the run can be found
        try:
            self.config.launcher.submit(self.folder, self.run.record)
        except Refused as refusal:
            if self.record.launches > 1:  # its checkpoint must stay
                self.record_failure(str(refusal))
                self.record = self.record.model_copy(update={"launches": self.record.launches + 1})
            else:
                shutil.rmtree(self.folder)
            self.run = None
            raise

    def to_sagemaker(self) -> Any:
        """The same job as the SageMaker SDK's own objects, for pipelines and tuners.

        With version 3 of the SDK it is a `ModelTrainer`. With version 2 it is a pair: an
        `Estimator`, and the `TrainingInput`s for its `fit`. Call `upload()` before using them.
        """
        return sdk_objects(self.record)

    def record_failure(self, reason: str) -> None:
        """Keep a point that the backend refused, so that its study shows it as failed."""
        self.run = self._store()
        write_json(RunDirectory(self.folder).outcome, vars(Outcome("failed", reason)))

    @property
    def spec(self) -> Spec:
        return self.config.resolved(self.record.cluster)

    def _store(self) -> Run:
        RunDirectory(self.folder).clear_outcome()
        if parent := self.config.training.parent:
            write_atomically(RunDirectory(self.folder).parent, parent.content)
        save_config(self.spec, self.folder / CONFIG)
        self.record.model_copy(update={"submitted": time.time()}).save(self.folder / RUN_RECORD)
        workspace.link_run(self.folder)
        return Run(self.folder)

    def launch(self, yes: bool, detach: bool) -> Run:
        with stop_on_interrupt(lambda: [self.run] if self.run else []):
            run = self.submit(yes=yes)
            return run if detach else run.wait()

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --dry-run --json` prints."""
        return {
            "run": self.id,
            "dataset": self.record.dataset,
            "parent": self.record.parent and self.record.parent.model_dump(),
            "mode": self.record.cluster.mode,
            "request": self.request,
            "max_cost_usd": self.max_cost_usd,
            "peak_memory_bytes": self.peak_memory_bytes,
            "ranges": {"peak_memory_bytes": [round(self._memory.low), round(self._memory.high)]},
            "constraints": asdict(self._constraints),
            "notices": self.notices,
        }

    def facts(self) -> dict[str, str]:
        cluster, train = self.record.cluster, self._job_spec.training_channel()
        rows = max(map(train.rows_of, range(cluster.instances)))
        shards = text.count(len(train.assignment[0]) * train.copies, "shard")
        work, division, hold_out = self.record.workload, {}, self.dataset.manifest.hold_out
        if work.by_class:
            most = work.outputs_each(cluster.instances)
            division = {"Each grows": f"the trees of up to {most} of the {work.outputs} classes"}
        if work.experts:
            most, kept = work.experts_each(cluster.instances), work.rows_each(cluster.instances)
            division = {
                "Experts": f"{work.experts}, with the {work.gate} gate",
                "Each trains": f"up to {text.count(most, 'expert')}, on about {kept:,.0f} rows",
            }
        return {
            "Plan": f"{self.id} ({cluster.backend})",
            "Dataset": self.record.dataset,
            **(hold_out.facts() if hold_out else {}),
            "Instances": self.record.instances_in_words,
            "Each reads": f"{shards}, about {rows:,} rows",
            **division,
            **(self.config.search.facts(cluster) if self.config.search else {}),
            "Memory": f"{self._memory.shown(text.size)} on each, estimated",
            **({"Adds to": str(self.record.parent)} if self.record.parent else {}),
            "Rounds": str(self.record.rounds),
            "Params": json.dumps(self.params),
            **self._constraints.facts(),
            **self._dry_run.facts,
        }

    def __repr__(self) -> str:
        return f"<Plan {self.id}>"


def plan_resume(saved: Layer, folder: Path, changes: Mapping[str, Any]) -> Plan:
    """The Plan that resumes a run from its checkpoint, or starts a point that never began.

    Only the cluster may change, as the rest decides what the model is.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if (trials := given.pop("trials", None)) is not None:
        if "tune" not in saved:
            raise Refused("only a search has trials", "--trials", "Leave it out.")
        saved = merged(saved, {"tune": {"trials": trials}})
    cluster = saved["cluster"]
    is_resized = given.get("instances", cluster["instances"]) != cluster["instances"]
    if is_resized and cluster["distribution"] == "replicated" and "tune" not in saved:
        cause = "replicated rows count once for each instance, so the model would change"
        raise Refused(cause, "--instances", "Resume on the same count.")
    # A cap covered the first launch. Its runtime limit stays, but paying again needs consent.
    if copy_of_parent := own_copy_of_parent(folder):
        saved = merged(saved, {"model": {"from": copy_of_parent}})
    spec = spec_of(merged(saved, {"cluster": {"max_cost": None} | given}))
    config = resolve_config(spec)
    if spec.provenance and config.dataset.id != spec.provenance.dataset:
        cause = f"the run began on Dataset {spec.provenance.dataset}, which can no longer be made"
        raise Refused(cause, folder.name, "Restore it, or start afresh with `gbdtlaunch replay`.")
    return Plan(config, config.launcher.cluster, folder)


def _loss(config: ResolvedConfig) -> str:
    params = config.training.params
    metrics = params["eval_metric"]
    own = reported_name(objective_of(params).loss, params)
    channel = "validation" if config.dataset.manifest.validation else "train"
    return f"{channel}-{own if own in metrics else metrics[0]}"
