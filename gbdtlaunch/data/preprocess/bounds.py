"""The bounds of a censored label. The label is the lower one, and `--label-upper` the upper."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from ...common.errors import Refused
from ..readers import arrays
from .cells.decoder import Decoder
from .labels import Labels, read_labels

Doubles = NDArray[np.float64]

FROM_EVENTS = (
    "If a column marks the events, use: --derive 'upper=CASE WHEN event = 1 THEN time END' "
    "--label-upper upper --drop event"
)


def read_bounds(decoder: Decoder, label: str, upper: str) -> tuple[Labels, Doubles]:
    """The lower bounds, and the upper ones with infinity for none. Rejects impossible bounds."""
    labels = read_labels(decoder, label, False, "lower bound (0 if there is none)")
    uppers = arrays.floats(decoder.number(upper))
    uppers = np.where(np.isnan(uppers), np.inf, uppers)
    low, high = _as_trained(np.asarray(labels.found, np.float64)[labels.places], uppers)
    decoder.reject(
        decoder.good & (low < 0),
        label,
        "is below 0, and a time cannot be",
        "Give a censored row its time, and leave its upper bound empty.",
    )
    decoder.reject(
        decoder.good & (high < low),
        upper,
        f"is below the lower bound in {label!r}",
        f"Give the latest possible time, or an empty cell if there is none. {FROM_EVENTS}",
    )
    decoder.reject(
        decoder.good & (high == 0),
        upper,
        "puts the event at time 0, which has no logarithm",
        "Give an upper bound above 0, such as 1 for an event within the first day.",
    )
    return labels, uppers


def known_bounds(decoder: Decoder, label: str, upper: str) -> tuple[Labels, Doubles]:
    """`read_bounds` for scoring: a row with a fault gets no label, and so is left unscored."""
    labels, uppers = read_bounds(decoder, label, upper)
    places = np.where(decoder.good, labels.places, len(labels.found))
    return Labels(np.append(np.asarray(labels.found), np.nan), places), uppers


def count_censoring(lowers: Doubles, uppers: Doubles) -> Counter[str]:
    """Count the rows by what is known of their time."""
    low, high = _as_trained(lowers, uppers)
    kinds = {
        "exact": low == high,
        "right-censored": high == np.inf,
        "left-censored": (low == 0) & (high < np.inf),
        "interval-censored": (low > 0) & (low < high) & (high < np.inf),
    }
    return Counter({kind: int(rows.sum()) for kind, rows in kinds.items()})


def check_censoring(counts: Counter[str], upper: str) -> None:
    """Refuse training rows whose likelihood rises without end as the predicted time moves."""
    if counts["exact"] or counts["interval-censored"] or not counts.total():
        return
    if not counts["left-censored"]:
        cause = "every training row is right-censored, so there is no event to learn from"
        raise Refused(cause, f"column {upper!r}", "Give each event its time as the upper bound.")
    if not counts["right-censored"]:
        cause = "every training row is left-censored, so no time is known to be above 0"
        raise Refused(cause, "--label", "Give each event its time as the label too.")


def describe_censoring(counts: Counter[str]) -> str:
    return ", ".join(f"{rows:,} {kind}" for kind, rows in counts.items() if rows)


def _as_trained(*bounds: Doubles) -> list[NDArray[np.float32]]:
    """XGBoost sees 32-bit floats, which decides whether two bounds are equal."""
    with np.errstate(over="ignore"):  # such a row has a fault already
        return [each.astype(np.float32) for each in bounds]
