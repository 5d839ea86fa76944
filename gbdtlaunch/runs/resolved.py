"""Check a whole spec once, for all the Plans that come of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from ..backends import capabilities, planner_for, readable_formats
from ..backends.base import TrainingPlanner
from ..backends.executors import for_training, open_executor, writes_in_place
from ..common.aws import Account
from ..common.errors import refuse
from ..config.spec import ClusterSpec, DataSpec, ModelSpec, Spec, SweepSpec
from ..data.datasets.dataset import Dataset, is_table
from ..data.datasets.inputs import obtain_dataset, obtain_folds, readable_as
from ..jobs.strategies import requested_strategy
from ..jobs.training.constraints import constraint_notices, with_monotone_keys
from ..jobs.training.functions.checking import check_on_data
from ..jobs.training.members import member_notices, saved_members
from ..jobs.training.params import TrainParams, fit_params, resolve_params
from ..jobs.training.search import SearchSpec, fit_search
from ..store import Storage, open_storage
from ..store.folder import Folder
from ..store.run_store import RunFiles, RunStore
from .folds import with_folds
from .hold_out import for_search, set_aside_notices, with_needed_rows
from .job_plan import store_for
from .lineage import (
    check_continues,
    check_validation_is_fresh,
    implied_by,
    with_parent,
    with_template,
)
from .preset import Applied, Preset, uses_preset
from .provenance import changes_since, data_for, provenance_of
from .refit import for_refit, with_refit


@dataclass(frozen=True)
class ResolvedConfig:
    planner: TrainingPlanner
    store: RunStore
    dataset: Dataset
    training: TrainParams
    notices: list[str]
    derived: list[str]
    search: SearchSpec | None = None
    preset: list[str] | None = None  # what the preset chose, if it applies

    @cached_property
    def root(self) -> RunStore:
        """The store that the runs are recorded in."""
        return store_for(self.planner.cluster, self.planner.to, self.store)

    def new_study(self, id: str) -> RunFiles:
        """A study is under its runs' root, unless that is a folder and the study has no name."""
        is_shared = self.planner.cluster.name or not self.root.storage.local_path
        return (self.root if is_shared else self.store).files("studies", id)

    @property
    def params(self) -> dict[str, Any]:
        """The hyperparameters as a config has them."""
        params, search = self.training.params | self.training.given_constraints, self.search
        if self.training.early_stopping_rounds and not (search and search.first_rounds):
            params["early_stopping_rounds"] = self.training.early_stopping_rounds
        return params

    def resolved(self, cluster: ClusterSpec, sweep: SweepSpec | None = None) -> Spec:
        """The spec to save, with every default filled in so that a replay does the same."""
        search, parent, locate = self.search, self.training.parent, self.planner.location_of
        to = {"to": self.planner.to} if self.planner.to else {}
        counts = (sweep and sweep.instances) or [cluster.instances]
        members = self.training.members
        # False is saved only to overrule the default of a search, or for rows that were set aside.
        may_refit = not search.folds if search else self.dataset.manifest.is_set_aside
        may_calibrate = bool(parent) or self.dataset.manifest.encoding.is_thinned
        return Spec(
            data=DataSpec.model_validate({"source": locate(self.dataset), **to}),
            model=ModelSpec(
                **{"from": parent.record.model} if parent else {},
                rounds=members[0].rounds if members else self.training.rounds,
                params=self.params,
                preset=None if self.preset is None else "auto",
                members=saved_members(members),
                refit=self.training.refit or (False if may_refit else None),
                threshold=self.training.decision.threshold,
                # False is saved only to overrule a parent, or the default for thinned rows.
                calibrate=self.training.decision.calibrate or (False if may_calibrate else None),
                maximize=self.training.functions.maximize or None,
                **self.training.strategy.model_options(),
            ),
            cluster=cluster,
            sweep=sweep,
            tune=search and search.saved(),
            provenance=provenance_of(
                self.dataset, counts, self.derived, search.folds if search else (), locate
            ).model_copy(
                update={
                    "functions": self.training.functions.checksums or None,
                    "preset": self.preset,
                }
            ),
        )


def resolve_config(
    spec: Spec, store: RunStore, made: Dataset | None = None, made_folds: Sequence[Dataset] = ()
) -> ResolvedConfig:
    """Check the options, then shard the table if one is given, then check against the Dataset.

    `made` is the Dataset that the same data options have just given, and `made_folds` its folds.
    """
    account = Account(spec.cluster.profile, spec.cluster.region)
    spec, parent = with_parent(spec, store=store)
    training = replace(resolve_params(spec), parent=parent)
    placement = spec.cluster
    executor = partial(open_executor, placement)
    spec = spec.model_copy(update={"cluster": for_training(spec.cluster)})
    planner = planner_for(spec, training, account)
    training = replace(training, xgboost=capabilities(planner.cluster).xgboost)
    root: Storage = Folder(planner.folder)
    if writes_in_place(placement) and planner.to:  # else shards are uploaded once the job is sure
        root = open_storage(planner.to, account, planner.cluster.kms_key)
    data = with_monotone_keys(data_for(spec, account), training.params)
    if made and training.task in (None, made.task):
        data = DataSpec(source=made.location)
    data = for_refit(for_search(data, spec, account), spec, training, account)
    preset = Preset(spec, training) if uses_preset(spec) and not spec.sweep else None
    if preset:
        data = preset.for_sharding(data, account)
    counts = spec.instance_counts
    arguments = (
        shard_divisors(spec, data, account),
        training.task,
        root,
        account,
        readable_formats(planner),
        executor,
    )
    like = partial(with_template, account=account, parent=implied_by(spec, parent), store=store)
    if count := spec.tune and spec.tune.folds:
        dataset, folds = with_folds(
            data,
            spec,
            training,
            account,
            lambda data: obtain_dataset(like(data), *arguments),
            lambda data: obtain_folds(like(data), count, *arguments, with_whole=True),
            made_folds,
        )
    else:
        dataset, folds = obtain_dataset(like(data), *arguments), []
    if parent:
        check_continues(parent, dataset, store=store)
    given, for_copy = dataset, planner.root_for_copy(dataset)
    applied = Applied(training, given, refits=not spec.sweep)
    if preset:
        applied = preset.applied_to(given, for_copy)
    training = applied.training
    dataset = with_needed_rows(applied.dataset, spec, training, for_copy)
    if spec.tune:
        search, training = fit_search(spec.tune, training, dataset, folds)
    else:
        search, training = None, fit_params(training, dataset.manifest)
    refuse(list(training.decision.data_problems(dataset.manifest, has_parent=bool(parent))))
    refuse(list(training.strategy.problems(training.params, max(counts))))
    planner.fit(given, training)
    # After the mode is chosen, which a default must not change.
    training, refit_notices = with_refit(
        training, spec, dataset.manifest, planner.cluster, applied.refits
    )
    refuse(capabilities(planner.cluster).role_problems(dataset.manifest.encoding))
    is_validated = bool(folds or dataset.manifest.validation)
    check_on_data(training.functions, training.params, dataset, is_validated, training.divides_rows)
    dataset = readable_as(dataset, readable_formats(planner), root)
    saved = spec.provenance
    notices = list(changes_since(saved, dataset, counts, account)) if saved else []
    encoding = dataset.manifest.encoding
    notices += constraint_notices(training.given_constraints, training.params, encoding)
    notices += applied.notices
    notices += set_aside_notices(dataset.manifest, training, "search" if search else "preset")
    notices += [*refit_notices, *member_notices(spec)]
    notices += check_validation_is_fresh(parent, training, dataset) if parent else []
    notices += [*parent.notices, *parent.decision_notices(training.decision)] if parent else []
    derived = [
        name
        for name in ("threads", "max_runtime")
        if getattr(planner.cluster, name) != getattr(spec.cluster, name)
        or (saved and name in saved.derived)
    ]
    return ResolvedConfig(
        planner, store, planner.accept(dataset), training, notices, derived, search, applied.chosen
    )


def resolve_variants(
    specs: Mapping[str, Spec], shares_data: bool, store: RunStore
) -> dict[str, ResolvedConfig]:
    """Resolve a sweep's variants. With `shares_data` the table is read once, as a stream must be.

    If one variant needs script mode, all that leave the choice open get it. Otherwise the sweep
    would compare two trainers along with the values that it varies.
    """
    configs: dict[str, ResolvedConfig] = {}
    for name, spec in specs.items():
        first = next(iter(configs.values()), None)
        configs[name] = resolve_config(
            spec, store, first.dataset if first and shares_data else None
        )
    planners = {name: config.planner for name, config in configs.items()}
    if any(planner.needs_script_mode for planner in planners.values()):
        for name, planner in planners.items():
            if planner.may_use_script_mode:
                cluster = specs[name].cluster.model_copy(update=planner.script_mode_options)
                spec = specs[name].model_copy(update={"cluster": cluster})
                configs[name] = resolve_config(spec, store, configs[name].dataset)
    return configs


def shard_divisors(spec: Spec, data: DataSpec, account: Account) -> tuple[int, ...]:
    """The instance counts that must divide the number of shards."""
    are_set = bool(data.shards or not is_table(data.source, account))
    return requested_strategy(spec).shard_divisors(spec.instance_counts, shards_are_set=are_set)
