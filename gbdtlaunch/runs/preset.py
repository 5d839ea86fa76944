"""`--preset auto`: sets rows aside, and adds what the job can take of the preset's choice."""

from dataclasses import dataclass, replace
from typing import Any

from ..backends import backend_of
from ..common import text
from ..common.aws import Account
from ..common.errors import Refused
from ..config.hyperparameters import read_params
from ..config.preset import CHOSEN, choose
from ..config.spec import DataSpec, Spec
from ..data.datasets.dataset import Dataset, is_table
from ..data.datasets.manifest import Manifest
from ..jobs.training.params import (
    TrainParams,
    conflicts,
    fit_params,
    fit_params_at_any_scale,
)
from ..jobs.training.sizing import shape_of
from ..runtime.job import is_hist_on_cpu, samples_by_identity
from ..runtime.objectives.objective import objective_of
from ..store import Storage
from .hold_out import as_it_ran, with_validation

# These stay flat or reach their best long before the predictions are good.
_STEP_METRICS = ("error", "merror", "auc", "aucpr", "interval-regression-accuracy")


def uses_preset(spec: Spec) -> bool:
    """Whether a training gets the preset. The caller must rule out a sweep."""
    model = spec.model
    if spec.tune or model.from_ or model.members:
        return False
    if model.preset:
        return model.preset == "auto"
    if spec.provenance or "rounds" in model.model_fields_set:  # a saved config says if it used it
        return False
    return not read_params(model.params).keys() & CHOSEN


@dataclass(frozen=True)
class Applied:
    training: TrainParams  # not yet fitted to the Dataset
    dataset: Dataset
    chosen: list[str] | None = None  # as a saved config names them; None without the preset
    refits: bool = True  # by default, if rows were set aside
    notices: tuple[str, ...] = ()


class Preset:
    """The preset for one spec. A saved config has its choice already, and needs only the rows."""

    def __init__(self, spec: Spec, training: TrainParams) -> None:
        self._spec, self._training = spec, training
        self._planner = backend_of(spec.cluster).planner
        self._saved = spec.provenance.preset if spec.provenance else None
        given = {*spec.model.model_fields_set, *read_params(spec.model.params)}
        self._own_rounds = training.rounds if given & {"rounds", "num_round"} else None

    def for_sharding(self, data: DataSpec, account: Account) -> DataSpec:
        """Have a table's rows set aside as it is read, so that no encoding sees their labels."""
        if self._saved is not None or not is_table(data.source, account) or data.names_validation:
            return data
        if self._why_not_stoppable(self._training.params):
            return data
        if not self._planner.surely_stops_early(self._spec, self._training):
            return data
        return data.model_copy(update={"set_aside": "auto"})

    def applied_to(self, given: Dataset, root: Storage | None) -> Applied:
        """`root` is where a copy of the Dataset may go, if the workers can read one anywhere."""
        own = self._training
        if self._saved is not None:
            dataset = as_it_ran(given, root) if own.early_stopping_rounds else given
            return Applied(own, dataset, self._saved)

        plain = fit_params_at_any_scale(_without_stopping(own), given.manifest)
        stopping, found = self._with_stopping(plain, given, root)
        training, dataset = (stopping, found) if isinstance(found, Dataset) else (own, given)
        why_fixed = found if isinstance(found, str) else None
        manifest = dataset.manifest
        choice = choose(shape_of(plain, given.manifest, self._own_rounds, not why_fixed))
        if not self._own_rounds:
            training = _choosing(training, "num_round", rounds=choice.rounds)
        if "early_stopping_rounds" in training.chosen:
            training = replace(training, early_stopping_rounds=choice.patience)
        training = self._with_params(training, choice.params, given, manifest)
        chosen = [name for name in CHOSEN if name in training.chosen - {"num_round"}]
        chosen += ["rounds"] * (not self._own_rounds) + ["refit"] * (self._spec.model.refit is None)
        return Applied(training, dataset, chosen, choice.refits, (_notice(training, why_fixed),))

    def _with_stopping(
        self, plain: TrainParams, given: Dataset, root: Storage | None
    ) -> tuple[TrainParams, Dataset | str]:
        """The training that stops early, and its Dataset or else the reason why it cannot."""
        training = self._training
        if not training.early_stopping_rounds:
            if why := self._why_not_stoppable(plain.params):
                return training, why
            training = _choosing(training, "early_stopping_rounds", early_stopping_rounds=1)
            metrics, loss = plain.params["eval_metric"], objective_of(plain.params).loss
            if _is_step(metrics[-1]) and not training.functions.metric:
                params = training.params | {"eval_metric": [*metrics, loss]}
                training = _choosing(training, "eval_metric", params=params)
            fitted = fit_params_at_any_scale(_without_stopping(training), given.manifest)
            fitted = replace(fitted, early_stopping_rounds=1)  # the patience is chosen later
            if not self._planner.accepts(self._spec, fitted, given):
                return training, "the built-in algorithm cannot stop this job early"
        return training, with_validation(given, root)

    def _why_not_stoppable(self, params: dict[str, Any]) -> str | None:
        functions = self._training.functions
        if self._training.early_stopping_rounds:
            return None
        if params.get("booster") == "dart":
            return "dart cannot stop early"
        if functions.metric:
            return None
        if self._spec.model.objective_function:
            return "only a --metric-function could tell when --objective-function stops improving"
        if "objective" in params and _is_step(objective_of(params).loss):
            return f"{params['objective']} has no smooth loss to stop on"
        return None

    def _with_params(
        self, training: TrainParams, chosen: dict[str, Any], given: Dataset, manifest: Manifest
    ) -> TrainParams:
        """Add all the parameters that the user left open, or else each that the job can take."""
        wanted = {name: value for name, value in chosen.items() if name not in training.params}
        for some in [wanted, *({name: value} for name, value in wanted.items())]:
            tried = replace(
                training, params=training.params | some, chosen=training.chosen | some.keys()
            )
            if self._works(tried, given, manifest):
                training = tried
                if some is wanted:
                    break
        return training

    def _works(self, training: TrainParams, given: Dataset, manifest: Manifest) -> bool:
        params = training.params
        samples = "subsample" in training.chosen and params["subsample"] < 1
        if samples and is_hist_on_cpu(params) and not samples_by_identity(params):
            return False  # the model would vary with the instance count
        try:
            fitted = fit_params(training, manifest)
        except Refused:
            return False
        return not any(conflicts(params, 1)) and self._planner.accepts(self._spec, fitted, given)


def _choosing(training: TrainParams, name: str, **changes: Any) -> TrainParams:
    return replace(training, chosen=training.chosen | {name}, **changes)


def _without_stopping(training: TrainParams) -> TrainParams:
    return replace(training, early_stopping_rounds=None)


def _is_step(metric: str) -> bool:
    return metric.partition("@")[0] in _STEP_METRICS


def _notice(training: TrainParams, why_fixed: str | None) -> str:
    names = [name for name in training.params if name in training.chosen and name in CHOSEN]
    params = " ".join(f"{name}={training.params[name]}" for name in names)
    rounds = text.count(training.rounds, "round")
    rounds = f"{rounds}, as {why_fixed}" if why_fixed else f"early stopping within {rounds}"
    chose = " and ".join(filter(None, [params, rounds]))
    return f"The preset chose {chose}. For XGBoost's defaults, pass --preset xgboost."


def preset_fact(training: TrainParams) -> str:
    """The most work that a plan can come to."""
    rounds, patience = text.count(training.rounds, "round"), training.early_stopping_rounds
    work = f"at most {rounds}, stopping {patience} after the best" if patience else rounds
    return f"auto: {work}{'; at most as many again to refit' * training.refit}"
