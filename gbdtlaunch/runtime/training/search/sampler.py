"""Wraps Optuna's sampler and pruner. Optuna is shipped to SageMaker only with a search."""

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

_STATES = {"completed": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}
_RANDOM_TRIALS = (4, 10)  # a quarter of the trials come before TPE's, within these bounds
_UNPRUNED_TRIALS, _UNPRUNED_STEPS = 3, 5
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
            sampler=sampler,
            pruner=optuna.pruners.MedianPruner(_UNPRUNED_TRIALS, _UNPRUNED_STEPS),
            direction="maximize" if maximise else "minimize",
        )
        self._random = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed % 2**32))
        self._space = space
        self._running: dict[int, optuna.Trial] = {}
        self._steps: dict[int, int] = {}
        self._study.add_trials(_frozen(space, trial) for trial in earlier)

    def ask(self, number: int, fixed: Mapping[str, Any] | None) -> dict[str, Any]:
        """Sample a trial's parameters, unless they are `fixed`."""
        self._steps[number] = 0
        if fixed is not None:
            self._running[number] = self._ask_for(_within(self._space, fixed))
            return dict(fixed)
        drawn = self._study.ask(_distributions(self._space, self._space))
        self._running[number] = trial = self._without_repeating(drawn)
        return {name: _rounded(self._space[name], value) for name, value in trial.params.items()}

    def _ask_for(self, params: dict[str, Any]) -> optuna.Trial:
        self._study.enqueue_trial(params)
        return self._study.ask(_distributions(self._space, params))

    def _without_repeating(self, trial: optuna.Trial) -> optuna.Trial:
        """Replace a repeated draw with a random new one. Optuna often repeats in a small space."""
        others = self._study.get_trials(deepcopy=False)
        tried = [other.params for other in others if other.number != trial.number]
        if trial.params not in tried:
            return trial
        for _ in range(_REDRAWS):
            params = self._random.ask(trial.distributions).params
            if params not in tried:
                self._study.tell(trial, state=TrialState.FAIL)  # which TPE and the pruner ignore
                return self._ask_for(params)
        return trial

    def report(self, number: int, value: float) -> bool:
        """Record the trial's score at its next step, and return whether to prune it."""
        self._steps[number] += 1
        self._running[number].report(value, self._steps[number])
        return self._running[number].should_prune()

    def tell(self, number: int, state: str, value: float | None) -> None:
        """End a trial. Optuna takes no value for a pruned one, and uses its last step's."""
        final = value if state == "completed" else None
        self._study.tell(self._running.pop(number), final, _STATES[state])


def importances(space: Space, trials: Sequence[Trial], maximise: bool) -> dict[str, float]:
    """Each parameter's share in what sets the best trials apart, by PED-ANOVA, largest first.

    A pruned trial counts with the score that it had reached, as Optuna would leave it out.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize" if maximise else "minimize")
    study.add_trials(_frozen(space, {**t, "state": "completed", "curve": []}) for t in trials)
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


def _frozen(space: Space, trial: Trial) -> optuna.trial.FrozenTrial:
    params = _within(space, trial["params"])
    return optuna.trial.create_trial(
        state=_STATES[trial["state"]],
        value=trial["value"],
        params=params,
        distributions=_distributions(space, params),
        intermediate_values=dict(enumerate(trial["curve"], 1)),
    )


def _within(space: Space, params: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the user's own values that lie outside the space, as Optuna rejects them."""
    return {name: value for name, value in params.items() if _holds(space[name], value)}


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
