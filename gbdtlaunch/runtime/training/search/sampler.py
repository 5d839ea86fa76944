"""Wraps Optuna's sampler. Optuna is shipped to SageMaker only with a search."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

Space = Mapping[str, Mapping[str, Any]]  # each parameter's choices, or its low, high and log
Trial = Mapping[str, Any]

_RANDOM_TRIALS = (4, 10)  # a quarter of the trials come before TPE's, within these bounds
_BEST_SHARE = 0.25
_DIGITS = 3
_REDRAWS = 100


class Sampler:
    def __init__(
        self, space: Space, trials: int, seed: int, maximise: bool, earlier: Sequence[Trial]
    ) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        fewest, most = _RANDOM_TRIALS
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=min(max(trials // 4, fewest), most),
            seed=seed % 2**32,
            constant_liar=True,  # steers away from the trials that are running
        )
        self._study = optuna.create_study(
            sampler=sampler, direction="maximize" if maximise else "minimize"
        )
        self._random = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed % 2**32))
        self._space = space
        self._running: dict[int, optuna.Trial] = {}
        self._study.add_trials(_frozen(space, trial) for trial in earlier)

    def register(self, number: int, params: Mapping[str, Any]) -> None:
        """Start a trial whose parameters are all given, in the space or not."""
        inside = _within(self._space, params)
        self._running[number] = self._ask_for(inside, inside)

    def ask(self, number: int, given: Mapping[str, Any]) -> dict[str, Any]:
        """Start a trial. Its parameters are those `given` within the space, and samples."""
        drawn = self._ask_for(_within(self._space, given), self._space)
        self._running[number] = trial = self._without_repeating(drawn)
        return {name: _rounded(self._space[name], value) for name, value in trial.params.items()}

    def _ask_for(self, params: dict[str, Any], names: Iterable[str]) -> optuna.Trial:
        self._study.enqueue_trial(params)
        return self._study.ask(_distributions(self._space, names))

    def _without_repeating(self, trial: optuna.Trial) -> optuna.Trial:
        """Replace a repeated draw with a random new one. Optuna often repeats in a small space."""
        others = self._study.get_trials(deepcopy=False)
        tried = [other.params for other in others if other.number != trial.number]
        if trial.params not in tried:
            return trial
        for _ in range(_REDRAWS):
            params = self._random.ask(trial.distributions).params
            if params not in tried:
                self._study.tell(trial, state=TrialState.FAIL)  # which TPE ignores
                return self._ask_for(params, params)
        return trial

    def tell(self, number: int, value: float | None) -> None:
        """End a trial. One that failed has no value."""
        self._study.tell(self._running.pop(number), value, _state(value))


def importances(space: Space, trials: Sequence[Trial], maximise: bool) -> dict[str, float]:
    """Each parameter's share in what sets the best trials apart, by PED-ANOVA, largest first."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize" if maximise else "minimize")
    study.add_trials(_frozen(space, trial) for trial in trials)
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Optuna warns of few trials, as our report does
        return optuna.importance.get_param_importances(study, evaluator=evaluator)


def _rounded(dimension: Mapping[str, Any], value: Any) -> Any:
    """Round a value so that it is easy to copy, unless its range is too narrow for that."""
    if "choices" in dimension or isinstance(value, int):
        return value
    low, high = dimension["low"], dimension["high"]
    rounded = float(f"{value:.{_DIGITS}g}")
    return (
        rounded if low <= rounded <= high and abs(rounded - value) < (high - low) / 100 else value
    )


def _state(value: float | None) -> TrialState:
    """A pruned trial counts with the score that it had reached. TPE would rank it by its length."""
    return TrialState.FAIL if value is None else TrialState.COMPLETE


def _frozen(space: Space, trial: Trial) -> optuna.trial.FrozenTrial:
    params = _within(space, trial["params"])
    return optuna.trial.create_trial(
        state=_state(trial["value"]),
        value=trial["value"],
        params=params,
        distributions=_distributions(space, params),
    )


def _within(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the values that lie outside the space, as Optuna rejects them."""
    return {k: value for k, value in params.items() if k in space and _holds(space[k], value)}


def _distributions(space: Space, names: Iterable[str]) -> dict[str, BaseDistribution]:
    return {name: _distribution(space[name]) for name in names}


def _holds(dimension: Mapping[str, Any], value: Any) -> bool:
    if "choices" in dimension:
        return value in dimension["choices"]
    return value is not None and dimension["low"] <= value <= dimension["high"]


def _distribution(dimension: Mapping[str, Any]) -> BaseDistribution:
    if "choices" in dimension:
        return CategoricalDistribution(dimension["choices"])
    kind = IntDistribution if isinstance(dimension["low"], int) else FloatDistribution
    return kind(dimension["low"], dimension["high"], log=dimension["log"])
