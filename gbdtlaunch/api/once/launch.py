"""Start, attach to, return or resume the one run of a name.

Every decision is made under the name's lease, and the name's record is written before each job.
So a launcher that is killed leaves no job that a retry cannot find. The record fixes the run's id,
and a launch of one id happens once, so even a launcher that outlives its lease adds no job.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import Any

from ...backends.supervised import VANISHED
from ...common.aws import Account, aws_errors_as_refused
from ...common.console import announce, log
from ...common.errors import Error
from ...config.layers import Layer, merged
from ...config.options import spec_of
from ...config.spec import FUNCTION_OPTIONS, Spec
from ...data.datasets.dataset import is_dataset
from ...jobs.status import ENDED
from ...runs.ending import open_store
from ...runs.job import TaskJob, stop_on_interrupt
from ...runs.job_plan import JobPlan, check_consent
from ...runs.plan import Plan, plan_resume
from ...runs.run import Run, RunFailed
from ...store import open_storage
from ...store.layout import LAUNCH_LOCK, SUPERVISOR_LOCK
from ...store.names import Name, NameRecord, Unloaded
from ...store.run_store import RunFiles, RunStore
from ...studies.search.plan import SearchPlan
from ...studies.search.search import Search
from ...studies.sweep.plan import NewSweep, SweepPlan
from ...studies.sweep.study import Study
from .. import unloading
from ..arguments import Data, Planned
from ..chaining import sharded_first, with_dataset_of
from ..launching import Command, launch_settings, plan_resumption, plan_settings
from ..uploads import upload_target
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
        return plan_settings(layer, workspace, dry_run, partial(_prepare, approve=approve))
    named = NamedLaunch(layer, workspace, approve)
    return named.preview() if dry_run else named


def _prepare(layer: Layer, store: RunStore, approve: Approve) -> Layer:
    return sharded_first(unloading.for_training(layer, store, approve), store, approve)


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
        given = {option: getattr(spec.model, option) for option in FUNCTION_OPTIONS}
        self._functions = {option: each for option, each in given.items() if each is not None}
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
            changes = self._changes(subject) if has_more_to_do else {}
            return plan_resumption(subject, changes | self._functions)

    def launch(self, yes: bool, detach: bool = False) -> Run | Search | Study:
        if self._record.command == "sweep":
            with self._ledger.leased():  # to the end, as the launcher starts the points
                return self._sweep()
        with stop_on_interrupt(self._to_stop_or_name):
            while True:
                with self._ledger.leased():
                    view = self._run_or_search(detach)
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
            self._request.inputs.announce_unread()
        return can_start

    # A run or a search

    def _run_or_search(self, detach: bool) -> Run | Search:
        files = self._ledger.stored()
        if files and detach:  # nothing will follow the run, to find that its machine is lost
            files.is_surely_leased(SUPERVISOR_LOCK)
        self._followed = run = self._take_up(Run(files)) if files else self._start()
        if self._record.state != "started":
            with suppress(Error):  # the run must go on, and the next attempt saves this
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
                changes = self._changes() | self._functions | {"name": self._name.key}
                plan = plan_resume(self._record.config, files, changes, self._workspace)
            planned = SearchPlan(plan) if plan.record.study else plan
        else:
            planned = self._plan_anew()
        plan = planned.plan if isinstance(planned, SearchPlan) else planned
        self._get_consent(planned)
        plan.upload()  # a retry on another machine needs the Dataset
        self._save_plan(plan.files, plan.record.dataset, plan.spec)
        return self._submit(planned)

    def _take_up(self, run: Run) -> Run:
        self._followed = run
        self._request.inputs.announce_unread()
        _await_launcher(run.files)
        if (status := run.status()).state == "stopping":
            status = run.follow()
        if (state := status.state) not in ("failed", "stopped"):
            doing = "has completed" if state == "completed" else "is going; attaching to it"
            log.info("%s is %s, which %s.", self._name.key, run.record.resume_id, doing)
            run.adopt()
            return run
        if self._ledger.was_launched_meanwhile and status.reason != VANISHED:
            return run
        ending = f"{state} ({status.reason})" if status.reason else state
        log.info("%s is %s, which %s; resuming it.", self._name.key, run.record.resume_id, ending)
        self._followed = None
        with self._ledger.explaining_the_cap():
            planned = plan_resumption(run, self._changes(run) | self._functions)
        self._get_consent(planned)
        self._ledger.save()  # for the cap, and so that racing commands see this attempt
        return self._submit(planned)

    def _submit(self, planned: Planned[Any]) -> Run:
        view = planned.launch(yes=True, detach=True)
        self._followed = self._launched = run = view.run if isinstance(view, Search) else view
        assert isinstance(run, Run)
        return run

    # A sweep

    def _sweep(self) -> Study:
        if files := self._ledger.stored():
            self._request.inputs.announce_unread()
            study = self._continue_sweep(Study(files))
        else:
            study = self._start_sweep()
        if self._record.state != "ended":
            self._ledger.save(state="ended")
        study.reused = bool(files)
        return study

    def _start_sweep(self) -> Study:
        if self._record.config and self._can_start_as_planned():
            cluster = self._changes() | {"name": self._name.key}
            changes = {"cluster": cluster, "model": self._functions}
            planned = plan_settings(merged(self._record.config, changes), self._workspace)
        else:
            planned = self._plan_anew()
        assert isinstance(planned, NewSweep)
        self._get_consent(planned)
        for plan in {plan.record.dataset: plan for plan in planned.plans}.values():
            plan.upload()
        self._save_plan(planned.files, planned.plans[0].record.dataset, planned.spec)
        self._workspace.register(planned.open().files)  # its record fixes the id of every point
        self._ledger.save(state="started")
        return planned.launch(yes=True)

    def _continue_sweep(self, study: Study) -> Study:
        _await_launcher(study.files)
        self._workspace.register(study.files)
        log.info("%s is %s, which is %s.", self._name.key, study.id, state := study.state)
        has_just_ended = self._record.state == "ended" and self._ledger.was_launched_meanwhile
        if state == "completed" or has_just_ended:
            if not study.report:
                study.write_report()
            study.log_to_mlflow()
            return study
        for run in (runs := study.runs):
            _await_launcher(run.files)
            run.adopt()
        with stop_on_interrupt(lambda: [r for r in runs if r.billed and r.state not in ENDED]):
            for run in runs:
                if self._record.max_cost or not run.billed:  # its cost or fate is not yet known
                    run.follow()
        with self._ledger.explaining_the_cap():
            planned = plan_resumption(study, self._changes(study) | self._functions)
        assert isinstance(planned, SweepPlan)
        self._get_consent(planned)
        self._ledger.save(state="started")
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

    def _save_plan(self, files: RunFiles, dataset: str, spec: Spec) -> None:
        config = {name: part for name, part in spec.to_dict().items() if name != "version"}
        location = self._ledger.reference_to(files)
        self._ledger.save(location=location, dataset=dataset, config=config, state="planned")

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
        layer = self._unloaded_once(layer, store)
        left = {"cluster": {"max_cost": self._ledger.cap_left()}}
        return sharded_first(merged(layer, left), store, approve)

    def _unloaded_once(self, layer: Layer, store: RunStore) -> Layer:
        """Use the files of an earlier attempt's billed query, or run it and record them."""
        if not unloading.athena_in(spec_of(layer).data):
            return layer

        def counted(location: str) -> Unloaded:
            files = open_storage(location, self._account).listing("")
            return Unloaded(location=location, files=len(files))

        if (earlier := self._record.unloaded) and counted(earlier.location) == earlier:
            announce([f"The query has run already, and its rows are in {earlier.location}."])
            return unloading.with_files(layer, earlier.location)
        layer = unloading.for_training(layer, store, self._approve)
        self._ledger.save(unloaded=counted(layer["data"]["source"]))
        return layer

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


def _await_launcher(files: RunFiles) -> None:
    """Wait for a launch in progress. A killed launcher's lease makes its job look alive."""
    if files.is_leased(LAUNCH_LOCK):
        with files.lease(LAUNCH_LOCK):
            pass
