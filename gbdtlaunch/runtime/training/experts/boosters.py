"""A mixture of experts: each worker boosts its own experts, independently of the others.

Workers communicate only to score the mixture after each round, and to join the experts.
"""

from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ...job import Job, is_sampled
from ...model_file.grafting import extract_expert, graft
from ...util.hashing import derived_seed
from ..collective import Caller, allgather_bytes, merge_disjoint, sum_over_workers
from ..evaluation import Evaluator, for_booster
from ..seeds import RoundSeeder, draw_columns_by_round
from .loading import AllRows, ExpertData, RoutedChannel

_ROOT_MEAN_SQUARES = ("rmse", "rmsle")
# A booster that only scores margins has no features, and needs no GPU.
_NOT_FOR_SCORING = ("monotone_constraints", "interaction_constraints", "device")


class ExpertBoosters:
    """One worker's experts.

    XGBoost must see no collective on the calling thread, or it would sum the histograms.
    """

    def __init__(
        self,
        job: Job,
        params: dict[str, Any],
        data: ExpertData,
        resumed: xgboost.Booster | None,
        collectively: Caller,
    ) -> None:
        self._job, self._data, self._collectively = job, data, collectively
        self._params, self._metrics = params, list[str](params["eval_metric"])
        fresh = {"base_score": data.base_score} | params
        self._boosters: dict[int, xgboost.Booster] = {}
        self._seeders: dict[int, RoundSeeder] = {}
        for expert, train in data.channels["train"].matrices.items():
            cached = [c.matrices[expert] for c in data.channels.values() if expert in c.matrices]
            seed = derived_seed(params.get("seed", 0), expert)  # so that each draws its own samples
            own = (params if resumed else fresh) | {"seed": seed}
            start = extract_expert(resumed, expert) if resumed else None
            self._boosters[expert] = xgboost.Booster(for_booster(own), cached, start)
            if is_sampled(params):
                draw_columns_by_round(train, job)
                self._seeders[expert] = RoundSeeder(self._boosters[expert], own, job)
        self._scorers = {
            name: _MarginScorer(fresh, channel.all_rows, data.outputs)
            for name, channel in data.channels.items()
            if channel.all_rows
        }

    def update(self, iteration: int) -> None:
        for expert, booster in self._boosters.items():
            if seeder := self._seeders.get(expert):
                seeder.start(iteration)
            booster.update(self._data.channels["train"].matrices[expert], iteration)

    def evaluate(self) -> dict[str, float]:
        """Score the mixture. A training row is scored by the expert that trains on it."""
        scores: dict[str, float] = {}
        for name, channel in self._data.channels.items():
            if scorer := self._scorers.get(name):
                values = scorer.evaluate(self._mixed_margins(channel, scorer))
            else:
                values = self._pooled(channel)
            scores |= {f"{name}-{m}": v for m, v in zip(self._metrics, values, strict=True)}
        return scores

    def _pooled(self, channel: RoutedChannel) -> list[float]:
        """Score the mixture as the weighted mean of its experts' scores, exchanging no rows."""
        powers = np.array([2 if metric in _ROOT_MEAN_SQUARES else 1 for metric in self._metrics])
        weights = np.array(channel.weights)
        scores = self._expert_scores(channel, self._boosters)[weights > 0]
        means = np.average(scores**powers, axis=0, weights=weights[weights > 0])
        return list(map(float, means ** (1 / powers)))

    def _mixed_margins(self, channel: RoutedChannel, scorer: "_MarginScorer") -> NDArray[Any]:
        margins, routes = np.zeros(scorer.shape), scorer.rows.experts
        for expert in sorted(self._boosters.keys() & channel.matrices.keys()):
            own = self._boosters[expert].predict(channel.matrices[expert], output_margin=True)
            own = own.reshape(len(own), -1)
            if routes is None:
                margins += own
            else:
                margins[routes == expert] = own
        total: NDArray[Any] = self._collectively(sum_over_workers, margins)
        return total / len(self._trained) if routes is None else total

    def _expert_scores(
        self, channel: RoutedChannel, boosters: dict[int, xgboost.Booster]
    ) -> NDArray[np.float64]:
        """Score each expert on each metric. An expert with no rows in the channel gets 0."""
        scores = np.zeros((self._job.experts, len(self._metrics)))
        for expert in boosters.keys() & channel.matrices.keys():
            evaluator = Evaluator(self._params, channel.matrices[expert])
            scores[expert] = list(evaluator.scores(boosters[expert]).values())
        merged: NDArray[np.float64] = self._collectively(merge_disjoint, scores)
        return merged

    @property
    def _trained(self) -> list[int]:
        return [expert for expert, rows in enumerate(self._data.channels["train"].rows) if rows]

    def describe(self) -> list[dict[str, Any]]:
        """Count each expert's rows, for the report."""
        train, validation = self._data.channels["train"], self._data.channels.get("validation")
        return [
            {
                "rows": rows,
                "validation_rows": validation.rows[expert] if validation and rows else 0,
                "metrics": {},
            }
            for expert, rows in enumerate(train.rows)
        ]

    def describe_scored(self, rounds: int | None) -> list[dict[str, Any]]:
        """`describe`, with validation scores after `rounds`. Every worker must call it."""
        described = self.describe()
        if validation := self._data.channels.get("validation"):
            cut = {k: b[:rounds] if rounds else b for k, b in self._boosters.items()}
            names = [f"validation-{metric}" for metric in self._metrics]
            for expert, scores in enumerate(self._expert_scores(validation, cut).tolist()):
                if described[expert]["validation_rows"] and validation.weights[expert]:
                    described[expert]["metrics"] = dict(zip(names, scores, strict=True))
        return described

    def grafted(self) -> bytearray:
        """Join all the workers' experts into one model. Every worker must call it."""
        experts = {}
        for expert in self._trained:
            own = self._boosters[expert].save_raw("ubj") if expert in self._boosters else b""
            experts[expert] = b"".join(self._collectively(allgather_bytes, bytes(own)))
        return graft(experts, self._data.gate)


class _MarginScorer:
    """Computes metrics from margins, by giving them to a booster that has no trees."""

    def __init__(self, params: dict[str, Any], rows: AllRows, outputs: int) -> None:
        self.rows, self.shape = rows, (len(rows.labels), outputs)
        no_features = np.full((len(rows.labels), 1), np.nan, np.float32)
        self._matrix = xgboost.DMatrix(no_features, rows.labels, weight=rows.weights, nthread=1)
        kept = {name: value for name, value in params.items() if name not in _NOT_FOR_SCORING}
        # XGBoost 3.5 predicts from a booster with no trees only after a reset.
        self._booster = xgboost.Booster(for_booster(kept), [self._matrix]).reset()
        self._evaluator = Evaluator(kept, self._matrix)

    def evaluate(self, margins: NDArray[Any]) -> list[float]:
        self._matrix.set_base_margin(margins.astype(np.float32))
        return list(self._evaluator.scores(self._booster).values())
