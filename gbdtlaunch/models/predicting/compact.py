"""A sparse model over only the features that its trees split on.

XGBoost clears a slot for every feature after each row that it predicts, which with 100,000
features takes far longer than the trees do.
"""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ...data.preprocess.cells.vectors import SparseRows
from ...runtime.model_file.categories import forest_of

_DELETED = 2**31 - 1  # the feature of a node that was pruned away


@dataclass(frozen=True)
class CompactModel:
    booster: xgboost.Booster
    positions: NDArray[np.int32]  # each feature's index among the used ones, or -1
    width: int

    @staticmethod
    def of(model: xgboost.Booster) -> "CompactModel":
        document = json.loads(model.save_raw("json"))
        learner, forest = document["learner"], forest_of(document)
        used = {feature for tree in forest["trees"] for feature in tree["split_indices"]}
        places = {feature: n for n, feature in enumerate(sorted((used | {0}) - {_DELETED}))}
        for tree in forest["trees"]:
            tree["split_indices"] = [places.get(each, each) for each in tree["split_indices"]]
            tree["tree_param"]["num_feature"] = str(len(places))
        learner["learner_model_param"]["num_feature"] = str(len(places))
        learner.update(attributes={}, feature_names=[], feature_types=[])
        forest.pop("cats", None)  # the category names, which only frames need
        positions = np.full(model.num_features(), -1, np.int32)
        positions[list(places)] = list(places.values())
        booster = xgboost.Booster(model_file=bytearray(json.dumps(document), "ascii"))
        return CompactModel(booster, positions, len(places))

    def on_one_thread(self) -> "CompactModel":
        booster = self.booster.copy()
        booster.set_param({"nthread": 1})
        return replace(self, booster=booster)

    def narrowed(self, matrix: Any) -> Any:
        """The used columns of a CSR matrix."""
        places = self.positions[matrix.indices]
        rows = SparseRows(matrix.indptr, places, matrix.data, self.width)
        return rows.without(places < 0).as_csr()
