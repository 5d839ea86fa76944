"""Scores the average of finished models, from the validation rows that a search has loaded."""

from collections.abc import Sequence

import xgboost

from ...job import Job
from ...model_file.averaging import Model, average
from ..average_boosting import MeanScorer, margins_of
from ..checkpoint import History
from ..evaluation import Evaluator
from ..loading.matrices import LoadedData
from ..target_intercepts import start_from, starting_margins
from ..trainers import booster_params
from ..user_metric import user_scores


class ScoredAverage:
    """Scoring is collective."""

    def __init__(self, job: Job, loaded: LoadedData, models: Sequence[Model]) -> None:
        self.model = average(models)
        self._job, self._matrix = job, loaded.matrices["validation"]
        if (starts := starting_margins(loaded.labels, job)) is not None:
            start_from(0 * starts, [self._matrix])  # finished models have them in their trees
        self._booster = xgboost.Booster({"nthread": job.threads}, [], self.model)
        self._mean = MeanScorer(booster_params(job), {"validation": self._matrix})
        self._evaluator = Evaluator(job.params, self._mean.scored["validation"])

    def value(self) -> float:
        return self._scores(self._booster.num_boosted_rounds())[self._job.watched_metric]

    def history(self) -> History:
        by_round = [self._scores(n + 1) for n in range(self._booster.num_boosted_rounds())]
        return {name: [scores[name] for scores in by_round] for name in by_round[0]}

    def _scores(self, rounds: int) -> dict[str, float]:
        self._mean.set_mean("validation", [margins_of(self._booster, self._matrix, rounds)])
        own = self._evaluator.scores(self._mean.scorer)
        scores = {f"validation-{name}": value for name, value in own.items()}
        return scores | user_scores(self._job, self._mean.scorer, self._mean.scored)
