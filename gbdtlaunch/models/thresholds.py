"""Correct the split thresholds of a model that SageMaker's built-in algorithm trained.

Its CSV reader does float32 arithmetic, so it reads some decimals a few float32 steps high: 1.18
as 1.1800001. Thresholds are values that it read, and a split asks `value < threshold`, so a
correctly read 1.18 would take the other branch than it took in training.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..runtime.model_file.categories import forest_of
from ..runtime.util import ubjson

Floats = NDArray[np.float32]

CORRECTED = "gbdtlaunch_thresholds_corrected"  # an attribute of the model
_MAX_ERROR_STEPS = 3
# Where thresholds are this close, the column has values within the reader's error of each other.
_DENSE_STEPS = 256


def correct_thresholds(model: xgboost.Booster) -> xgboost.Booster:
    """Correct a model's thresholds. One that is already corrected is returned unchanged."""
    if model.attr(CORRECTED):
        return model
    document = ubjson.loads(model.save_raw("ubj"))
    correct_document(document)
    return xgboost.Booster(model_file=bytearray(ubjson.dumps(document)))


def correct_document(document: dict[str, Any]) -> None:
    """Correct a model's UBJSON in place, and mark it so."""
    splits: dict[int, list[tuple[Floats, int]]] = defaultdict(list)  # by feature
    for tree in _trees(document):
        tree["split_conditions"] = conditions = tree["split_conditions"].copy()  # was read-only
        inner = np.flatnonzero(tree["left_children"] != -1)  # a leaf's "condition" is its value
        for node, feature in zip(
            inner.tolist(), tree["split_indices"][inner].tolist(), strict=True
        ):
            splits[feature].append((conditions, node))
    for nodes in splits.values():
        found = np.array([conditions[node] for conditions, node in nodes], np.float32)
        distinct, positions = np.unique(found, return_inverse=True)
        for (conditions, node), value in zip(nodes, _lowered(distinct)[positions], strict=True):
            conditions[node] = value
    document["learner"]["attributes"][CORRECTED] = "1"


def _trees(document: dict[str, Any]) -> Any:
    return forest_of(document).get("trees", [])  # gblinear has none


def _lowered(thresholds: Floats) -> Floats:
    """Lower one feature's sorted thresholds to at most the values that they were read from.

    The model does not hold the text that was read. If the feature is written in short decimals,
    they are recovered exactly. Otherwise a threshold is lowered by the largest error, except
    where that would pass other values: among integers, which are read exactly, and dense values.
    """
    lowest = thresholds
    for _ in range(_MAX_ERROR_STEPS):
        lowest = np.nextafter(lowest, np.float32(-np.inf))
    gaps = np.diff(thresholds, prepend=-np.inf, append=np.inf)
    is_dense = np.minimum(gaps[:-1], gaps[1:]) < _DENSE_STEPS * np.abs(np.spacing(thresholds))
    lowered = np.where(is_dense | (thresholds == np.floor(thresholds)), thresholds, lowest)

    decimals = np.array([_short_decimal(threshold) for threshold in thresholds], np.float32)
    is_short = ~np.isnan(decimals)
    if is_short.mean() <= 0.5:  # a few match by chance
        return lowered
    return np.where(is_short, np.minimum(decimals, thresholds), lowered)


def _short_decimal(threshold: np.float32) -> float:
    """The decimal of up to six digits that the reader turns into the threshold, or NaN."""
    if not np.isfinite(threshold):
        return np.nan
    scientific = f"{threshold:.5e}"
    plain = np.format_float_positional(float(scientific))
    return float(scientific) if threshold in (_as_read(plain), _as_read(scientific)) else np.nan


def _as_read(text: str) -> np.float32:
    """Parse as the built-in algorithm does, rounding each part and power of ten separately."""
    digits, _, exponent = text.removeprefix("-").partition("e")
    whole, _, fraction = digits.partition(".")
    value = np.float32(float(whole)) + np.float32(float(f"0.{fraction}"))
    power = int(exponent or 0)
    eights, ones = divmod(min(abs(power), 38), 8)
    scale = np.prod([1e8] * eights + [10] * ones, dtype=np.float32)
    value = value / scale if power < 0 else value * scale
    return np.float32(-value if text.startswith("-") else value)
