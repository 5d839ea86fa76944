"""The profile as a model file stores it."""

import json
from dataclasses import dataclass
from typing import Any

from .references import Histogram, Mean, Share

ATTRIBUTE = "gbdtlaunch_profile"
VERSION = 1


@dataclass(frozen=True)
class FeatureProfile:
    column: str
    position: int  # among the model's features
    missing: Share
    values: Histogram | None = None  # None for an id
    unseen: Share | None = None  # of the ids that are not missing


@dataclass(frozen=True)
class OutputProfile:
    mean: Mean
    trained: Histogram
    held_out: Histogram | None


@dataclass(frozen=True)
class Profile:
    features: list[FeatureProfile]  # a vector has several, from the largest gain down
    outputs: list[OutputProfile]
    # The features that follow time. The outputs are those of rows that lack them, so that
    # predictions do not drift as time advances.
    blanked: list[int]
    training_rows: int
    group_size: float
    timed_rows: int  # of the Dataset whose periods gave the usual shifts; 0 if none had a time

    def to_json(self) -> str:
        stored = {"version": VERSION} | vars(self)
        return json.dumps(stored, separators=(",", ":"), default=_given_fields)

    @classmethod
    def from_json(cls, text: str) -> "Profile | None":
        """None for a later version. Raises ValueError, KeyError or TypeError if it is damaged."""
        stored = json.loads(text)
        if stored.pop("version") > VERSION:
            return None
        features = [
            FeatureProfile(
                each["column"],
                each["position"],
                Share(**each["missing"]),
                _optional(Histogram, each.get("values")),
                _optional(Share, each.get("unseen")),
            )
            for each in stored["features"]
        ]
        outputs = [
            OutputProfile(
                Mean(**each["mean"]),
                Histogram(**each["trained"]),
                _optional(Histogram, each.get("held_out")),
            )
            for each in stored["outputs"]
        ]
        return cls(**stored | {"features": features, "outputs": outputs})


def _given_fields(part: object) -> dict[str, Any]:
    return {name: value for name, value in vars(part).items() if value is not None}


def _optional(kind: type, fields: dict[str, Any] | None) -> Any:
    return None if fields is None else kind(**fields)


def drop_outputs(model: Any) -> None:
    """Keep only the inputs in a Booster's profile, as its predictions are no longer those."""
    if attribute := model.attr(ATTRIBUTE):
        model.set_attr(**{ATTRIBUTE: json.dumps(json.loads(attribute) | {"outputs": []})})
