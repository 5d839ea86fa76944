"""Boosting round by round: the base class of all trainers, and the one that divides the rows."""

import json
import math
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import xgboost

from ..job import Job, is_sampled
from ..model_file.averaging import separate, turns
from ..model_file.categories import save_with_categories
from ..objectives.metric_params import store_metric_params
from ..objectives.objective import objective_of
from .average_boosting import AverageBoosting
from .boosting import Boosting, boosting_for
from .checkpoint import Checkpoint, History
from .evaluation import Evaluator, for_booster
from .loading.intercept import LabelSummary
from .loading.matrices import LoadedData
from .log_loss import LogLossEvaluator
from .parent import ParentModel
from .sampled_boosting import sampled_boosting_for
from .seeds import seed_from_round
from .target_intercepts import added_to_first_trees, start_from, starting_margins
from .user_metric import user_scores

# Workers exchange their probabilities every round to compute train-auc, so at most this many
# distinct ones are kept. The closest then count as tied, which changes about the seventh digit.
_TRAINING_PROBABILITIES = 2**16


class BaseTrainer(ABC):
    """Boosts one round at a time, and can resume from a checkpoint.

    After a restart, `xgboost.train` would number the rounds from 0, which changes their seeds,
    and would forget the scores that early stopping compares.
    """

    rows: int  # how many rows this worker trains on
    labels: LabelSummary
    weighted_bins: bool

    def __init__(
        self, job: Job, resumed: Checkpoint | None, parent: ParentModel | None = None
    ) -> None:
        self._job, self._parent = job, parent
        self.history: History = resumed.history if resumed else {}
        self.rounds = max(map(len, self.history.values()), default=0)
        self.best_round: int | None = None
        for number in range(1, self.rounds + 1):
            self._update_best_round(number)

    @property
    def is_done(self) -> bool:
        patience = self._job.early_stopping_rounds or math.inf
        return self.rounds >= min(self._job.rounds, (self.best_round or math.inf) + patience)

    @property
    def _iteration(self) -> int:
        """The number that seeds the next round. It counts the parent's, so no seed is reused."""
        return self.rounds + (self._parent.rounds if self._parent else 0)

    def step(self) -> dict[str, float]:
        scores = self._boost()
        for name, value in scores.items():
            self.history.setdefault(name, []).append(value)
        self.rounds += 1
        self._update_best_round(self.rounds)
        return scores

    @abstractmethod
    def _boost(self) -> dict[str, float]:
        """Add a round, and return its scores."""

    @abstractmethod
    def _model_so_far(self) -> bytearray: ...

    def _update_best_round(self, number: int) -> None:
        """Early stopping watches the last metric, on the validation rows."""
        if self._job.early_stopping_rounds:
            scores = list(self.history.values())[-1]
            sign = -1 if self._job.maximises else 1
            if (
                not self.best_round
                or sign * scores[number - 1] < sign * scores[self.best_round - 1]
            ):
                self.best_round = number

    def model_if(self, is_wanted: bool) -> bytearray | None:
        """Return the model so far if `is_wanted`.

        Every worker calls this after each round, because each may hold a part of the model.
        """
        return self._model_so_far() if is_wanted else None

    def checkpoint_if(self, is_wanted: bool) -> Checkpoint | None:
        model = self.model_if(is_wanted)
        return Checkpoint(model, self.history, self.weighted_bins) if model else None

    def report_fields(self, is_final: bool) -> dict[str, Any]:
        """Further fields for rank 0's Report. Every worker calls this, so it may be collective."""
        return {}

    def final_model(self) -> bytearray:
        whole = self._final_booster()
        model = whole[: self.best_round] if self.best_round else whole
        if self._parent:
            model = self._parent.followed_by(model)
        if self.best_round:
            model.best_iteration = model.num_boosted_rounds() - 1
        model.set_attr(**self._job.model_attributes)
        store_metric_params(model, self._job.params)
        model.feature_names = self._job.feature_names
        return save_with_categories(model, self._job.categories, self._job.category_names)

    def _final_booster(self) -> xgboost.Booster:
        return xgboost.Booster(model_file=self._model_so_far())


class Trainer(BaseTrainer):
    """Divides the rows among the workers, which is XGBoost's own way."""

    def __init__(
        self,
        job: Job,
        loaded: LoadedData,
        resumed: Checkpoint | None = None,
        scores_training: bool = True,
    ) -> None:
        super().__init__(job, resumed, loaded.parent)
        self.rows, self.labels = loaded.rows, loaded.labels
        self.weighted_bins = loaded.weighted_bins
        self._starts = starting_margins(loaded.labels, job)
        if self._starts is not None:
            start_from(self._starts, loaded.matrices.values())
        if job.members:
            self._boosting: Boosting = _average_boosting(job, loaded, resumed, self.rounds)
        else:
            self._boosting = _boosting(job, loaded, new_booster(job, loaded, resumed))
        scored = self._boosting.scored
        self._evaluators: dict[str, Evaluator | LogLossEvaluator] = {}
        if scores_training and LogLossEvaluator.suits(job):
            self._evaluators["train"] = LogLossEvaluator(scored["train"])
        elif scores_training:
            self._evaluators["train"] = Evaluator(
                job.params, scored["train"], loaded.filler_rows, _TRAINING_PROBABILITIES
            )
        if "validation" in scored:
            self._evaluators["validation"] = Evaluator(job.params, scored["validation"])

    @property
    def booster(self) -> xgboost.Booster:
        model = self._boosting.model()
        return model if self._starts is None else added_to_first_trees(self._starts, model)

    def _boost(self) -> dict[str, float]:
        self._boosting.update(self._iteration)
        scores = {
            f"{channel}-{metric}": value
            for channel, evaluator in self._evaluators.items()
            for metric, value in evaluator.scores(self._boosting.scorer).items()
        }
        return scores | user_scores(self._job, self._boosting.scorer, self._boosting.scored)

    def _model_so_far(self) -> bytearray:
        return self._boosting.save_raw()

    def _final_booster(self) -> xgboost.Booster:
        return self.booster


def _boosting(job: Job, loaded: LoadedData, model: xgboost.Booster) -> Boosting:
    params = _training_params(job, loaded)
    # Given our own gradients, dart drops trees before XGBoost seeds the round.
    has_own_gradients = objective_of(job.params).has_own_gradients(job.params)
    if is_sampled(params) or (params.get("booster") == "dart" and has_own_gradients):
        return sampled_boosting_for(job, model, params, loaded.matrices, loaded.spans)
    return boosting_for(job, model, params, loaded.matrices)


def _average_boosting(
    job: Job, loaded: LoadedData, resumed: Checkpoint | None, done: int
) -> AverageBoosting:
    rounds, boostings = [member.rounds for member in job.members], []
    starts = separate(resumed.model, turns(rounds), len(rounds)) if resumed else []
    for number, member in enumerate(job.members):
        alone = job.averaging([member])
        start = replace(resumed, model=starts[number]) if resumed else None
        # Without the reset, XGBoost 3.5 cannot predict before the member's first round.
        boostings.append(_boosting(alone, loaded, new_booster(alone, loaded, start).reset()))
    return AverageBoosting(boostings, rounds, booster_params(job), done)


def new_booster(job: Job, loaded: LoadedData, resumed: Checkpoint | None) -> xgboost.Booster:
    start = {} if resumed else {"base_score": loaded.base_score}
    params, model = start | _training_params(job, loaded), resumed.model if resumed else None
    return xgboost.Booster(params, list(loaded.matrices.values()), model)


def _training_params(job: Job, loaded: LoadedData) -> dict[str, Any]:
    params = for_booster(booster_params(job))
    if loaded.parent:
        params["seed"] = seed_from_round(params.get("seed", 0), loaded.parent.rounds)
    return params


def booster_params(job: Job) -> dict[str, Any]:
    params = {**job.params, "nthread": job.threads}
    for name in ("monotone_constraints", "interaction_constraints"):
        if name in params:  # XGBoost takes positions only as text; in a list it expects names
            text = json.dumps(params[name])
            params[name] = f"({text[1:-1]})" if name == "monotone_constraints" else text
    return params
