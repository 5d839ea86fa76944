"""How a binary model turns a margin into a probability, and that into a class.

A Decision is plain data in one attribute of the model file.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # a run's status holds a Decision, and must load quickly
    import numpy as np
    import xgboost
    from numpy.typing import NDArray

ATTRIBUTE = "gbdtlaunch_decision"
_VERSION = 1


def changes_with_calibration(metric: str) -> bool:
    """Whether a run's metric, such as validation-logloss, is not its calibrated model's.

    A run scores the trees alone. Calibration keeps the order of the rows, and so the areas.
    """
    return metric.partition("-")[2] not in ("auc", "aucpr")


def caveat(metric: str, is_calibrated: bool, is_refitted: bool = False) -> str:
    """The words that must follow this metric's score wherever it is shown."""
    if is_refitted:  # and so not calibrated
        return " before the refit"
    return " before calibration" if is_calibrated and changes_with_calibration(metric) else ""


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: the log-odds of the positive class are `slope * margin + intercept`."""

    slope: float
    intercept: float

    def __post_init__(self) -> None:
        if not (0 < self.slope < math.inf and math.isfinite(self.intercept)):
            raise ValueError("a calibration must be finite and increasing")

    def probabilities(self, margins: "NDArray[np.float32]") -> "NDArray[np.float32]":
        import numpy as np

        log_odds = self.slope * margins.astype(np.float64) + self.intercept
        return np.asarray(np.exp(-np.logaddexp(0, -log_odds)), np.float32)


@dataclass(frozen=True)
class Decision:
    threshold: float | None = None  # on the calibrated probability. None picks the likelier class
    calibration: Calibration | None = None
    # If the threshold was chosen: the rule, such as f1, and what it gave on the validation rows.
    rule: str | None = None
    precision: float | None = None
    recall: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise ValueError("a threshold must be a probability")

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> "Decision":
        calibration = fields["calibration"] and Calibration(**fields["calibration"])
        return cls(**{**fields, "calibration": calibration})

    @classmethod
    def of(cls, model: "xgboost.Booster") -> "Decision":
        """The model's own, or else the plain one. Raises ValueError if it cannot be read."""
        if (text := model.attr(ATTRIBUTE)) is None:
            return cls()
        try:
            fields = dict(json.loads(text))
            if fields.pop("version") > _VERSION:
                raise ValueError("a newer gbdtlaunch wrote it")
            return cls.from_dict(fields)
        except (KeyError, TypeError, RecursionError) as error:
            raise ValueError(repr(error)) from None

    def stored_in(self, model: bytes | bytearray) -> bytes:
        """A model file with this Decision. Nothing else in it changes."""
        from ..util import ubjson

        fields = {"version": _VERSION, **asdict(self)}
        return ubjson.with_attributes(model, {ATTRIBUTE: json.dumps(fields)})

    def facts(self) -> dict[str, str]:
        facts = {}
        if self.calibration:
            slope, intercept = self.calibration.slope, self.calibration.intercept
            sign = "-" if intercept < 0 else "+"
            facts["Calibration"] = f"log-odds = {slope:.3g} x margin {sign} {abs(intercept):.3g}"
        if self.threshold is not None:
            facts["Threshold"] = f"{self.threshold:.7g}"
        if self.rule:
            facts["Threshold"] += (
                f", chosen for {self.rule}: precision {self.precision:.1%} and recall "
                f"{self.recall:.1%} on the held-out rows"
            )
        return facts
