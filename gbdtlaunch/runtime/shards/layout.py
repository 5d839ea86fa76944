"""The order of the columns in a shard's row. It is the same in every format."""

from dataclasses import dataclass
from typing import Literal, TypeVar

T = TypeVar("T")

Role = Literal["label", "weight", "offset", "group"]


def in_shard_order(label: T, weight: T | None, offset: T | None, group: T | None) -> list[T]:
    """Order the columns that come before the features, and leave out those that are None."""
    return [each for each in (label, weight, offset, group) if each is not None]


@dataclass(frozen=True)
class RowLayout:
    """A row has its label, then any weight, offset and group number, then its features."""

    features: int
    has_weight: bool = False
    has_offset: bool = False
    has_group: bool = False

    @property
    def roles(self) -> list[Role]:
        """The role of each column before the features."""
        return in_shard_order(
            "label",
            "weight" if self.has_weight else None,
            "offset" if self.has_offset else None,
            "group" if self.has_group else None,
        )

    @property
    def leading(self) -> int:
        """The number of columns before the features."""
        return len(self.roles)

    @property
    def width(self) -> int:
        return self.leading + self.features

    def column(self, role: Role) -> int:
        """The position of a role's column. Raises ValueError if the rows have none."""
        return self.roles.index(role)
