"""A Plan: the plan of a job that trains."""

import copy
import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..backends import candidate_resources
from ..common import text
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import log
from ..common.errors import Refused, refuse
from ..config.layers import Layer, merged
from ..config.objectives import reported_name
from ..config.options import spec_of
from ..config.spec import FUNCTION_OPTIONS, ClusterSpec, Spec
from ..config.stored import store_config
from ..data.datasets.dataset import Dataset
from ..data.datasets.manifest import MANIFEST
from ..jobs.estimates.estimate import Estimate
from ..jobs.estimates.memory import check_memory, peak_memory
from ..jobs.estimates.workload import Resources
from ..jobs.record import RunRecord
from ..jobs.strategies import requested_strategy
from ..jobs.training.constraints import ConstrainedFeatures
from ..jobs.training.functions.reading import check_named_again
from ..jobs.training.members import member_facts
from ..jobs.training.notices import job_notices
from ..jobs.training.sizing import workload_of
from ..jobs.training.spec import JobSpec
from ..models import metadata
from ..models.categories import category_names, non_ascii_notices
from ..runtime.objectives.objective import objective_of
from ..runtime.run_directory import (
    ID_TABLES,
    MODEL,
    OUTCOME,
    PARENT,
    RESTARTS,
    SAMPLE,
    STOP,
    report_name,
)
from ..store import leases, workspace
from ..store.layout import CLEAN_LOCK, RUN_RECORD
from ..store.run_store import RunFiles, RunStore
from ..store.s3 import S3Prefix, is_s3
from .job_plan import JobPlan
from .lineage import own_copy_of_parent
from .preset import preset_fact
from .refit import refit_attributes, refit_facts
from .resolved import ResolvedConfig, resolve_config
from .run import Run
from .tracking import track


class Plan(JobPlan[Run]):
    """One training, checked and ready. `plan()` makes it, and `submit()` starts it.

    Members that the reference does not list serve studies and the CLI, and may change.
    """

    record: RunRecord

    def __init__(
        self, config: ResolvedConfig, cluster: ClusterSpec, files: RunFiles | None = None
    ) -> None:
        """With the `files` of a run that has ended, this is the plan to resume it."""
        planner, training, manifest = config.planner, config.training, config.dataset.manifest
        self.config, search, root = config, config.search, config.root
        earlier = Run(files) if files and files.exists(RUN_RECORD) else None
        files = root.at(files.location) if files else root.files("runs", workspace.new_id("run"))
        self._earlier_instances = earlier.record.cluster.instances if earlier else 0
        launch = earlier.record.launches + 1 if earlier else 1
        inexact, run_id = planner.inexact_metrics(training), files.id
        self._job_spec = JobSpec(
            run_id,
            files.local_folder(),
            config.dataset,
            cluster,
            training,
            inexact,
            feature_names=metadata.feature_names(manifest),
            model_attributes=metadata.attributes(manifest, run_id, training, bool(search))
            | refit_attributes(training, config.dataset),
            launch=launch,
            category_names=category_names(manifest.encoding),
            search=search,
        )
        dry_run = planner.dry_run(self._job_spec, files)
        self._warm_cache = dry_run.warm_cache
        work = (search.workload if search else workload_of)(manifest, training, cluster, inexact)
        shared_cores = dry_run.resources.shared_cores
        own = search.notices(training) if search else job_notices(cluster, shared_cores, inexact)
        notices = [*config.notices, *own]
        notices += non_ascii_notices(manifest.encoding)
        if not cluster.ignore_memory:
            notices += check_memory(work, dry_run.resources, self._alternatives)
        record = RunRecord(
            id=run_id,
            kind="search" if search else "train",
            cluster=cluster,
            dataset=dry_run.dataset,
            dataset_id=config.dataset.id,
            workload=work,
            resources=dry_run.resources,
            instance_counts=self._instance_counts,
            rounds=training.rounds,
            loss=_loss(config),
            params=config.params,
            notices=notices + dry_run.notices,
            request=dry_run.request,
            context=dry_run.context,
            launches=launch,
            parent=training.parent and training.parent.record,
            earlier_cost_usd=earlier.status().cost_usd if earlier else None,
            name=earlier.record.name if earlier else cluster.name,
            study=search and f"study-{run_id.removeprefix('run-')}",
            sweep=earlier.record.sweep if earlier else None,
            trials=search and search.trials,
            functions=training.functions.checksums,
            maximize=training.functions.maximize,
            fold_ids=tuple(fold.id for fold in self._job_spec.folds),
        )
        super().__init__(record, dry_run, files, config.store, Run)

    @property
    def _instance_counts(self) -> list[int]:
        """The counts to suggest if memory is short."""
        planned = self._job_spec.cluster.instances
        return self.config.training.strategy.instance_counts(self.dataset.manifest, planned)

    def _alternatives(self) -> list[Resources]:
        """Resources for every count that divides the shards, of this instance type and others."""
        cluster, counts = self._job_spec.cluster, self._instance_counts
        alternatives = []
        for instance_type in {cluster.instance_type, None}:
            spec = Spec(cluster=cluster.model_copy(update={"instance_type": instance_type}))
            alternatives += candidate_resources(spec, self.config.training, counts)
        return alternatives

    @property
    def dataset(self) -> Dataset:
        return self.config.dataset

    @property
    def params(self) -> dict[str, Any]:
        """The final hyperparameters. `request` has them as the backend spells them."""
        return copy.deepcopy(self.config.training.params)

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

    def join_sweep(self, sweep: RunFiles) -> None:
        is_cached = {"is_cached": bool(self._warm_cache)}
        resources = self.record.resources.model_copy(update=is_cached)
        point = {"sweep": self.files.reference_to(sweep), "resources": resources}
        self.record = self.record.model_copy(update=point)

    def upload(self) -> None:
        super().upload()
        if self.record.sweep and self._warm_cache:  # else the first point would be the slowest
            self._warm_cache()

    def _check_inputs(self) -> None:
        """Refuse if `clean` has deleted the Dataset since planning. `upload` checks a copy."""
        is_read_in_place = self.record.dataset == self.dataset.location
        with aws_errors_as_refused():
            if is_read_in_place and self.dataset.storage.read(MANIFEST) is None:
                cause = "the Dataset has been deleted since the plan was made"
                remedy = "Make it again with `gbdtlaunch shard`."
                raise Refused(cause, self.dataset.location, remedy)

    def _check_uploads(self) -> None:
        """Refuse if another machine's `clean` came between the upload and the launch's lease."""
        root, cluster = self.files.store.storage, self.record.cluster
        if isinstance(root, S3Prefix) and leases.is_live(root, CLEAN_LOCK):
            log.info("Waiting for `gbdtlaunch clean`.")
            while leases.is_live(root, CLEAN_LOCK):
                time.sleep(leases.RENEW_SECONDS / 5)
        folds = map(self.config.planner.location_of, self._job_spec.folds)
        for location in filter(is_s3, (self.record.dataset, *folds)):
            if not S3Prefix(location, Account(cluster.profile, cluster.region)).read(MANIFEST):
                cause = "the Dataset has been deleted since the plan was made"
                raise Refused(cause, location, "Run the command again.")

    def _start(self) -> None:
        with aws_errors_as_refused():
            self._check_uploads()
            dataset, cluster = self.dataset, self.record.cluster
            if self.record.dataset != dataset.location:
                # A sweep's later points start long after the workspace's copy was uploaded.
                dataset = Dataset.at(self.record.dataset, Account(cluster.profile, cluster.region))
            if id_tables := dataset.id_tables():  # the Dataset may be gone when the run ends
                self.files.write(ID_TABLES, id_tables)
            parent = self.config.training.parent
            if sample := dataset.sample(parent.profile if parent else None):
                self.files.write(SAMPLE, sample)
        super()._start()
        track(self.files, self.record)  # so that it is logged even if nobody waits for it

    def _write_inputs(self) -> None:
        if self.record.launches > 1:  # the checkpoint and the logs stay
            reports = map(report_name, range(self._earlier_instances))
            self.files.delete(OUTCOME, STOP, RESTARTS, MODEL, *reports)
        if parent := self.config.training.parent:
            self.files.write(PARENT, parent.content)
        store_config(self.files, self.spec)

    def to_sagemaker(self) -> Any:
        """The same job as the SageMaker SDK's own objects, for pipelines and tuners.

        With version 3 of the SDK it is a `ModelTrainer`. With version 2 it is a pair: an
        `Estimator`, and the `TrainingInput`s for its `fit`. Call `upload()` before using them.
        """
        return self.config.planner.sdk_objects(self.record)

    @property
    def spec(self) -> Spec:
        return self.config.resolved(self.record.cluster)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --dry-run --json` prints."""
        return {
            "run": self.id,
            "dataset": self.record.dataset,
            "parent": self.record.parent and self.record.parent.model_dump(),
            "mode": self.record.cluster.mode,
            "refit": self.config.training.refit,
            "preset": "xgboost" if self.config.preset is None else "auto",
            "params": self.config.params,
            "rounds": self.record.rounds,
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
        strategy, hold_out = self.config.training.strategy, self.dataset.manifest.hold_out
        return {
            "Plan": f"{self.id} ({cluster.backend})",
            "Dataset": self.record.dataset,
            **(hold_out.facts() if hold_out else {}),
            "Instances": self.record.instances_in_words,
            "Each reads": f"{shards}, about {rows:,} rows",
            **strategy.facts(self.record.workload, cluster.instances),
            **(self.config.search.facts(cluster) if self.config.search else {}),
            "Memory": f"{self._memory.shown(text.size)} on each, estimated",
            **({"Adds to": str(self.record.parent)} if self.record.parent else {}),
            "Rounds": str(self.record.rounds),
            **member_facts(self.config.training.members),
            **refit_facts(self.config.training, self.dataset.manifest),
            **({} if self.config.preset is None else {"Preset": preset_fact(self.config.training)}),
            "Params": json.dumps(self.params),
            **self.record.function_facts(),
            **self._constraints.facts(),
            **self._dry_run.facts,
        }


def plan_resume(saved: Layer, files: RunFiles, changes: Mapping[str, Any], store: RunStore) -> Plan:
    """The Plan that resumes a run from its checkpoint, or starts a point that never began.

    Only the cluster may change, as the rest decides what the model is.
    """
    given = {name: value for name, value in changes.items() if value is not None}
    if (trials := given.pop("trials", None)) is not None:
        if "tune" not in saved:
            raise Refused("--trials requires a search", "--trials", "Leave it out.")
        saved = merged(saved, {"tune": {"trials": trials}})
    check_named_again(given, saved.get("provenance", {}).get("functions", {}))
    functions = {option: given.pop(option) for option in FUNCTION_OPTIONS if option in given}
    saved = merged(saved, {"model": functions})
    cluster = saved["cluster"]
    if given.get("instances", cluster["instances"]) != cluster["instances"]:
        refuse(list(requested_strategy(spec_of(saved)).resize_problems()))
    if copy_of_parent := own_copy_of_parent(files):
        saved = merged(saved, {"model": {"from": copy_of_parent}})
    given["profile"] = given.get("profile") or files.profile(cluster.get("profile"))
    # A cap covered the first launch. Its runtime limit stays, but paying again needs consent.
    spec = spec_of(merged(saved, {"cluster": {"max_cost": None} | given}))
    config = resolve_config(spec, store)
    if spec.provenance and config.dataset.id != spec.provenance.dataset:
        cause = f"the run began on Dataset {spec.provenance.dataset}, which can no longer be made"
        raise Refused(cause, files.id, "Restore it, or start afresh with `gbdtlaunch replay`.")
    return Plan(config, config.planner.cluster, files)


def _loss(config: ResolvedConfig) -> str:
    params = config.training.params
    if (name := config.training.functions.metric_name) and config.dataset.manifest.validation:
        return f"validation-{name}"
    metrics = params["eval_metric"]
    own = reported_name(objective_of(params).loss, params)
    channel = "validation" if config.dataset.manifest.validation else "train"
    return f"{channel}-{own if own in metrics else metrics[0]}"
