"""Check a whole spec once, for all the Plans that come of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ..backends import launcher_for
from ..backends.base import Launcher
from ..backends.executors import for_training, open_executor, writes_in_place
from ..common.aws import Account
from ..common.errors import Refused, refuse
from ..common.text import worst_case
from ..config.spec import ClusterSpec, DataSpec, ModelSpec, Spec, SweepSpec
from ..data.datasets.dataset import Dataset, is_dataset
from ..data.datasets.inputs import obtain_dataset, obtain_folds, readable_as
from ..jobs.class_parallel import class_parallel_problems
from ..jobs.constraints import constraint_notices
from ..jobs.params import TrainParams, fit_params, resolve_params
from ..jobs.search import SearchSpec, fit_search
from ..store import Storage, open_storage
from ..store.folder import Folder
from .folds import with_folds
from .lineage import check_continues, implied_by, with_parent, with_template
from .provenance import changes_since, data_for, provenance_of


@dataclass(frozen=True)
class ResolvedConfig:
    launcher: Launcher
    dataset: Dataset
    training: TrainParams
    notices: list[str]
    derived: list[str]
    search: SearchSpec | None = None

    def resolved(self, cluster: ClusterSpec, sweep: SweepSpec | None = None) -> Spec:
        """The spec with nothing left to a default that could change."""
        params = self.training.params | self.training.given_constraints
        search, parent = self.search, self.training.parent
        if self.training.early_stopping_rounds and not (search and search.first_rounds):
            params["early_stopping_rounds"] = self.training.early_stopping_rounds
        to = {"to": self.launcher.to} if self.launcher.to else {}
        counts = (sweep and sweep.instances) or [cluster.instances]
        return Spec(
            data=DataSpec.model_validate({"source": self.dataset.location, **to}),
            model=ModelSpec(
                **{"from": parent.record.model} if parent else {},
                rounds=self.training.rounds,
                params=params,
                experts=self.training.experts,
                gate=self.training.gate,
            ),
            cluster=cluster,
            sweep=sweep,
            tune=search and search.saved(),
            provenance=provenance_of(
                self.dataset, counts, self.derived, search.folds if search else ()
            ),
        )


def resolve_config(
    spec: Spec, made: Dataset | None = None, made_folds: Sequence[Dataset] = ()
) -> ResolvedConfig:
    """What needs no data is refused first. Then the table is sharded, if there is one.

    `made` is the Dataset that the same data options have just given, and `made_folds` its folds.
    """
    account = Account(spec.cluster.profile, spec.cluster.region)
    spec, parent = with_parent(spec)
    training = replace(resolve_params(spec), parent=parent)
    placement = spec.cluster
    executor = partial(open_executor, placement)
    spec = spec.model_copy(update={"cluster": for_training(spec.cluster)})
    launcher = launcher_for(spec, training, account)
    root: Storage = Folder(launcher.folder)
    if writes_in_place(placement) and launcher.to:  # else shards are uploaded once the job is sure
        root = open_storage(launcher.to, account, launcher.cluster.kms_key)
    data = data_for(spec, account)
    if made and training.task in (None, made.task):
        data = DataSpec(source=made.location)
    counts = spec.instance_counts
    arguments = (
        shard_divisors(spec, data, account),
        training.task,
        root,
        account,
        launcher.shard_formats,
        executor,
    )
    like = partial(with_template, account=account, parent=implied_by(spec, parent))
    if count := spec.tune and spec.tune.folds:
        dataset, folds = with_folds(
            data,
            count,
            spec.provenance,
            account,
            lambda data: obtain_dataset(like(data), *arguments),
            lambda data: obtain_folds(like(data), count, *arguments, with_whole=True),
            made_folds,
        )
    else:
        dataset, folds = obtain_dataset(like(data), *arguments), []
    if parent:
        check_continues(parent, dataset)
    if spec.tune:
        search, training = fit_search(spec.tune, training, dataset, folds)
    else:
        search, training = None, fit_params(training, dataset.manifest)
    if spec.cluster.by_class:
        refuse(list(class_parallel_problems(training.params, max(counts))))
    launcher.fit(dataset, training)
    dataset = readable_as(dataset, launcher.shard_formats, root)
    saved = spec.provenance
    notices = list(changes_since(saved, dataset, counts, account)) if saved else []
    encoding = dataset.manifest.encoding
    notices += constraint_notices(training.given_constraints, training.params, encoding)
    notices += parent.notices if parent else []
    derived = [
        name
        for name in ("threads", "max_runtime")
        if getattr(launcher.cluster, name) != getattr(spec.cluster, name)
        or (saved and name in saved.derived)
    ]
    return ResolvedConfig(
        launcher, launcher.accept(dataset), training, notices, derived, search=search
    )


def resolve_variants(specs: Mapping[str, Spec], shares_data: bool) -> dict[str, ResolvedConfig]:
    """The variants of a sweep. With `shares_data` the table is read once, as a stream must be.

    If one variant needs our worker, all that leave the choice open get it. Otherwise the sweep
    would compare two trainers along with the values that it varies.
    """
    configs: dict[str, ResolvedConfig] = {}
    for name, spec in specs.items():
        first = next(iter(configs.values()), None)
        configs[name] = resolve_config(spec, first.dataset if first and shares_data else None)
    launchers = {name: config.launcher for name, config in configs.items()}
    if any(launcher.needs_our_worker for launcher in launchers.values()):
        for name, launcher in launchers.items():
            if launcher.may_use_our_worker:
                cluster = specs[name].cluster.model_copy(update=launcher.our_worker)
                spec = specs[name].model_copy(update={"cluster": cluster})
                configs[name] = resolve_config(spec, configs[name].dataset)
    return configs


def shard_divisors(spec: Spec, data: DataSpec, account: Account) -> tuple[int, ...]:
    """The counts that must divide the shards.

    By class, and in a search, any shard count works, but one that we choose suits the instances.
    With experts the shard count never follows them, as other shards would give another model.
    """
    takes_any = spec.model.experts or (
        (spec.cluster.by_class or spec.trials_run_apart)
        and (data.shards or data.source is None or is_dataset(data.source, account))
    )
    return (1,) if takes_any else spec.instance_counts


def check_consent(billed: bool, consent: object, max_cost_usd: float | None) -> None:
    if billed and not consent:
        cause = f"this launch costs money: {worst_case(max_cost_usd)}"
        raise Refused(cause, "yes", "Pass yes=True to go ahead, or cap the cost with max_cost.")
