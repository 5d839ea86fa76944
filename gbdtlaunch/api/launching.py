"""Planning and launching as separate steps, so that the command line can ask in between."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, TypeAlias, cast

from ..advisor import advisor
from ..advisor.slowdown import slowdown_notice
from ..backends.executors import writes_in_place
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.layers import Layer, full_key, merged
from ..config.options import flag, gather, spec_of
from ..config.spec import Spec
from ..config.stored import stored_config
from ..data.datasets.dataset import is_table
from ..jobs.record import TRAINING_KINDS
from ..jobs.training.functions.reading import check_named_again
from ..runs.access import STORE_OPTIONS
from ..runs.ending import open_store
from ..runs.job import Job, stop_on_interrupt
from ..runs.lineage import own_copy_of_parent
from ..runs.named_models import pin_models
from ..runs.plan import Plan, plan_resume
from ..runs.resolved import resolve_config
from ..runs.run import Run
from ..runs.tracking import check_tracking
from ..store.layout import STUDY_RECORD
from ..store.run_store import RunStore
from ..store.s3 import is_s3
from ..studies.search.plan import SearchPlan, plan_search
from ..studies.search.search import Search
from ..studies.sweep.plan import NewSweep, SweepPlan, plan_remaining
from ..studies.sweep.study import Study
from .arguments import Data, Planned, settings_of
from .comparing import Subject, config_of, find
from .opening import job_of

Command: TypeAlias = Literal["train", "tune", "sweep"]
Prepare: TypeAlias = Callable[[Layer, RunStore], Layer]  # may put a Dataset in place of the table


class Attachment:
    """The plan for a job that needs no new launch. `view` is the job, or its Search."""

    billed, max_cost_usd = False, None
    requests: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, job: Job[Any], view: Any) -> None:
        self._job, self._view = job, view

    def to_dict(self) -> dict[str, Any]:
        return self._job.to_dict()

    def __str__(self) -> str:
        return f"{self._view}\n\nNo job would be started."

    def launch(self, yes: bool, detach: bool = False) -> Any:
        self._job.adopt()
        if detach:
            return self._view
        with stop_on_interrupt(lambda: [self._job] if self._job.billed else []):
            return self._view.wait()


def launch_settings(
    command: Command, data: Data | None, instances: object, options: Mapping[str, object]
) -> Layer:
    """A command's settings. Only a sweep's have a `sweep` section, and a search's a `tune`."""
    if command != "sweep":
        layer = settings_of(data, {**options, "instances": instances}, tune=command == "tune")
        return _checked_preset(layer, options)
    return _sweep_settings(data, {"instances": instances}, options)


def _sweep_settings(
    data: Data | None, grid: Mapping[str, object], options: Mapping[str, object]
) -> Layer:
    given = {**options, **grid}
    if given.get("factors") is not None and given.get("factor") is not None:
        raise Refused("--factor and --factors both set the scale", "--factor", "Give only one.")
    return _checked_preset(settings_of(data, options, grid), options)


def _checked_preset(layer: Layer, options: Mapping[str, object]) -> Layer:
    """Refuse --preset auto where it has no effect. A config may hold it for `train`."""
    varied = [full_key(str(key)) for key in layer.get("sweep", {}).get("vary") or ()]
    for user, applies in {
        "a sweep": "sweep" in layer,
        "a search": "tune" in layer,
        "--from": layer.get("model", {}).get("from"),
    }.items():
        if applies and (options.get("preset") == "auto" or "model.preset" in varied):
            raise Refused(f"{user} does not use the preset", "--preset", "Leave it out.")
    if "sweep" in layer and "refit" in (layer.get("provenance", {}).get("preset") or ()):
        return merged(layer, {"model": {"refit": options.get("refit")}})  # a sweep never refits
    return layer


def plan_settings(
    layer: Layer, store: RunStore, dry_run: bool = False, prepare: Prepare | None = None
) -> Plan | SearchPlan | NewSweep:
    """Plan the run, search or sweep that the settings describe."""
    layer = _prepared(layer, store, dry_run, prepare)
    with aws_errors_as_refused():
        if "sweep" in layer:
            return NewSweep(layer, store)
        spec = spec_of(layer)
        return plan_search(spec, store) if spec.tune else _plan_training(spec, store)


def _plan_training(spec: Spec, store: RunStore) -> Plan:
    if spec.cluster.auto_instances:
        spec, why = advisor.resolve_auto_instances(spec, store)
        announce([why])
    config = resolve_config(spec, store)
    planned = Plan(config, config.planner.cluster)
    if notice := slowdown_notice(planned):
        planned.add_notice(notice)
    announce(planned.record.notices)
    return planned


def plan_run(
    data: Data | None, instances: object, options: Mapping[str, object], dry_run: bool = False
) -> Plan:
    layer = launch_settings("train", data, instances, options)
    return cast(Plan, _plan_unnamed(layer, options, dry_run))


def plan_sweep(
    data: Data | None,
    grid: Mapping[str, object],
    options: Mapping[str, object],
    dry_run: bool = False,
) -> SweepPlan:
    return cast(SweepPlan, _plan_unnamed(_sweep_settings(data, grid, options), options, dry_run))


def plan_tuning(
    data: Data | None, instances: object, options: Mapping[str, object], dry_run: bool = False
) -> SearchPlan:
    layer = launch_settings("tune", data, instances, options)
    return cast(SearchPlan, _plan_unnamed(layer, options, dry_run))


def _plan_unnamed(layer: Layer, options: Mapping[str, object], dry_run: bool) -> Planned[Any]:
    """Submitting such a plan always starts a job, which would break the promise of a name."""
    if layer.get("cluster", {}).get("name") is not None:
        remedy = "Leave it out, or call train(name=..., detach=True)."
        raise Refused("only train, tune and sweep take a name", "name", remedy)
    return plan_settings(layer, open_store(options), dry_run)


def _prepared(layer: Layer, store: RunStore, dry_run: bool, prepare: Prepare | None) -> Layer:
    """Apply `prepare`. A dry run skips it, and is refused if planning would write to AWS.

    Preparing may start a billed job, so its errors must not be turned into refusals.
    """
    layer = pin_models(layer, store)
    check_tracking(spec_of(layer).cluster)
    if not dry_run:
        return prepare(layer, store) if prepare else layer
    with aws_errors_as_refused():
        _check_writes_nothing(spec_of(layer))
    return layer


def _check_writes_nothing(spec: Spec) -> None:
    """Refuse a dry run whose Dataset Dask's workers would have to write to S3."""
    cluster, source = spec.cluster, spec.data.source
    to_s3 = is_s3(spec.data.to) or cluster.stack
    account = Account(cluster.profile, cluster.region)
    if writes_in_place(cluster) and to_s3 and is_table(source, account):
        cause = "a dry run writes nothing to AWS, and the workers would write shards to S3"
        raise Refused(cause, "--on", "Run `gbdtlaunch shard` first, and plan with its Dataset.")


def plan_resumption(subject: Subject, options: Mapping[str, Any]) -> Planned[Any]:
    """Plan what a job or a study still lacks, or attach to a job that needs no new launch."""
    store = open_store(options)
    options = {name: value for name, value in options.items() if name not in STORE_OPTIONS}
    with aws_errors_as_refused():
        files = store.find(subject) if isinstance(subject, str | os.PathLike) else subject.files
        if files.record_name == STUDY_RECORD:
            return plan_remaining(Study(files), dict(options), store)
        job = job_of(files)
        if job.record.kind in TRAINING_KINDS:
            return _resume_training(Run(job.files), options, store)
    if given := [flag(option) for option, value in options.items() if value is not None]:
        raise Refused("a job that shards or scores cannot be changed", given[0], "Leave it out.")
    return Attachment(job, job)


def _resume_training(run: Run, options: Mapping[str, Any], store: RunStore) -> Planned[Any]:
    search = Search.of(run) if run.record.study else None
    if run.state not in ("failed", "stopped"):
        if options.get("trials") not in (None, run.record.trials):
            cause = f"only an incomplete search can change its trials, and this is {run.state}"
            raise Refused(cause, "--trials", "Leave it out, or run `gbdtlaunch tune` anew.")
        if run.record.functions and run.state != "completed":  # adopting it may start its job
            check_named_again(options, run.record.functions)
        return Attachment(run, search or run)
    planned = plan_resume(stored_config(run.files), run.files, options, store)
    if search:
        return SearchPlan(planned, search)
    announce(planned.record.notices)
    return planned


def plan_replay(
    subject: Subject, data: Data | None, instances: Any, options: Mapping[str, Any]
) -> Planned[Run | Study | Search]:
    more = options.get("config") or []
    found = find(subject, open_store({**options, "config": None}))
    config = [config_of(found), *([more] if isinstance(more, str | os.PathLike) else more)]
    given = {**options, "config": config}
    if given.get("from_") is None and not isinstance(found, Path):
        given["from_"] = own_copy_of_parent(found.files)
    if not isinstance(found, Path) and found.files.is_remote:  # the profile is the launcher's
        given["set"] = {"cluster.profile": found.files.profile(None), **(given.get("set") or {})}
    if gather({"config": config}, sweep={})["sweep"]:
        return plan_sweep(data, {"instances": instances}, given)
    if gather({"config": config}, tune=True)["tune"]:
        return plan_tuning(data, instances, given)
    return plan_run(data, instances, given)
