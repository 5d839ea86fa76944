"""Describe a hold-out and the rows on each side of it, for the manifest and for notices."""

from typing import Literal

from pydantic import Field

from ....common.text import count
from ....store.records import Frozen

HoldOutOption = Literal["split_by", "split_group", "validation_where"]


class Side(Frozen):
    rows: int
    label_mean: float | None  # unweighted; the positive share if binary, None if there is none
    class_rows: dict[str, int]  # empty without classes
    # The range of the --split-by column.
    first: str | None
    last: str | None
    label_means: dict[str, float] = Field(default_factory=dict)  # of several targets, by label

    def share(self, name: str) -> float:
        return self.class_rows[name] / self.rows


class HoldOut(Frozen):
    option: HoldOutOption | None  # None for a random fold
    subject: str | None  # the column, or the condition
    fold: int | None  # from 1
    folds: int | None
    train: Side
    validation: Side
    unused_rows: int  # later than a fold's validation rows
    gap: str | float | None = None  # as --gap gave it
    gap_rows: int = 0  # the rows in the gap, which neither side has

    @property
    def cut(self) -> str:
        rows, side = count(self.validation.rows, "row"), self.validation
        if self.option == "split_by":
            end = f"; training ends at {self.train.last}" if self.train.last else ""
            unused = f"; {count(self.unused_rows, 'later row')} unused" if self.unused_rows else ""
            if self.gap:
                size = self.gap if isinstance(self.gap, str) else f"{self.gap:.15g}"
                end += f"; {count(self.gap_rows, 'row')} left out by the gap of {size}"
            return f"{rows} with {self.subject!r} from {side.first} to {side.last}{end}{unused}"
        if self.option == "split_group":
            return f"{rows}, which share no {self.subject!r} with training"
        return f"{rows} where {self.subject}" if self.option else f"{rows} at random"

    @property
    def balance(self) -> tuple[str, str]:
        """The name of a statistic that compares the two sides' labels, and its values as text."""
        train, held = self.train, self.validation
        if train.label_mean is not None and held.label_mean is not None:
            measure, trained, validated = "Label's mean", train.label_mean, held.label_mean
        elif train.label_means:
            means = {
                name: (mean, held.label_means[name]) for name, mean in train.label_means.items()
            }
            name = max(means, key=lambda each: _relative_change(*means[each]))
            measure, (trained, validated) = f"Mean of {name!r}", means[name]
        else:
            name = max(train.class_rows, key=lambda each: abs(train.share(each) - held.share(each)))
            measure, trained, validated = f"Share of {name!r}", train.share(name), held.share(name)
        return measure, f"{trained:.4g} in training, {validated:.4g} in validation"

    def has_rows_of(self, other: "HoldOut") -> bool:
        """Whether the sides agree in all but their means, which vary with the order of a sum."""
        means = {side: {"label_mean", "label_means"} for side in ("train", "validation")}
        return self.model_dump(exclude=means) == other.model_dump(exclude=means)

    def facts(self) -> dict[str, str]:
        return dict([("Held out", self.cut), self.balance])

    def sentence(self) -> str:
        fold = f" in fold {self.fold} of {self.folds}" if self.fold else ""
        return "Held out{}: {}. {}: {}.".format(fold, self.cut, *self.balance)


def _relative_change(first: float, second: float) -> float:
    return abs(first - second) / (abs(first) + abs(second) or 1)
