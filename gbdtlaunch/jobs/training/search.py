"""The defaults, checks and workload of a job whose workers search hyperparameters."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import Problem, Refused, refuse
from ...common.text import count, listed
from ...config.hyperparameters import read_params
from ...config.portfolio import default_search
from ...config.relevance import before_data
from ...config.space import (
    Space,
    check_effect,
    combinations,
    extremes,
    own_values,
    read_space,
    spelled,
)
from ...config.spec import ClusterSpec, ModelSpec, Spec, TuneSpec
from ...data.datasets.dataset import Dataset
from ...data.datasets.manifest import Manifest
from ...runtime.job import Fold, SearchSettings, is_maximised, watched_metric
from ...runtime.objectives.scale import PENALTIES
from ...store.records import Frozen
from ..estimates.workload import Workload
from ..strategies import DISTRIBUTIONS, requested_strategy
from .params import TrainParams, check_scale, fit_params_at_any_scale, resolve_params
from .sizing import shape_of, workload_of

ROUNDS, PATIENCE, RETRIES = 1000, 20, 2  # unless the user says otherwise

# The share of the runtime limit for trials. The rest covers slow starts and storing the model.
_SEARCHING_SHARE = 0.8


class NoValidation(Refused):
    """A search has no rows to score its trials on."""


class Trial(Frozen):
    number: int
    params: dict[str, Any]  # its values of the searched hyperparameters
    state: str  # completed, pruned or failed
    value: float | None  # the score of its best round; with folds, their mean
    rounds: int  # up to its best round
    seconds: float
    worker: int
    folds: list[float] | None = None  # each fold's score in that round
    spread: float | None = None  # their standard deviation
    reason: str | None = None  # why it failed, or was cut short

    @property
    def changes(self) -> dict[str, Any]:
        """What this trial changes in the user's parameters. The first trial changes nothing."""
        return self.params if self.number else {}


def best_of(trials: Sequence[Trial], metric: str, maximize: bool = False) -> Trial | None:
    sign = -1 if is_maximised(metric, maximize) else 1
    completed = [trial for trial in trials if trial.state == "completed"]
    return min(completed, key=lambda t: (sign * (t.value or 0), t.number), default=None)


@dataclass(frozen=True)
class SearchSpec:
    trials: int
    space: Space
    folds: list[Dataset]  # none if trials are scored on the Dataset's validation rows
    first_rounds: int  # the fewest rounds of the first trial; 0 if the user set early stopping
    portfolio: list[dict[str, Any]]
    average: int

    def saved(self) -> TuneSpec:
        space = {name: spelled(dimension) for name, dimension in self.space.items()}
        return TuneSpec(
            trials=self.trials,
            folds=len(self.folds) or None,
            space=space,
            average=self.average,
            portfolio=self.portfolio or None,
        )

    @property
    def finalists(self) -> int:
        return min(self.average, self.trials)

    def for_workers(
        self, params: dict[str, Any], cluster: ClusterSpec, folds: list[Fold], launch: int
    ) -> SearchSettings:
        return SearchSettings(
            trials=self.trials,
            space=self.space,
            first=own_values(self.space, params),
            first_rounds=self.first_rounds,
            seed=params.get("seed", 0),
            is_distributed=is_distributed(cluster),
            seconds=cluster.max_runtime and _SEARCHING_SHARE * cluster.max_runtime,
            folds=folds,
            launch=launch,
            portfolio=self.portfolio,
            average=self.average,
        )

    def workload(
        self, manifest: Manifest, training: TrainParams, cluster: ClusterSpec, inexact: list[str]
    ) -> Workload:
        """The workload of the largest trial in the space, with its folds and the finalists."""
        changes = self._largest(training.params) if self.trials > 1 else {}
        largest = replace(training, params=training.params | changes)
        work = workload_of(manifest, largest, cluster, inexact)
        kept = {"trees": work.trees * self.finalists}
        work = work.model_copy(update=kept | {"members": self.finalists if training.refit else 1})
        if not self.folds:
            return work
        return work.model_copy(
            update={
                "rows": sum(s.rows for fold in self.folds for s in fold.manifest.train),
                "validation_rows": sum(s.rows for f in self.folds for s in f.manifest.validation),
                "trees": work.trees * len(self.folds),
            }
        )

    def _largest(self, params: dict[str, Any]) -> dict[str, Any]:
        own, largest = own_values(self.space, params), {}
        for name in self.space.keys() & {"max_depth", "max_leaves", "max_bin", "num_parallel_tree"}:
            values = [own[name], *extremes(self.space[name])]
            largest[name] = 0 if 0 in values else max(values)  # 0 lifts the limit
        if dimension := self.space.get("min_child_weight"):
            largest["min_child_weight"] = min(own["min_child_weight"], *extremes(dimension))
        return largest

    def notices(self, training: TrainParams) -> Iterator[str]:
        score = watched_metric(training.params, training.functions.metric_name)
        score = f"the mean {score} of the folds" if self.folds else score
        chosen = "the best trial and its rounds" if self.trials > 1 else "the rounds"
        yield (
            f"A search uses {score} to choose {chosen}, so that score is optimistic. "
            "Judge the model on rows that the search has not seen."
        )
        most = combinations(self.space)
        if most < self.trials:
            yield f"The space has only {count(int(most), 'combination')}, so trials may repeat."

    def facts(self, cluster: ClusterSpec) -> dict[str, str]:
        if is_distributed(cluster):
            how = f"one at a time, each a distributed run on all {cluster.instances} instances"
        else:
            how = f"{cluster.instances} at a time, each on one instance"
        facts = {"Trials": f"{self.trials}, {how}"}
        if self.folds:
            facts["Folds"] = f"{len(self.folds)}; the model is then trained on all the rows"
        if self.finalists > 1:
            facts["Average"] = f"of the {self.finalists} best trials, if it beats the best one"
        if self.trials > 1:
            facts["Space"] = " ".join(f"{k}={v}" for k, v in self.saved().space.items())
        return facts


def is_distributed(cluster: ClusterSpec) -> bool:
    """Whether the instances train each trial together."""
    return cluster.instances > 1 and not DISTRIBUTIONS[cluster.distribution].reads_all_rows


def with_search_defaults(spec: Spec, for_our_worker: Mapping[str, Any]) -> Spec:
    """Fill in a search's defaults, and make the checks that need no data.

    By default each instance holds all the rows and runs its own trials.
    `for_our_worker` are the cluster options with which the backend runs our own worker.
    """
    assert spec.tune
    params, cluster, searched = read_params(spec.model.params), spec.cluster, spec.tune.space
    refuse(list(_option_problems(spec)))
    defaults = {"distribution": "replicated", "retries": RETRIES, **for_our_worker}
    unset = {key: value for key, value in defaults.items() if key not in cluster.model_fields_set}
    changes: dict[str, Any] = {"cluster": cluster.model_copy(update=unset)}
    has_rounds = "rounds" in spec.model.model_fields_set or "num_round" in params
    if not has_rounds and params.get("booster") != "dart":  # dart cannot stop early
        changes["model"] = spec.model.model_copy(update={"rounds": ROUNDS})
    spec = spec.model_copy(update=changes)
    resolve_params(spec)
    space = read_space(searched)
    check_effect(space, before_data(params))
    _check_space(space, lambda change: _resolve_with(spec, params | change))
    return spec


def _option_problems(spec: Spec) -> Iterator[Problem]:
    cluster = spec.cluster
    strategy = requested_strategy(spec)
    for flags, is_refused in {
        strategy.flags: not strategy.supports_search,
        "--factor": cluster.factor > 1,
    }.items():
        if is_refused:
            cause = f"a search does not support {flags}"
            yield Problem(cause, flags, "Search without it, then `train`.")
    if cluster.mode == "builtin":
        cause = "a search requires --mode script, as the built-in algorithm trains one model a job"
        yield Problem(cause, "--mode builtin", "Leave it out.")
    if cluster.auto_instances:
        yield Problem("a search needs an instance count", "--instances auto", "Give a number.")


def _resolve_with(spec: Spec, params: dict[str, Any]) -> TrainParams:
    model = spec.model.model_copy(update={"params": params})
    return resolve_params(spec.model_copy(update={"model": model}))


def _check_space(space: Space, check: Callable[[dict[str, Any]], object]) -> None:
    """Check each range's ends and each choice, and report a refusal as a fault of --space."""
    for name, dimension in space.items():
        for value in extremes(dimension):
            try:
                check({name: value})
            except Refused as refusal:
                place = f"--space {name}={spelled(dimension)}"
                raise Refused(f"{name}={value}: {refusal.cause}", place, refusal.remedy) from None


def fit_search(
    tune: TuneSpec, training: TrainParams, dataset: Dataset, folds: list[Dataset]
) -> tuple[SearchSpec, TrainParams]:
    """Fit a search to its Datasets. Early stopping is added if the user has not set it."""
    for fold in folds:
        fit_params_at_any_scale(training, fold.manifest)
    patience, first_rounds = training.early_stopping_rounds, 0
    if not patience and training.params.get("booster") != "dart":
        # The first trial goes as far as `train` would by default, so that it is no worse.
        patience = PATIENCE
        first_rounds = min(training.rounds, ModelSpec.model_fields["rounds"].default)

    def fit_with(change: dict[str, Any]) -> TrainParams:
        changed = replace(training, params=training.params | change, early_stopping_rounds=None)
        return fit_params_at_any_scale(changed, dataset.manifest)

    fitted = fit_with({})
    shape = shape_of(fitted, dataset.manifest, training.rounds, stops_early=bool(patience))
    space, portfolio = (read_space(tune.space), []) if tune.space else default_search(shape)
    if tune.portfolio is not None:
        portfolio = _read_portfolio(tune.portfolio, space)
    check_effect(space, fitted.params)
    _check_space(space, fit_with)
    own = own_values(space, fitted.params)
    mildest = {name: min(own[name], *extremes(space[name])) for name in PENALTIES if name in space}
    check_scale(fit_with(mildest) if tune.trials > 1 else fitted, dataset.manifest)
    portfolio = [values for values in portfolio if values != own]
    # Dart weighs its trees as it predicts, in a way that differs among XGBoost's versions.
    average = 1 if fitted.params.get("booster") == "dart" else tune.average
    search = SearchSpec(tune.trials, space, folds, first_rounds, portfolio, average)
    return search, replace(fitted, early_stopping_rounds=patience)


def _read_portfolio(given: list[dict[str, Any]], space: Space) -> list[dict[str, Any]]:
    portfolio = list(map(read_params, given))
    if others := sorted({name for values in portfolio for name in values} - space.keys()):
        cause = f"a portfolio can set only what is searched, and not {listed(others)}"
        raise Refused(cause, "tune.portfolio", "Add it to --space, or leave it out.")
    return portfolio
