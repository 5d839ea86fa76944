"""Boosting with samples that depend on the seed and the round, but not on workers or restarts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost

from ..job import Job, samples_by_identity
from ..model_file.categories import forest_of
from ..model_file.forest import Forest
from ..objectives.defaults import TREE_DEFAULTS
from ..objectives.objective import objective_of
from ..util import ubjson
from ..util.hashing import derived_seed
from .boosting import Boosting, Margins, Matrices, boosting_for
from .evaluation import without_features
from .row_sample import RowSample, ShardSpan
from .seeds import RoundSeeder, draw_columns_by_round

# Valid under every link. A base margin takes its place, but XGBoost would estimate a missing one.
ANY_INTERCEPT = {"base_score": 0.5}


def sampled_boosting_for(
    job: Job,
    model: xgboost.Booster,
    params: dict[str, Any],
    matrices: Matrices,
    spans: Sequence[ShardSpan],
) -> Boosting:
    """Like `boosting_for`, for a job that samples rows, columns or trees to drop."""
    sample = None
    draw_columns_by_round(matrices["train"], job)
    if samples_by_identity(job.params):
        sample, params = RowSample(job.params, spans), params | {"subsample": 1}
        model.set_param({"subsample": 1})
        if job.sparse:
            _bin_all_rows(params, matrices["train"])
        if params.get("num_parallel_tree", 1) > 1:
            return ForestBoosting(job, model, params, matrices, sample)
    whole = boosting_for(job, model, params, matrices)
    seeder = RoundSeeder(model, params, job)
    return SampledBoosting(whole, model, matrices["train"], sample, seeder)


def _bin_all_rows(params: dict[str, Any], train: xgboost.DMatrix) -> None:
    """Grow a stump, as a sparse matrix takes its bins from the rows that its first tree sees."""
    stump = params | ANY_INTERCEPT | {"max_depth": 1, "num_parallel_tree": 1}
    xgboost.Booster(stump, [train]).update(train, 0)


class SampledBoosting:
    """Draws a round's samples, and then lets `whole` add the round to `model`."""

    def __init__(
        self,
        whole: Boosting,
        model: xgboost.Booster,
        train: xgboost.DMatrix,
        sample: RowSample | None,
        seeder: RoundSeeder,
    ) -> None:
        self.scorer, self.scored = whole.scorer, whole.scored
        self._whole, self._model, self._seeder = whole, model, seeder
        self._train, self._sample = train, sample

    def update(self, iteration: int) -> None:
        self._seeder.start(iteration)
        if self._sample:
            with self._sample.applied(self._model, self._train, iteration):
                self._whole.update(iteration)
        else:
            self._whole.update(iteration)

    def save_raw(self) -> bytearray:
        return self._whole.save_raw()

    def model(self) -> xgboost.Booster:
        return self._whole.model()


class ForestBoosting:
    """Gives each of a round's parallel trees a sample of its own.

    XGBoost grows them all in one call, from one set of weights. So each is grown by a new booster
    that starts from the round's margins, and the model and its margins are kept here.
    """

    def __init__(
        self,
        job: Job,
        model: xgboost.Booster,
        params: dict[str, Any],
        matrices: Matrices,
        sample: RowSample,
    ) -> None:
        self._job, self._matrices, self._sample = job, matrices, sample
        self._trees = params["num_parallel_tree"]
        eta = np.float32(params.get("eta", TREE_DEFAULTS["eta"])) / np.float32(self._trees)
        self._params = params | ANY_INTERCEPT | {"num_parallel_tree": 1, "eta": float(eta)}
        self._outputs = objective_of(params).output_count(params)
        has_vector_leaves = params.get("multi_strategy") == "multi_output_tree"
        self._forest = Forest(model.reset(), 1 if has_vector_leaves else self._outputs, self._trees)
        self._margins = {name: self._predict(model, each) for name, each in matrices.items()}
        self.scored: Matrices = {name: for_scoring(each) for name, each in matrices.items()}
        self.scorer = xgboost.Booster(self._params, [self.scored["train"]]).reset()
        self._share_margins()

    def update(self, iteration: int) -> None:
        offsets = {name: matrix.get_base_margin() for name, matrix in self._matrices.items()}
        try:
            self._matrices["train"].set_base_margin(self._margins["train"])
            grown = [self._grow(iteration, tree) for tree in range(self._trees)]
            for content in grown:
                self._add_to_margins(xgboost.Booster({"nthread": self._job.threads}, [], content))
        finally:  # a search's next trial starts from the same matrices
            for name, matrix in self._matrices.items():
                matrix.set_base_margin(offsets[name].reshape(-1, self._outputs))
        by_output = zip(*(forest_of(ubjson.loads(each))["trees"] for each in grown), strict=True)
        self._forest.add_round(self._forest.numbered([t for trees in by_output for t in trees]))
        self._share_margins()

    def _share_margins(self) -> None:
        for name, matrix in self.scored.items():
            matrix.set_base_margin(self._margins[name])

    def save_raw(self) -> bytearray:
        return self._forest.save_raw()

    def model(self) -> xgboost.Booster:
        return xgboost.Booster(model_file=self.save_raw())

    def _grow(self, iteration: int, tree: int) -> bytearray:
        """Return a model of one tree for each output."""
        seed = derived_seed(self._job.params.get("seed", 0), iteration * self._trees + tree)
        params, train = self._params | {"seed": seed}, self._matrices["train"]
        grower = xgboost.Booster(params, [train])
        boosting = boosting_for(self._job, grower, params, {"train": train})
        with self._sample.applied(grower, train, iteration, tree):
            boosting.update(0)
        return boosting.save_raw()

    def _add_to_margins(self, model: xgboost.Booster) -> None:
        """XGBoost does the adding, so the margins round as those of a resumed run do."""
        for name, matrix in self._matrices.items():
            matrix.set_base_margin(self._margins[name])
            self._margins[name] = self._predict(model, matrix)

    def _predict(self, model: xgboost.Booster, matrix: xgboost.DMatrix) -> Margins:
        margins = model.predict(matrix, output_margin=True, validate_features=False)
        return np.asarray(margins, np.float32).reshape(-1, self._outputs)


def for_scoring(matrix: xgboost.DMatrix) -> xgboost.DMatrix:
    copy, bounds = without_features(matrix), matrix.get_uint_info("group_ptr")
    if len(bounds):
        copy.set_group(np.diff(bounds))
    return copy
