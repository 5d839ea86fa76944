"""The trainer that divides the experts among the workers."""

from typing import Any

import numpy as np
import xgboost

from ...job import Job
from ...model_file.grafting import Mixture
from ..checkpoint import Checkpoint
from ..collective import Caller, sum_over_workers
from ..trainers import BaseTrainer, booster_params
from .boosters import ExpertBoosters
from .loading import load_experts


class ExpertTrainer(BaseTrainer):
    """Divides the experts among the workers. All of them stop in the same round."""

    def __init__(
        self, job: Job, rank: int, resumed: Checkpoint | None, collectively: Caller
    ) -> None:
        super().__init__(job, resumed)
        model = xgboost.Booster(model_file=resumed.model) if resumed else None
        mixture = Mixture.of(model) if model else None
        data = load_experts(job, rank, collectively, mixture.gate if mixture else None)
        self.rows, self.labels = data.rows, data.labels
        self.weighted_bins, self._collectively = job.weighted, collectively
        self._experts = ExpertBoosters(job, booster_params(job), data, model, collectively)

    def _boost(self) -> dict[str, float]:
        self._experts.update(self.rounds)
        return self._experts.evaluate()

    def _model_so_far(self) -> bytearray:
        return self._experts.grafted()

    def model_if(self, is_wanted: bool) -> bytearray | None:
        """Joining the experts needs every worker, so all take part if any wants the model."""
        [requests] = self._collectively(sum_over_workers, np.array([is_wanted], np.int32))
        model = self._model_so_far() if requests else None
        return model if is_wanted else None

    def report_fields(self, is_final: bool) -> dict[str, Any]:
        if is_final:
            return {"experts": self._experts.describe_scored(self.best_round)}
        return {"experts": self._experts.describe()}
