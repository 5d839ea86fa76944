"""Send an endpoint its archive's check rows, and compare its answers with the model's here."""

import json
import math
from collections.abc import Callable
from typing import Any

from ....common.aws import AwsError
from .export import Package

Row = dict[str, Any]

_TOLERANCE = 1e-4  # relative: another build of XGBoost may sum and round in its own way


def first_difference(invoke: Callable[[list[Row]], bytes], package: Package) -> str | None:
    """Describe the first wrong answer, if any. Raises AwsError if the endpoint cannot be asked."""
    from ....models.serving.checks import CHECKS_FILE  # loads XGBoost

    predictor, rows = package.predictor, json.loads(package.bundle.files[CHECKS_FILE])["rows"]
    encoded = predictor.encode(rows)
    expected = predictor.answers(predictor.scores(encoded.matrix, encoded.offsets)).to_pylist()
    floats = [cell for row in expected for cell in row.values() if isinstance(cell, float)]
    scale = max((abs(cell) for cell in floats if math.isfinite(cell)), default=0.0)
    # One request a row keeps the rows of a wide model under SageMaker's limit of 6 MB.
    for number, (row, right) in enumerate(zip(rows, expected, strict=True), 1):
        try:
            [answer] = json.loads(invoke([row]))["predictions"]
            found = {column: answer[column] for column in right}
        except AwsError as error:
            if error.code != "ModelError":
                raise
            return f"it failed on check row {number} ({error.cause})"
        except (ValueError, KeyError, TypeError):
            return f"its answer to check row {number} does not have the model's columns"
        for column, value in right.items():
            if not _agree(found[column], value, scale):
                return f"check row {number} got {column} {found[column]!r} instead of {value!r}"
    return None


def _agree(found: Any, expected: Any, scale: float) -> bool:
    if not isinstance(expected, float):
        return bool(found == expected)
    if not math.isfinite(expected):
        return found is None  # JSON has neither infinity nor NaN
    near_zero = _TOLERANCE * scale / 10  # a sum that nearly cancels keeps its terms' rounding
    return isinstance(found, float) and math.isclose(
        found, expected, rel_tol=_TOLERANCE, abs_tol=near_zero
    )
