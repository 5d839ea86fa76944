"""Start, attach to, return or resume the one run of a name.

Every decision is made under the name's lease, and the name's record is written before each job.
So a launcher that is killed leaves no job that a retry cannot find. The record fixes the run's id,
and a launch of one id happens once, so even a launcher that outlives its lease adds no job.
"""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

from ...backends.supervised import VANISHED
from ...common.aws import Account, aws_errors_as_refused
from ...common.console import announce, log
from ...config.layers import Layer, merged
from ...config.options import spec_of
from ...config.stored import stored_config
from ...data.datasets.dataset import is_dataset
from ...runs.ending import open_store
from ...runs.job import TaskJob, stop_on_interrupt
from ...runs.job_plan import JobPlan, check_consent
from ...runs.plan import Plan, plan_resume
from ...runs.run import Run, RunFailed
from ...store.layout import LAUNCH_LOCK
from ...store.names import Name, NameRecord
from ...store.run_store import RunStore
from ...studies.search.plan import SearchPlan
from ...studies.search.search import Search
from ...studies.sweep.plan import NewSweep, SweepPlan
from ...studies.sweep.study import Study
from ..account import upload_target
from ..chaining import sharded_first, with_dataset_of
from ..launching import Command, Data, Planned, launch_settings, plan_resumption, plan_settings
from .ledger import Ledger
from .request import PER_ATTEMPT, Request

Approve = Callable[[Planned[Any]], bool]  # asks the user, or gives the answer of `yes=`


def plan_launch(
    command: Command,
    data: Data | None,
    instances: object,
    options: Mapping[str, object],
    approve: Approve,
    dry_run: bool = False,
) -> Planned[Any]:
    """The plan of `train`, `tune` or `sweep`. `approve` is asked about jobs that it leads to."""
    layer, workspace = launch_settings(command, data, instances, options), open_store(options)
    if layer.get("cluster", {}).get("name") is None:
        return plan_settings(layer, workspace, dry_run, partial(sharded_first, approve=approve))
    named = NamedLaunch(layer, workspace, approve)
    return named.preview() if dry_run else named


class NamedLaunch:
    """A plan that is made only at launch, under the lease, and then asks for its own consent."""

    billed, max_cost_usd = False, None
    requests: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, layer: Layer, workspace: RunStore, approve: Approve) -> None:
        spec = spec_of(layer)
        assert spec.cluster.name is not None
        self._layer, self._cluster, self._approve = layer, spec.cluster, approve
        self._account = Account(spec.cluster.profile, spec.cluster.region)
        self._workspace = workspace
        with aws_errors_as_refused():
            root, kms_key = upload_target(spec, self._account)
            store = workspace.under(root or workspace.location, self._account, kms_key)
            self._name = Name(store.storage, spec.cluster.name)
            self._request = Request(spec.cluster.name, spec, self._account)
            self._ledger = Ledger(store, workspace, self._name, self._request)
        self._is_shared = bool(root)
        self._launched: Run | None = None  # by this command
        self._followed: Run | None = None

    @property
    def _record(self) -> NameRecord:
        return self._ledger.record

    def to_dict(self) -> dict[str, Any]:
        return {"name": self._name.key}

    def preview(self) -> Planned[Any]:
        """What a launch would do now. It takes no lease, and writes nothing."""
        if not (files := self._ledger.stored()):
            return plan_settings(self._layer, self._workspace, dry_run=True)
        subject = Study(files) if self._record.command == "sweep" else Run(files)
        has_more_to_do = subject.state in ("failed", "stopped", "incomplete")
        with self._ledger.explaining_the_cap():
            return plan_resumption(subject, self._changes(subject) if has_more_to_do else {})

    def launch(self, yes: bool, detach: bool = False) -> Run | Search | Study:
        if self._record.command == "sweep":
            with (
                self._ledger.leased()
            ):  # a sweep needs its launcher to the end, to start the points
                return self._sweep()
        with stop_on_interrupt(self._to_stop_or_name):
            while True:
                with self._ledger.leased():
                    view = self._run_or_search()
                try:
                    return view if detach else view.wait()
                except RunFailed as failure:
                    # A run that was lost with its launcher's machine looks alive for a while.
                    if self._launched or failure.cause != VANISHED:
                        raise

    def _to_stop_or_name(self) -> list[Run]:
        """An interrupt never stops a run that another command started."""
        run = self._followed
        return [run] if run and (run.billed or self._launched) else []

    def _can_start_as_planned(self) -> bool:
        """Whether an earlier launcher stored a plan, whose Dataset is still there."""
        if can_start := is_dataset(self._record.dataset, self._account):
            self._request.announce_unread()
        return can_start

    # A run or a search

    def _run_or_search(self) -> Run | Search:
        files = self._ledger.stored()
        self._followed = run = self._take_up(Run(files)) if files else self._start()
        if self._record.state != "started":
            self._ledger.save(state="started")
        self._workspace.register(run.files)
        run.reused = bool(files)
        if not run.record.study:
            return run
        self._workspace.register((search := Search.of(run)).files)
        return search

    def _start(self) -> Run:
        planned: Plan | SearchPlan
        if self._record.location and self._record.config and self._can_start_as_planned():
            files = self._ledger.open(self._record.location)
            with self._ledger.explaining_the_cap(), aws_errors_as_refused():
                changes = self._changes() | {"name": self._name.key}
                plan = plan_resume(self._record.config, files, changes, self._workspace)
            planned = SearchPlan(plan) if plan.record.study else plan
        else:
            planned = self._plan_anew()
        plan = planned.plan if isinstance(planned, SearchPlan) else planned
        self._get_consent(planned)
        plan.upload()  # a retry on another machine needs the Dataset
        config = {name: part for name, part in plan.spec.to_dict().items() if name != "version"}
        self._ledger.save(
            location=self._ledger.reference_to(plan.files),
            dataset=plan.record.dataset,
            config=config,
            state="planned",
        )
        return self._submit(planned)

    def _take_up(self, run: Run) -> Run:
        self._followed = run
        self._request.announce_unread()
        if (state := run.state) == "stopping":
            state = run.follow().state
        if state not in ("failed", "stopped"):
            doing = "has completed" if state == "completed" else "is going; attaching to it"
            log.info("%s is %s, which %s.", self._name.key, run.record.resume_id, doing)
            run.adopt()
            return run
        log.info("%s is %s, which %s; resuming it.", self._name.key, run.record.resume_id, state)
        self._followed = None
        with self._ledger.explaining_the_cap():
            planned = plan_resumption(run, self._changes(run))
        self._get_consent(planned)
        self._ledger.save()  # the cap may have been raised
        return self._submit(planned)

    def _submit(self, planned: Planned[Any]) -> Run:
        view = planned.launch(yes=True, detach=True)
        self._followed = self._launched = run = view.run if isinstance(view, Search) else view
        assert isinstance(run, Run)
        return run

    # A sweep

    def _sweep(self) -> Study:
        if files := self._ledger.stored():
            self._request.announce_unread()
            study = self._continue_sweep(Study(files))
        else:
            study = self._start_sweep()
        study.reused = bool(files)
        return study

    def _start_sweep(self) -> Study:
        if self._record.config and self._can_start_as_planned():
            changes = {"cluster": self._changes() | {"name": self._name.key}}
            planned = plan_settings(merged(self._record.config, changes), self._workspace)
        else:
            planned = self._plan_anew()
        assert isinstance(planned, NewSweep)
        self._get_consent(planned)
        for plan in {plan.record.dataset: plan for plan in planned.plans}.values():
            plan.upload()
        study = planned.open()  # its record fixes the id of every point
        self._workspace.register(study.files)
        self._ledger.save(
            location=self._ledger.reference_to(study.files),
            dataset=study.record.dataset,
            config=stored_config(study.files),
            state="started",
        )
        return planned.launch(yes=True)

    def _continue_sweep(self, study: Study) -> Study:
        with study.files.lease(LAUNCH_LOCK):  # waits for `resume`, or for a killed launcher's lease
            self._workspace.register(study.files)
        log.info("%s is %s, which is %s.", self._name.key, study.id, state := study.state)
        if state == "completed":
            if not study.report:
                study.write_report()
            return study
        for run in study.runs:
            if self._record.max_cost or not run.billed:  # its cost, or its fate, is not yet known
                run.adopt()
                run.follow()
        with self._ledger.explaining_the_cap():
            planned = plan_resumption(study, self._changes(study))
        assert isinstance(planned, SweepPlan)
        self._get_consent(planned)
        self._ledger.save()
        return planned.launch(yes=True)

    # Planning, for all three

    def _plan_anew(self) -> Any:
        with self._ledger.explaining_the_cap():
            planned = plan_settings(self._layer, self._workspace, prepare=self._sharded_first)
        if planned.billed and not self._is_shared:
            notice = (
                "The name is kept in this workspace. With --to or --stack, any machine finds it."
            )
            announce([notice])
        return planned

    def _sharded_first(self, layer: Layer, store: RunStore) -> Layer:
        """Take up the name's sharding job, or record a new one before it starts."""

        def approve(plan: JobPlan[TaskJob]) -> bool:
            self._get_consent(plan)
            jobs = (*self._record.sharding_jobs, self._ledger.reference_to(plan.files))
            self._ledger.save(sharding_jobs=jobs)
            return True

        if job := self._ledger.last_sharding_job():
            with stop_on_interrupt(lambda: [job]):
                job.adopt()
                job.follow()
            if is_dataset(job.result.get("dataset"), self._account):
                layer = with_dataset_of(job, layer)
        left = {"cluster": {"max_cost": self._ledger.cap_left()}}
        return sharded_first(merged(layer, left), store, approve)

    def _changes(self, subject: Run | Study | None = None) -> dict[str, Any]:
        """The options that this attempt gives anew, with what is left of the cap."""
        given = {name: getattr(self._cluster, name) for name in PER_ATTEMPT}
        if self._cluster.backend != "dask":  # the scheduler was for --on dask
            del given["scheduler"]
        given["max_cost"] = self._ledger.cap_left(subject)
        return {name: value for name, value in given.items() if value is not None}

    def _get_consent(self, planned: Planned[Any]) -> None:
        consent = self._approve(planned) or self._record.max_cost
        check_consent(planned.billed, consent, planned.max_cost_usd)
