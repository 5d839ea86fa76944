"""A value with a range, either estimated or measured."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    basis: Literal["estimated", "measured"] = "estimated"

    @classmethod
    def within(cls, value: float, ratio: float) -> Self:
        """From `value / ratio` to `value * ratio`."""
        return cls(value, value / ratio, value * ratio)

    def __add__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value + other.value, self.low + other.low, self.high + other.high)

    def __mul__(self, factor: float) -> "Estimate":
        return Estimate(self.value * factor, self.low * factor, self.high * factor, self.basis)

    def shown(self, form: Callable[[float], str]) -> str:
        if self.basis == "measured":
            return f"{form(self.value)} (measured)"
        return f"~{form(self.value)} ({form(self.low)} to {form(self.high)})"
