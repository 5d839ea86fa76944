"""Planning and launching as separate steps, so that the command line can ask in between."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias

from ..advisor import advisor
from ..advisor.slowdown import slowdown_notice
from ..backends.executors import writes_in_place
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.file import read_layers
from ..config.layers import Layer
from ..config.options import gather, spec_of
from ..config.spec import Spec
from ..data.datasets.dataset import Dataset, is_dataset
from ..runs.lineage import own_copy_of_parent
from ..runs.plan import Plan, plan_resume
from ..runs.resolved import resolve_config
from ..runs.run import Run
from ..store.s3 import is_s3
from ..studies.search.plan import SearchPlan, plan_search
from ..studies.search.search import Search
from ..studies.sweep.plan import NewSweep, SweepPlan, plan_remaining
from ..studies.sweep.study import Study
from .comparing import Subject, config_of, find


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


class Sparse(Protocol):
    def tocsr(self) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | ArrowStream | Sparse | tuple[Sparse, Any]
Data: TypeAlias = Source | Sequence[Source] | Dataset
Counts: TypeAlias = int | Sequence[int] | str
Planned: TypeAlias = Plan | SweepPlan | SearchPlan | Run | Search  # the last two have started
Prepare: TypeAlias = Callable[[Layer], Layer]  # may put a Dataset in place of the table


def plan_run(
    data: Data | None,
    instances: object,
    options: Mapping[str, object],
    dry_run: bool = False,
    prepare: Prepare = dict,
) -> Plan:
    layer = settings_of(data, {**options, "instances": instances})
    spec = spec_of(_prepared(layer, dry_run, prepare))
    with aws_errors_as_refused():
        if spec.cluster.auto_instances:
            spec, why = advisor.resolve_auto_instances(spec)
            announce([why])
        config = resolve_config(spec)
        planned = Plan(config, config.launcher.cluster)
    if notice := slowdown_notice(planned):
        planned.add_notice(notice)
    announce(planned.record.notices)
    return planned


def plan_sweep(
    data: Data | None,
    grid: Mapping[str, object],
    options: Mapping[str, object],
    dry_run: bool = False,
    prepare: Prepare = dict,
) -> SweepPlan:
    given = {**options, **grid}
    if given.get("factors") is not None and given.get("factor") is not None:
        raise Refused("--factor and --factors both set the scale", "--factor", "Give only one.")
    layer = _prepared(settings_of(data, options, grid), dry_run, prepare)
    with aws_errors_as_refused():
        return NewSweep(layer)


def plan_tuning(
    data: Data | None,
    instances: object,
    options: Mapping[str, object],
    dry_run: bool = False,
    prepare: Prepare = dict,
) -> SearchPlan:
    layer = settings_of(data, {**options, "instances": instances}, tune=True)
    spec = spec_of(_prepared(layer, dry_run, prepare))
    with aws_errors_as_refused():
        return plan_search(spec)


def _prepared(layer: Layer, dry_run: bool, prepare: Prepare) -> Layer:
    """A dry run prepares nothing, and is refused if planning itself would write.

    Preparing may start a billed job, so its errors must not be turned into refusals.
    """
    if not dry_run:
        return prepare(layer)
    with aws_errors_as_refused():
        _check_writes_nothing(spec_of(layer))
    return layer


def _check_writes_nothing(spec: Spec) -> None:
    """A plan needs the Dataset, and a cluster makes it where it is to stay."""
    cluster, source = spec.cluster, spec.data.source
    to_s3 = is_s3(spec.data.to) or cluster.stack
    account = Account(cluster.profile, cluster.region)
    if writes_in_place(cluster) and to_s3 and not (source is None or is_dataset(source, account)):
        cause = "a dry run writes nothing to AWS, and the workers would write shards to S3"
        raise Refused(cause, "--on", "Run `gbdtlaunch shard` first, and plan with its Dataset.")


def plan_resumption(subject: Subject, options: Mapping[str, Any]) -> Planned:
    """Return the Run or the Search itself if it needs no new launch."""
    with aws_errors_as_refused():
        if isinstance(found := find(subject), Study):
            return plan_remaining(found, dict(options))
        found = Run(found) if isinstance(found, Path) else found
        if isinstance(found, Run) and found.record.study:
            found = Search(found.record.study)
        run = found.run if isinstance(found, Search) else found
        if run.state not in ("failed", "stopped"):
            if options.get("trials") not in (None, run.record.trials):
                cause = f"only an incomplete search can change its trials, and this is {run.state}"
                raise Refused(cause, "--trials", "Leave it out, or run `gbdtlaunch tune` anew.")
            return found
        [saved] = read_layers(config_of(run))
        planned = plan_resume(saved, run.folder, options)
    if isinstance(found, Search):
        return SearchPlan(planned, found)
    announce(planned.record.notices)
    return planned


def plan_replay(
    subject: Subject, data: Data | None, instances: Any, options: Mapping[str, Any]
) -> Plan | SweepPlan | SearchPlan:
    more = options.get("config") or []
    found = find(subject)
    config = [config_of(found), *([more] if isinstance(more, str | os.PathLike) else more)]
    given = {**options, "config": config}
    if isinstance(found, Run) and given.get("from_") is None:
        given["from_"] = own_copy_of_parent(found.folder)
    if gather({"config": config}, sweep={})["sweep"]:
        return plan_sweep(data, {"instances": instances}, given)
    if gather({"config": config}, tune=True)["tune"]:
        return plan_tuning(data, instances, given)
    return plan_run(data, instances, given)


def finish(planned: Planned, yes: bool, detach: bool) -> Run | Study | Search:
    if isinstance(planned, SweepPlan):
        if detach:
            raise Refused(
                "a study needs its command to start its points", "--detach", "Leave it out."
            )
        return planned.run(yes)
    if isinstance(planned, Plan):
        return planned.launch(yes, detach)
    if isinstance(planned, SearchPlan):
        return planned.run(yes, detach)
    if planned.state != "completed":
        (planned.run if isinstance(planned, Search) else planned).monitor.adopt()
    return planned if detach else planned.wait()


def settings_of(
    data: Data | None,
    options: Mapping[str, object],
    sweep: Mapping[str, object] | None = None,
    tune: bool = False,
) -> Layer:
    source = data.location if isinstance(data, Dataset) else data
    return gather({**options, "source": source}, sweep, tune)
