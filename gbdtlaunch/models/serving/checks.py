"""Made-up rows and their margins, which let a server detect that it misreads the model."""

import datetime
import json
import random
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from typing import Any

import numpy as np
import xgboost

from ...common.errors import Refused
from ...data.preprocess.schema import Column
from ...runtime.model_file.stored_answers import are_close
from ..predicting.predictor import Predictor

CHECKS_FILE = "code/checks.json"

_ROWS, _ATTEMPTS, _SPARSE_ELEMENTS = 8, 400, 100
_MISSING_SHARE = 0.15


def record(predictor: Predictor) -> bytes:
    """Make up rows from the model alone, with no user data, and return them with their margins."""
    rows = list(islice(_made_up_rows(predictor), _ROWS))
    if not rows:
        cause = "no made-up row could be scored, so a server could not check the model"
        raise Refused(cause, "--derive", "Train with TRY_CAST in place of CAST.")
    margins = _margins(predictor, rows).tolist()
    return json.dumps({"xgboost": xgboost.__version__, "rows": rows, "margins": margins}).encode()


def _made_up_rows(predictor: Predictor) -> Iterator[dict[str, Any]]:
    """Rows that can be scored. A derived column may refuse some, as when a CAST fails."""
    draw, schema, used = random.Random(0), predictor.about.encoding, _used_elements(predictor)
    for attempt in range(_ATTEMPTS):
        missing_share = max(_MISSING_SHARE, attempt / _ATTEMPTS) if attempt else 0
        row = {
            column.name: None if draw.random() < missing_share else _cell(column, draw, used)
            for column in schema.required
        }
        if schema.offset in row:
            row[schema.offset] = round(draw.uniform(-1, 1), 3)
        with suppress(Refused) if schema.derivation else nullcontext():
            predictor.encode([row])
            yield row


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
