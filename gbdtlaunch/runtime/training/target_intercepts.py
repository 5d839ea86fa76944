"""An intercept for each target under XGBoost 3.0, whose models can hold only one.

The rows start from the intercepts as base margins, and the finished model has them in the leaves of
each target's first tree. Any version then reads it rightly.
"""

from collections.abc import Iterable

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..job import Job
from ..model_file.categories import forest_of
from ..objectives.objective import objective_of
from ..util import ubjson
from .loading.intercept import HOLDS_SEVERAL_INTERCEPTS, LabelSummary, intercepts


def starting_margins(labels: LabelSummary, job: Job) -> NDArray[np.float32] | None:
    """Each target's intercept as a margin, or None if the model needs no help with them."""
    has_start = job.parent_categories or "base_score" in job.params
    if HOLDS_SEVERAL_INTERCEPTS or job.layout.targets == 1 or has_start:
        return None
    link = objective_of(job.params).link
    return np.array([link.margin(each) for each in intercepts(labels, job)], np.float32)


def start_from(margins: NDArray[np.float32], matrices: Iterable[xgboost.DMatrix]) -> None:
    for matrix in matrices:
        matrix.set_base_margin(np.tile(margins, (matrix.num_row(), 1)))


def added_to_first_trees(margins: NDArray[np.float32], model: xgboost.Booster) -> xgboost.Booster:
    document = ubjson.loads(model.save_raw("ubj"))
    forest = forest_of(document)
    drop_weights = document["learner"]["gradient_booster"].get("weight_drop")
    for target, margin in enumerate(margins):
        number = list(forest["tree_info"]).index(target)
        tree, weight = forest["trees"][number], 1 if drop_weights is None else drop_weights[number]
        added = (tree["left_children"] == -1) * np.float32(margin / weight)
        tree["split_conditions"] = (tree["split_conditions"] + added).astype(">f4")
    return xgboost.Booster(model_file=bytearray(ubjson.dumps(document)))
