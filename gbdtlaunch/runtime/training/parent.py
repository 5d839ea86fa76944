"""The model that a run adds rounds to.

XGBoost's own continuation would score the old trees on the new bins, whose edges are not their
thresholds. So the parent scores the rows as they were read, a new model is boosted from those
margins, and the two are joined at the end. Checkpoints hold only the new trees.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..job import Job
from ..model_file.averaging import concatenate
from ..model_file.categories import Document, by_order, forest_of
from ..model_file.stored_answers import check_answers
from ..run_directory import RunDirectory
from ..util import ubjson
from ..util.xgboost_version import XGBOOST_VERSION
from .loading.spool import Spool


class ParentModel:
    def __init__(self, job: Job) -> None:
        document = ubjson.loads(RunDirectory(job.storage).parent.read_bytes())
        _respell_intercept(document["learner"]["learner_model_param"])
        check_answers(xgboost.Booster({"nthread": 1}, [], _saved(document)))
        for tree in forest_of(document)["trees"]:
            admit_categories(tree, job.parent_categories or [], job.categories)
        self._booster = xgboost.Booster({"nthread": job.threads}, [], _saved(document))
        self.rounds = self._booster.num_boosted_rounds()

    def margins(self, spool: Spool) -> NDArray[np.float32]:
        """Return the parent's margin for every row, including the row's offset if it has one."""
        margins = []

        def score(data: Any, base_margin: Any = None, **_: Any) -> None:
            margins.append(
                self._booster.inplace_predict(
                    data, predict_type="margin", validate_features=False, base_margin=base_margin
                )
            )

        spool.reset()
        while spool.next(score):
            pass
        spool.reset()
        return np.concatenate(margins)

    def followed_by(self, child: xgboost.Booster) -> xgboost.Booster:
        """Join the two models: the parent's intercept and trees, and then the child's trees."""
        old, new = (ubjson.loads(each.save_raw("ubj")) for each in (self._booster, child))
        new["learner"]["learner_model_param"] = old["learner"]["learner_model_param"]
        return xgboost.Booster(model_file=concatenate(old, new))


def admit_categories(tree: Document, known: Sequence[int], counts: Sequence[int]) -> None:
    """Route new categories as the tree routes missing values, which is how the parent saw them.

    `known` and `counts` give each feature's number of categories in the parent and now. A split
    lists the codes that go right. The built-in algorithm's splits compare a code with a threshold
    instead, so they are converted to such lists.
    """
    spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
    rights = {
        int(node): tree["categories"][start : start + size].tolist()
        for node, start, size in zip(*spans, strict=True)
    }
    features = tree["split_indices"].tolist()
    for node in np.flatnonzero(by_order(tree)).tolist():
        if old := known[features[node]]:
            rights[node] = list(range(max(0, math.ceil(tree["split_conditions"][node])), old))
    if not rights:
        return
    for node, codes in rights.items():
        old, new = known[features[node]], counts[features[node]]
        if not tree["default_left"][node]:
            codes += range(old, new)
        if not codes:  # XGBoost cannot load an empty list, so add a code that no category has
            codes.append(new)
    nodes = sorted(rights)
    sizes = [len(rights[node]) for node in nodes]
    tree["split_type"] = np.isin(np.arange(len(features)), nodes).astype("u1")
    tree["categories"] = np.array([code for node in nodes for code in rights[node]], ">i4")
    tree["categories_nodes"] = np.array(nodes, ">i4")
    tree["categories_segments"] = np.cumsum([0, *sizes[:-1]]).astype(">i8")
    tree["categories_sizes"] = np.array(sizes, ">i8")


def _respell_intercept(shape: Document) -> None:
    """Write `base_score` as a plain number, which every version of XGBoost can read.

    From 3.1 it is saved as a list, which 3.0 silently replaces with 0.5.
    """
    first, *others = set(shape["base_score"].strip("[]").split(","))
    if not others:
        shape["base_score"] = first
    elif XGBOOST_VERSION < (3, 1):
        raise ValueError("the parent has an intercept for each output, which needs XGBoost 3.1")


def _saved(document: Document) -> bytearray:
    return bytearray(ubjson.dumps(document))
