"""Stores test predictions in a model file, to detect another version of XGBoost misreading it.

An older XGBoost loads a newer model without complaint and skips the fields that it does not know,
such as an intercept for each class or the weights of dart's trees.
"""

import base64
import json
import re

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..util import ubjson
from ..util.xgboost_version import XGBOOST_VERSION

ATTRIBUTE = "gbdtlaunch_answers"

_VERSION = 1
_ROWS, _MOST_FEATURES = 8, 256
_TOLERANCE = 1e-5  # relative: another build of XGBoost may sum and round in its own way


class MisreadModel(Exception):
    """The installed XGBoost loads the model, and gives other answers than the one that saved it."""

    def __init__(self, saved_by: str) -> None:
        self.saved_by = saved_by
        self.cause = (
            f"XGBoost {saved_by} saved the model, and {xgboost.__version__} reads it differently, "
            "so its predictions would be wrong"
        )
        super().__init__(f"{self.cause}. Use XGBoost {saved_by} on both sides")


def saved_by(content: bytes | bytearray) -> tuple[int, ...]:
    """The version of XGBoost that wrote a model, which is the last member of its UBJSON."""
    *_, last = re.finditer(rb"\x07version", content)
    return tuple(map(int, ubjson.loads(content[last.end() :])))


def is_from_newer_xgboost(content: bytes | bytearray) -> bool:
    return saved_by(content)[:2] > XGBOOST_VERSION


def with_answers(content: bytes | bytearray) -> bytes:
    """Add this XGBoost's test predictions to a model file. Nothing else in it changes."""
    model = xgboost.Booster({"nthread": 1}, [], bytearray(content))
    return ubjson.with_attributes(content, {ATTRIBUTE: answers_of(model)})


def answers_of(model: xgboost.Booster) -> str:
    """Return the value of `ATTRIBUTE`. The test rows are synthetic, so no user data is stored."""
    features = _most_used_features(model)
    return json.dumps(
        {
            "version": _VERSION,
            "xgboost": xgboost.__version__,
            "rounds": model.num_boosted_rounds(),
            "features": features,
            "margins": base64.b64encode(_margins(model, features).astype("<f4").data).decode(),
        }
    )


def check_answers(model: xgboost.Booster) -> None:
    """Raise MisreadModel unless a model from another XGBoost gives the answers that it stores."""
    if (attribute := model.attr(ATTRIBUTE)) is None:
        return
    stored = json.loads(attribute)
    was_cut_or_extended = stored["rounds"] != model.num_boosted_rounds()  # after we saved it
    if stored["xgboost"] == xgboost.__version__ or was_cut_or_extended:
        return
    expected = np.frombuffer(base64.b64decode(stored["margins"]), "<f4")
    if not are_close(_margins(model, stored["features"]), expected):
        raise MisreadModel(stored["xgboost"])


def are_close(found: NDArray[np.float32], expected: NDArray[np.float32]) -> bool:
    """Whether two builds of XGBoost gave the same margins, apart from rounding."""
    return found.shape == expected.shape and np.allclose(
        found, expected, rtol=0, atol=_TOLERANCE * np.abs(expected).max()
    )


def _most_used_features(model: xgboost.Booster) -> list[int]:
    """Return the features with the most splits. A sparse model may have millions of others."""
    splits = model.get_score()
    names = sorted(splits, key=splits.__getitem__, reverse=True)[:_MOST_FEATURES]
    positions = {name: position for position, name in enumerate(model.feature_names or [])}
    return sorted(positions[name] if positions else int(name[1:]) for name in names)


def _margins(model: xgboost.Booster, features: list[int]) -> NDArray[np.float32]:
    """Predict synthetic rows that mix missing values, category codes and varied numbers."""
    cells = np.array([np.nan, 0, 1, 2, 3, 7, 20, 300, 2e4, 1e7, 0.01, 0.4, -0.2, -1.5, -50], "f4")
    rows = np.full((1, model.num_features()), np.nan, np.float32)
    order, margins = np.arange(len(features)), []
    for number in range(_ROWS):  # one at a time, as XGBoost keeps a dense copy of each
        rows[0, features] = cells[(number * (order + 2) + order) % len(cells)]
        margins.append(model.inplace_predict(rows, predict_type="margin", validate_features=False))
    return np.concatenate(margins, axis=None, dtype=np.float32)
