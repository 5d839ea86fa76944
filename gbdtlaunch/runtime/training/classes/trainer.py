"""The trainer that divides the classes among the workers."""

from ...job import Job, samples_by_identity
from ...objectives.user_loss import objective_for
from ..checkpoint import Checkpoint
from ..collective import Caller
from ..loading.matrices import load
from ..row_sample import RowSample
from ..trainers import BaseTrainer, booster_params, new_booster
from ..user_metric import user_scores
from .boosters import ClassParallelBooster


class ClassParallelTrainer(BaseTrainer):
    """Divides the classes among the workers."""

    def __init__(
        self, job: Job, rank: int, resumed: Checkpoint | None, collectively: Caller
    ) -> None:
        loaded = load(job, 0, resumed)  # every worker loads what a single one would
        super().__init__(job, resumed, loaded.parent)
        self.rows, self.labels = loaded.rows, loaded.labels
        self.weighted_bins = loaded.weighted_bins
        model, params = new_booster(job, loaded, resumed), booster_params(job)
        # Parallel trees need a sample each. XGBoost can draw those, as every worker has all rows.
        has_one_sample = samples_by_identity(params) and params.get("num_parallel_tree", 1) == 1
        sample = RowSample(params, loaded.spans) if has_one_sample else None
        self._collectively, objective = collectively, objective_for(params, job.functions)
        self._parallel = ClassParallelBooster(
            model, params, loaded.matrices, collectively, sample, objective
        )

    def _boost(self) -> dict[str, float]:
        self._parallel.update(self._iteration)
        scores = _parse_scores(self._parallel.evaluate(self.rounds))
        if self._job.functions:  # setting the margins again costs a copy of them
            scores |= user_scores(self._job, *self._parallel.scoring(), self._collectively)
        return scores

    def _model_so_far(self) -> bytearray:
        return self._parallel.save_raw()


def _parse_scores(line: str) -> dict[str, float]:
    pairs = (entry.split(":") for entry in line.split()[1:])
    return {name: float(value) for name, value in pairs}
