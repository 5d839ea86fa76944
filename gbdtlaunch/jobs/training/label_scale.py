"""Refuses weights and labels whose scale would give a wrong model or a wrong score."""

import math
from collections.abc import Iterator

from ...common.errors import Problem
from ...data.datasets.manifest import Label

_FLOAT32_BITS = 24
# The largest rounding error allowed, as a fraction of the labels' standard deviation. A model whose
# error is a twentieth of that deviation then has its RMSE misreported by under 0.5%.
_MOST_ROUNDING = 1 / 200


def rounding_problems(label: Label) -> Iterator[Problem]:
    """Refuse labels whose differences are lost in XGBoost's 32-bit floats (about 7 digits)."""
    if label.classes:
        return
    if label.scale:
        centre, deviation = label.scale.median, label.scale.standard_deviation
    else:  # the Dataset records only a range, which bounds the deviation
        centre, deviation = (label.low + label.high) / 2, (label.high - label.low) / 2
    step = math.ldexp(1, math.frexp(centre)[1] - _FLOAT32_BITS) if centre else 0
    is_constant = deviation <= 1e-15 * abs(centre)  # but for the rounding of 64-bit floats
    if not is_constant and step / math.sqrt(12) > _MOST_ROUNDING * deviation:
        origin = f"{round(centre, -math.floor(math.log10(deviation)) - 1):.16g}"
        cause = (
            f"the labels vary by about {deviation:.2g} around {origin}, where XGBoost's 32-bit "
            f"floats (float32) are {step:.3g} apart and cannot tell them apart"
        )
        remedy = f"Subtract {origin} from the labels, and add it to the predictions."
        yield Problem(cause, "--label", remedy)
