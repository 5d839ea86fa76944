"""Plan every point of a grid, or those that a study still lacks, and run them."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ...advisor.calibration import Calibration, Figures
from ...advisor.probe import Probe, probe
from ...common import machine, text
from ...common.aws import aws_errors_as_refused
from ...common.console import announce, log
from ...common.errors import Error, Refused
from ...config.layers import Layer, full_key
from ...config.options import spec_of
from ...config.spec import ClusterSpec, Spec
from ...config.stored import store_config
from ...jobs.status import ENDED
from ...jobs.training.functions.reading import check_named_again
from ...runs.job_plan import check_consent
from ...runs.plan import Plan, plan_resume
from ...runs.resolved import ResolvedConfig, resolve_variants
from ...runs.run import Run
from ...runs.tracking import start_logger
from ...store import owners, workspace
from ...store.layout import LAUNCH_LOCK, STUDY_RECORD
from ...store.released.configs import with_saved_mode
from ...store.run_store import RunFiles, RunStore
from .grid import check_rereadable, unchanged_tables, variants
from .queue import run_all
from .record import STOP, PlannedPoint, StudyRecord
from .scoring import Scoring, why_incomparable
from .study import Study


class SweepPlan:
    """The runs to start, and the running ones to adopt. All are planned before any starts."""

    def __init__(self, files: RunFiles, plans: Sequence[Plan], adopted: Sequence[Run] = ()) -> None:
        self.files, self.plans, self._adopted = files, list(plans), list(adopted)
        for plan in plans:
            plan.join_sweep(files)
        self._notices = list(dict.fromkeys(n for plan in plans for n in plan.record.notices))
        announce(self._notices)

    @property
    def billed(self) -> bool:
        return any(plan.billed for plan in self.plans)

    @property
    def max_cost_usd(self) -> float | None:
        costs = [plan.max_cost_usd for plan in self.plans if plan.billed]
        return None if None in costs or not costs else sum(filter(None, costs))

    @property
    def requests(self) -> dict[str, dict[str, Any]]:
        return {plan.id: plan.request for plan in self.plans}

    def launch(self, yes: bool, detach: bool = False) -> Study:
        """A point that fails does not end the sweep. Ctrl-C does, and keeps what has finished."""
        if detach:
            raise Refused("--detach is not supported for a study", "--detach", "Leave it out.")
        capped = all(plan.record.cluster.max_cost for plan in self.plans)
        check_consent(self.billed, yes or capped, self.max_cost_usd)
        with aws_errors_as_refused():
            for plan in self.plans:
                plan.config.planner.create_root()
        with self.files.lease(LAUNCH_LOCK):
            study = self.open()
            log.info("Study %s", study.id)
            self.files.delete(STOP)
            try:
                names = {self.files.follow(p.run).id: p.variant for p in study.record.points}
                run_all(self.plans, self._adopted, self.files, names)
            except BaseException as interruption:
                if study.runs:
                    interruption.add_note(
                        f"`gbdtlaunch resume {study.id}` attaches to the points that still run, "
                        "and runs the missing ones."
                    )
                    with suppress(Error, OSError):  # the sweep's own error matters more
                        study.write_report()
                        log.warning("The points so far are in %s", study.report)
                        if study.tracking.mlflow and (ended := study.ended_runs()):
                            start_logger(study.files, [record for record, _ in ended])
                elif isinstance(interruption, Refused):
                    self.files.discard()
                raise
        study.write_report()
        study.log_to_mlflow()
        return study

    def open(self) -> Study:
        return Study(self.files)

    def to_dict(self) -> dict[str, Any]:
        data_notices = [notice for plan in self.plans for notice in plan.dataset.notices]
        return {
            "points": [plan.to_dict() for plan in self.plans],
            "max_cost_usd": self.max_cost_usd,
            "notices": list(dict.fromkeys(data_notices + self._notices)),
        }

    def _facts(self) -> list[dict[str, str]]:
        return [plan.facts() for plan in self.plans]

    def __str__(self) -> str:
        """The facts common to all points, then a table of those that differ."""
        facts = self._facts()
        varying = [name for name in facts[0] if len({each.get(name) for each in facts}) > 1]
        shared = {name: value for name, value in facts[0].items() if name not in varying}
        table = [varying, *([each.get(name, "") for name in varying] for each in facts)]
        parts = [text.facts_as_text(shared), text.columns(table) if varying else ""]
        if self.billed:
            parts.append(f"The whole sweep: {text.worst_case(self.max_cost_usd)}.")
        return "\n\n".join(filter(None, parts))


class NewSweep(SweepPlan):
    """The plan of a study that does not exist yet. Running it writes the study's record."""

    def __init__(self, layer: Layer, store: RunStore) -> None:
        specs, requested = variants(layer), spec_of(layer)
        assert requested.sweep
        shares_data = not any(full_key(key).startswith("data.") for key in requested.sweep.vary)
        readers = [] if shares_data else list(specs.values())
        check_rereadable(readers)
        with unchanged_tables(readers):
            configs = resolve_variants(specs, shares_data, store)
        # Interleave the repeats, so that a slow spell affects all points alike.
        self._points = [
            (name, Plan(config, _cluster_for(config, instances, factor)))
            for _ in range(requested.sweep.repeats)
            for name, config in configs.items()
            for factor in specs[name].factors
            for instances in specs[name].instance_counts
        ]
        self.spec = _study_spec(requested, list(configs.values()))
        files = next(iter(configs.values())).new_study(workspace.new_id("study"))
        super().__init__(files, [plan for _, plan in self._points])
        scorings = [Scoring.of(plan.record.loss, plan.spec.to_dict()) for plan in self.plans]
        if notice := why_incomparable(scorings):  # warn before anything is paid for
            self._notices.append(notice)
            announce([notice])

    def _facts(self) -> list[dict[str, str]]:
        return [({"Variant": name} if name else {}) | plan.facts() for name, plan in self._points]

    def open(self) -> Study:
        """Write the study's record, unless an earlier call has."""
        if self.files.exists(STUDY_RECORD):
            return Study(self.files)
        first = self.plans[0].record
        losses = {plan.record.loss for plan in self.plans}
        predictions = _predictions(self.plans, self.plans[0].config.store)
        with aws_errors_as_refused():  # so that any workspace can run the points that wait
            for plan in self.plans:
                plan.config.planner.create_root()
                plan.config.planner.upload(plan.dataset)
        store_config(self.files, self.spec)
        record = StudyRecord(
            id=self.files.id,
            owner=owners.caller(self.files.store.storage),
            name=self.spec.cluster.name,
            dataset=first.dataset,
            loss=first.loss if len(losses) == 1 else "loss",
            setting=" and ".join(
                dict.fromkeys(_describe_hardware(p.record.cluster) for p in self.plans)
            ),
            notices=self._notices,
            points=[
                self._planned(name, plan, predictions.get(plan.id)) for name, plan in self._points
            ],
        )
        self.files.create(STUDY_RECORD, record)
        return Study(self.files)

    def _planned(self, variant: str, plan: Plan, expected: Figures | None) -> PlannedPoint:
        return PlannedPoint(
            instances=plan.record.cluster.instances,
            factor=plan.record.cluster.factor,
            run=self.files.reference_to(plan.files),
            variant=variant,
            config=plan.spec.to_dict(),
            predicted_seconds=expected["seconds"].value if expected else None,
            predicted_memory_bytes=round(expected["peak_memory_bytes"].value)
            if expected
            else plan.peak_memory_bytes,
        )


def _predictions(plans: Sequence[Plan], store: RunStore) -> dict[str, Figures]:
    """The advisor's estimates by run id. A run whose probe fails has none."""
    probes: dict[str, Probe | None] = {}
    for plan in plans:
        if (work := plan.record.workload).key not in probes:
            try:
                probes[work.key] = probe(plan.dataset, plan.config.training, work)
            except Error as error:
                probes[work.key] = None
                announce([f"No times are predicted: {error.cause}."])
    calibration = Calibration(store)
    return {
        record.id: calibration.estimated(record.workload, probed, record.resources)
        for record in (plan.record for plan in plans)
        if (probed := probes[record.workload.key])
    }


def _cluster_for(config: ResolvedConfig, instances: int, factor: int) -> ClusterSpec:
    point = {"instances": instances, "factor": factor, "name": None}  # the name is the study's
    return config.planner.cluster.model_copy(update=point)


def _study_spec(requested: Spec, configs: Sequence[ResolvedConfig]) -> Spec:
    """The study's config. If keys vary, one variant's resolved defaults must not be saved."""
    resolved = configs[0].resolved(configs[0].planner.cluster, requested.sweep)
    if not (requested.sweep and requested.sweep.vary):
        return resolved
    cluster = requested.cluster
    if configs[0].planner.script_mode_options and cluster.mode in (None, "auto"):
        modes = {config.planner.cluster.mode for config in configs}
        cluster = cluster.model_copy(update={"mode": modes.pop() if len(modes) == 1 else "auto"})
    return resolved.model_copy(update={"model": requested.model, "cluster": cluster})


def _describe_hardware(cluster: ClusterSpec) -> str:
    each = f"{text.count(cluster.threads or 1, 'thread')} for each worker"
    where = (
        f"the Dask cluster at {cluster.scheduler}" if cluster.scheduler else machine.description()
    )
    return cluster.instance_type or f"{each}, on {where}"


def plan_remaining(study: Study, changes: dict[str, Any], store: RunStore) -> SweepPlan:
    """Completed points stay, running ones are adopted, and the others start or resume."""
    if study.files.is_surely_leased(LAUNCH_LOCK):
        remedy = f"Wait for it, or end it with `gbdtlaunch stop {study.id}`."
        raise Refused("another command is running this study", study.id, remedy)
    if changes.get("instances"):
        raise Refused(
            "--instances is not supported when resuming a study", "--instances", "Leave it out."
        )
    missing, adopted = [], []
    for point, run in study.planned_runs():
        state = run.state if run else "failed"
        if run and state not in ENDED:
            check_named_again(changes, run.record.functions)  # adopting it may start its job
            adopted.append(run)
        elif state != "completed":
            missing.append(point)
    plans, instances = [], sum(point.instances for point in missing)
    for point in missing:
        saved = {name: part for name, part in point.config.items() if name != "version"}
        cap = changes.get("max_cost")
        share = {"max_cost": cap and cap * point.instances / instances}
        files = study.files.follow(point.run)
        plans.append(plan_resume(with_saved_mode(saved), files, changes | share, store))
    return SweepPlan(study.files, plans, adopted)
