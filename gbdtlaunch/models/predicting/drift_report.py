"""What has moved in a table since training, as results give it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from ...common import text
from ...common.errors import CheckFailed

_MOST_NOTICES = 5


@dataclass(frozen=True)
class ColumnDrift:
    column: str
    distance: float  # the largest share of the rows that has entered or left a range of values
    missing: float
    missing_in_training: float
    drifted: bool

    def sentence(self) -> str:
        if abs(self.missing - self.missing_in_training) >= self.distance - 1e-5:
            change = f"{self.missing:.0%} missing, against {self.missing_in_training:.0%}"
            return f"{self.column!r} has drifted: {change} in training."
        return f"{self.column!r} has drifted from training, by a distance of {self.distance:.2f}."


@dataclass(frozen=True)
class Drift:
    """`columns` is in order of the model's reliance on them, and None if it has no profile."""

    columns: list[ColumnDrift] | None = None
    predictions: ColumnDrift | None = None

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        columns, predictions = document.get("drift"), document.get("prediction_drift")
        return cls(
            columns and [ColumnDrift(**each) for each in columns],
            predictions and ColumnDrift(**predictions),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "drift": self.columns and list(map(asdict, self.columns)),
            "prediction_drift": self.predictions and asdict(self.predictions),
        }

    @property
    def drifted(self) -> bool:
        """Whether any column, or the predictions, have drifted."""
        return bool(self._moved or (self.predictions and self.predictions.drifted))

    @property
    def _moved(self) -> list[ColumnDrift]:
        return [each for each in self.columns or [] if each.drifted]

    def notices(self) -> list[str]:
        said = [each.sentence() for each in self._moved[:_MOST_NOTICES]]
        if others := [each.column for each in self._moved[_MOST_NOTICES:]]:
            said.append(f"Also drifted: {text.listed(others)}.")
        if self.predictions and self.predictions.drifted:
            distance = self.predictions.distance
            label = self.predictions.column.partition("_")[2]  # the worst of several targets
            which = f"The predictions of {label!r}" if label else "The predictions"
            said.append(f"{which} have drifted, by a distance of {distance:.2f}.")
        return said

    def check(self, result: Any = None) -> None:
        """Raise CheckFailed, with the `result` that this belongs to, if anything has drifted."""
        if self.drifted:
            cause = f"the table has drifted from the model's training rows ({self._summary})"
            remedy = "Check where the table came from. If the change is real, train on newer rows."
            raise CheckFailed(cause, "--fail-on-drift", remedy, result)

    def facts(self) -> dict[str, str]:
        return {"Drift": self._summary} if self.columns else {}

    @property
    def _summary(self) -> str:
        moved = [text.listed([each.column for each in self._moved])] if self._moved else []
        moved += ["the predictions"] if self.predictions and self.predictions.drifted else []
        return "; ".join(moved) or "none"
