"""Plan a search, which is one job, and launch it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...backends import script_mode_options
from ...common import text
from ...common.aws import aws_errors_as_refused
from ...common.console import announce, log, without_repeats
from ...common.errors import Error, Refused
from ...config.spec import Spec
from ...config.stored import store_config
from ...jobs.training.params import resolve_params
from ...jobs.training.search import NoValidation, with_search_defaults
from ...runs.job import stop_on_interrupt
from ...runs.job_plan import check_consent
from ...runs.plan import Plan
from ...runs.resolved import ResolvedConfig, resolve_config
from ...runtime.job import watched_metric
from ...store import owners
from ...store.layout import LAUNCH_LOCK, SEARCH_RECORD
from ...store.run_store import RunStore
from ..sweep.grid import stream_name
from .record import SearchRecord
from .search import Search

# A fifth of fewer rows ranks the trials too roughly. With more, folds gain little for their cost.
_ROWS_FOR_HOLD_OUT, _FOLDS = 2000, 5


class SearchPlan(text.ShownAsFacts):
    """The job of a new search, or of one that resumes."""

    def __init__(self, plan: Plan, earlier: Search | None = None) -> None:
        assert plan.record.study
        self.plan, self._earlier = plan, earlier
        self.id, self.request = plan.record.study, plan.request
        self.requests = {self.id: self.request}
        self.billed, self.max_cost_usd = plan.billed, plan.max_cost_usd
        self._files = earlier.files if earlier else plan.config.new_study(self.id)
        announce(plan.record.notices)

    def launch(self, yes: bool, detach: bool = False) -> Search:
        """Ctrl-C stops a search that is free, and keeps the trials that have ended."""
        plan = self.plan
        check_consent(self.billed, yes or plan.record.cluster.max_cost, self.max_cost_usd)
        try:
            with stop_on_interrupt(lambda: [plan.run] if plan.run else []):
                search = self._submit()
                return search if detach else search.wait()
        except KeyboardInterrupt:
            if plan.run:
                with suppress(Error, OSError):  # the interruption matters more
                    Search(self._files).write_report()
            raise

    def _submit(self) -> Search:
        with aws_errors_as_refused():
            self.plan.config.planner.create_root()
        with self._files.lease(LAUNCH_LOCK):  # `clean` keeps the files meanwhile
            if self._earlier:
                self._earlier.save_trials()
            else:
                store_config(self._files, self.plan.spec)
                self._files.save(SEARCH_RECORD, self._new_record())
            log.info("Search %s", self.id)
            try:
                self.plan.submit(yes=True)
            finally:
                if not (self._earlier or self.plan.run):
                    self._files.discard()
        return Search(self._files)

    def _new_record(self) -> SearchRecord:
        search, functions = self.plan.config.search, self.plan.config.training.functions
        assert search
        return SearchRecord(
            id=self.id,
            owner=owners.caller(self._files.store.storage),
            run=self._files.reference_to(self.plan.files),
            metric=watched_metric(self.plan.params, functions.metric_name),
            maximize=functions.maximize,
            space=search.space,
            folds=len(search.folds) or None,
            hold_outs=tuple(filter(None, (fold.manifest.hold_out for fold in search.folds))),
        )

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch tune --dry-run --json` prints."""
        tune = self.plan.spec.to_dict()["tune"]
        return {"study": self.id, "tune": tune, **self.plan.to_dict()}

    def facts(self) -> dict[str, str]:
        return self.plan.facts()


@without_repeats()  # the folds, and a second plan, have the table's notices too
def plan_search(requested: Spec, store: RunStore) -> SearchPlan:
    """Give each instance whole trials, or divide each trial if one instance lacks the memory."""
    assert requested.tune
    spec = with_search_defaults(requested, script_mode_options(requested.cluster))
    cluster, trials, notices = spec.cluster, requested.tune.trials, []
    if cluster.distribution == "replicated" and cluster.instances > trials:
        notices = [f"A trial runs on one instance, so the search uses {trials}."]
        spec = _with_cluster(spec, instances=trials)
    spec, config = _resolve(spec, store)
    may_divide = "distribution" not in requested.cluster.model_fields_set and cluster.instances > 1
    if may_divide and not cluster.ignore_memory and (shortage := _shortage(config)):
        notices = [f"{shortage}, so each trial is a distributed run on all the instances."]
        divided = _with_cluster(spec, instances=cluster.instances, distribution="sharded")
        assert config.search
        config = resolve_config(divided, store, config.dataset, config.search.folds)
    plan = Plan(config, config.planner.cluster)
    for notice in notices:
        plan.add_notice(notice)
    return SearchPlan(plan)


def _resolve(spec: Spec, store: RunStore) -> tuple[Spec, ResolvedConfig]:
    """If the user named no validation rows, cross-validate a table too small to set some aside."""
    try:
        config = resolve_config(spec, store)
    except NoValidation as refusal:
        if folded := _with_folds(spec, store):
            return folded
        if _has_stream(spec):  # otherwise folds have just been refused too
            with suppress(Refused):
                resolve_params(_folded(spec))
                refusal.remedy += f" Or cross-validate with --folds {_FOLDS}."
        raise
    manifest = config.dataset.manifest
    is_small = sum(shard.rows for shard in manifest.shards) < _ROWS_FOR_HOLD_OUT
    is_replay = spec.provenance and spec.provenance.dataset == config.dataset.id
    if manifest.is_set_aside and is_small and not is_replay:
        return _with_folds(spec, store) or (spec, config)
    return spec, config


def _with_folds(spec: Spec, store: RunStore) -> tuple[Spec, ResolvedConfig] | None:
    """None if the table cannot be read again, or the options or its rows rule folds out."""
    if _has_stream(spec):
        return None
    spec = _folded(spec)
    try:
        config = resolve_config(spec, store)
    except Refused:
        return None
    notice = f"The table is small, so the search cross-validates with --folds {_FOLDS}."
    return spec, replace(config, notices=[*config.notices, notice])


def _has_stream(spec: Spec) -> bool:
    return any(map(stream_name, spec.data.sources))


def _folded(spec: Spec) -> Spec:
    assert spec.tune
    return spec.model_copy(update={"tune": spec.tune.model_copy(update={"folds": _FOLDS})})


def _with_cluster(spec: Spec, **changes: Any) -> Spec:
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update=changes)})


def _shortage(config: ResolvedConfig) -> str | None:
    """Why one instance cannot hold a whole trial, if it cannot."""
    plan = Plan(config, config.planner.cluster.model_copy(update={"ignore_memory": True}))
    need, room = plan.peak_memory_bytes, plan.record.resources.memory_bytes
    if room is None or need <= room:
        return None
    return f"A whole trial needs about {text.size(need)}, and an instance has {text.size(room)}"
