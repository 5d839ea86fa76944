"""Made-up rows and their margins, which let a server detect that it misreads the model."""

import datetime
import json
import random
from typing import Any

import numpy as np
import xgboost

from ...common.errors import Refused
from ...data.preprocess.schema import Column
from ...runtime.model_file.stored_answers import are_close
from ..predicting.predictor import Predictor

CHECKS_FILE = "code/checks.json"

_ROWS, _SPARSE_ELEMENTS = 8, 100
_MISSING_SHARE = 0.15


def record(predictor: Predictor) -> bytes:
    """Make up rows from the model alone, with no user data, and return them with their margins."""
    draw, schema, used = random.Random(0), predictor.about.encoding, _used_elements(predictor)
    rows: list[dict[str, Any]] = [{} for _ in range(_ROWS)]
    for row in rows:
        for column in schema.inputs:
            is_missing = row is not rows[0] and draw.random() < _MISSING_SHARE
            row[column.name] = None if is_missing else _cell(column, draw, used)
        if schema.offset is not None:
            row[schema.offset] = round(draw.uniform(-1, 1), 3)
    margins = _margins(predictor, rows).tolist()
    return json.dumps({"xgboost": xgboost.__version__, "rows": rows, "margins": margins}).encode()


def verify(predictor: Predictor, recorded: bytes, place: str) -> None:
    stored = json.loads(recorded)
    found, expected = _margins(predictor, stored["rows"]), np.array(stored["margins"], np.float32)
    if not are_close(found, expected):
        cause = f"with XGBoost {xgboost.__version__}, the model does not give its stored answers"
        remedy = f"Use an image with XGBoost {stored['xgboost']}, or export the model again."
        raise Refused(cause, place, remedy)


def _margins(predictor: Predictor, rows: list[dict[str, Any]]) -> Any:
    """The rows' margins. Probabilities would hide a wrong margin near 0 or 1."""
    encoded = predictor.encode(rows)
    return predictor.margins(encoded.matrix, encoded.offsets)


def _used_elements(predictor: Predictor) -> dict[str, list[int]]:
    """For each sparse column, the indices that the trees split on most often."""
    schema, start, used = predictor.about.encoding, 0, {}
    splits: dict[str, Any] = predictor.booster.get_score() if schema.is_sparse else {}
    features = [int(name.removeprefix("f")) for name in sorted(splits, key=lambda n: -splits[n])]
    for column in schema.inputs:
        own = [each - start for each in features if 0 <= each - start < column.feature_count]
        used[column.name] = sorted(own[:_SPARSE_ELEMENTS])
        start += column.feature_count
    return used


def _cell(column: Column, draw: random.Random, used: dict[str, list[int]]) -> Any:
    if column.sparse:
        return {str(index): _number(draw) for index in used[column.name] if draw.random() < 0.5}
    if column.kind == "number":
        return _number(draw)
    if column.kind == "boolean":
        return draw.random() < 0.5
    if column.kind == "date":
        since = datetime.timedelta(seconds=draw.randrange(30 * 365 * 86_400))
        moment = (datetime.datetime(2005, 1, 1) + since).isoformat()
        return f"{moment}Z" if column.zoned or column.timezone else moment
    if column.kind == "vector":
        return [_number(draw) for _ in range(column.size or 0)]
    return draw.choice(column.categories or ["made up"])


def _number(draw: random.Random) -> float:
    """A random number of any sign and magnitude, to fall on both sides of the thresholds."""
    return round(draw.choice((-1, 1, 1)) * 10 ** draw.uniform(-2, 4), 3)
