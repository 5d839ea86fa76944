"""A model that is built up from trees which were grown or edited outside its booster."""

from typing import Any

import numpy as np
import xgboost

from ..util import ubjson
from .categories import forest_of


class Forest:
    """Adds rounds to a copy of `model`. Trees stay encoded, so saving does little but copy."""

    def __init__(self, model: xgboost.Booster, outputs: int, trees_per_output: int) -> None:
        self._document = ubjson.loads(model.save_raw("ubj"))
        self._encoded = [ubjson.dumps(tree) for tree in forest_of(self._document).pop("trees")]
        self._rounds = model.num_boosted_rounds()
        self._trees_per_output = trees_per_output
        self._output_of_tree = np.repeat(np.arange(outputs), trees_per_output).tolist()

    def numbered(self, trees: list[dict[str, Any]], first_output: int = 0) -> list[bytes]:
        """Encode trees of the next round, giving each its position in the whole model."""
        first = self._rounds * len(self._output_of_tree) + first_output * self._trees_per_output
        return [ubjson.dumps(tree | {"id": first + n}) for n, tree in enumerate(trees)]

    def add_round(self, encoded: list[bytes]) -> None:
        self._encoded += encoded
        self._rounds += 1

    def save_raw(self) -> bytearray:
        """Return the whole model in UBJSON, as `Booster.save_raw` would."""
        gbtree, per_round = forest_of(self._document), len(self._output_of_tree)
        count = self._rounds * per_round
        gbtree["gbtree_model_param"]["num_trees"] = str(count)
        gbtree["trees"] = ubjson.array_of(count, self._encoded)
        gbtree["tree_info"] = self._output_of_tree * self._rounds
        gbtree["iteration_indptr"] = list(range(0, count + 1, per_round))
        content = bytearray(ubjson.dumps(self._document))
        del gbtree["trees"]
        return content
