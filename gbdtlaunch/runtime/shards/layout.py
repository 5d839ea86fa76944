"""The order of the columns in a shard's row. It is the same in every format."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")

Role = Literal["label", "upper", "weight", "offset", "group"]


def in_shard_order(
    labels: Sequence[T], upper: T | None, weight: T | None, offset: T | None, group: T | None
) -> list[T]:
    """Order the columns that come before the features, and leave out those that are None."""
    return [each for each in (*labels, upper, weight, offset, group) if each is not None]


@dataclass(frozen=True)
class RowLayout:
    """A row has its labels, any upper bound, weight, offset and group number, then its features."""

    features: int
    has_weight: bool = False
    has_offset: bool = False
    has_group: bool = False
    targets: int = 1  # the number of labels
    has_upper: bool = False  # of a censored label. It is never missing: infinity stands for none

    @property
    def roles(self) -> list[Role]:
        """The role of each column before the features."""
        label: Role = "label"
        return in_shard_order(
            [label] * self.targets,
            "upper" if self.has_upper else None,
            "weight" if self.has_weight else None,
            "offset" if self.has_offset else None,
            "group" if self.has_group else None,
        )

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of a row's label: a number, or with several targets a vector."""
        return (self.targets,) if self.targets > 1 else ()

    @property
    def leading(self) -> int:
        """The number of columns before the features."""
        return len(self.roles)

    @property
    def width(self) -> int:
        return self.leading + self.features

    def column(self, role: Role) -> int:
        """The position of a role's first column. Raises ValueError if the rows have none."""
        return self.roles.index(role)
