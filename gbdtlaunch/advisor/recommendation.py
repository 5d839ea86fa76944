"""An option's estimates, and the choice of the best option within a deadline or a cost cap."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from ..common import text
from ..jobs.estimates.memory import fits
from ..jobs.estimates.workload import Resources
from ..jobs.strategies import Strategy
from ..jobs.strategies.rows import Rows
from .calibration import Figures
from .strategies import strategy_keys

_TIE, _NEAR_FASTEST = 1.01, 1.05  # ratios to the fastest time
_by_expense = attrgetter("expense")
_FIGURES = (
    *("seconds", "startup_seconds", "load_seconds", "train_seconds"),
    *("peak_memory_bytes", "sent_bytes", "cost_usd"),
)


@dataclass(frozen=True)
class Option:
    """One count and type of instance and one strategy, with its estimated or measured figures."""

    resources: Resources
    figures: Figures
    divides_shards: bool = True
    strategy: Strategy = field(default_factory=Rows)

    @property
    def name(self) -> str:
        machines = text.count(self.resources.instances, "instance")
        if self.resources.instance_type:
            machines = f"{self.resources.instances} x {self.resources.instance_type}"
        return f"{machines} with {self.strategy.flags}" if self.strategy.flags else machines

    @property
    def mode(self) -> str | None:
        """The SageMaker mode, builtin or script. It is None on other backends."""
        if not self.resources.instance_type:
            return None
        return "builtin" if self.resources.is_builtin else "script"

    @property
    def seconds(self) -> float:
        return self.figures["seconds"].value

    @property
    def cost_usd(self) -> float | None:
        return self.figures["cost_usd"].value if "cost_usd" in self.figures else None

    @property
    def expense(self) -> float:
        """The cost in dollars, or in instance-seconds if there is no price."""
        return self.cost_usd or self.seconds * self.resources.instances

    @property
    def fits(self) -> bool:
        return fits(self.figures["peak_memory_bytes"], self.resources)

    @property
    def ends_in_time(self) -> bool:
        """Whether the job ends within its runtime limit, which excludes the wait for instances."""
        waiting = self.figures["startup_seconds"].value if "startup_seconds" in self.figures else 0
        return (
            self.resources.max_seconds is None
            or self.seconds - waiting < self.resources.max_seconds
        )

    @property
    def time_and_cost(self) -> str:
        about = "" if self.figures["seconds"].basis == "measured" else "about "
        cost = f" for {text.dollars(self.cost_usd)}" if self.cost_usd else ""
        return f"{about}{text.span(self.seconds)}{cost}"

    def to_dict(self) -> dict[str, Any]:
        def number(name: str, amount: float) -> float:
            return round(amount) if name.endswith("bytes") else amount

        known = {name: self.figures[name] for name in _FIGURES if name in self.figures}
        return {
            "instances": self.resources.instances,
            "instance_type": self.resources.instance_type,
            "mode": self.mode,
            "threads": self.resources.threads,
            **strategy_keys(self.strategy),
            **dict.fromkeys(_FIGURES),
            **{name: number(name, figure.value) for name, figure in known.items()},
            "fits": self.fits,
            "shared_cores": self.resources.shared_cores,
            "divides_shards": self.divides_shards,
            "basis": {name: figure.basis for name, figure in known.items()},
            "ranges": {n: [number(n, f.low), number(n, f.high)] for n, f in known.items()},
        }


def choose(
    options: Sequence[Option], deadline: int | None, max_cost: float | None
) -> tuple[Option | None, str]:
    """The best option, or None if none meets the limits, and the reason."""
    usable = [option for option in options if option.fits]
    if not usable:
        least = min(options, key=lambda option: option.figures["peak_memory_bytes"].value)
        need = text.size(least.figures["peak_memory_bytes"].value)
        return None, f"Nothing fits in memory: even on {least.name} each needs about {need}."
    usable = [option for option in usable if not option.resources.shared_cores] or usable
    if max_cost:
        cheapest, cap = min(usable, key=_by_expense), text.dollars(max_cost)
        usable = [option for option in usable if (option.cost_usd or 0) <= max_cost]
        if not usable:
            return None, f"Nothing fits within {cap}: the cheapest is {_describe(cheapest)}."
    fastest = _cheapest_near_fastest(usable, _TIE)
    usable = [option for option in usable if option.ends_in_time]
    if not usable:
        if max_cost:
            return None, (
                f"Nothing can be launched for {cap}: a cap must cover a job's whole runtime limit, "
                "of at least 5 minutes, and the time that it gets to stop."
            )
        return None, f"Nothing ends within the runtime limit: the fastest is {_describe(fastest)}."
    fastest = _cheapest_near_fastest(usable, _TIE)
    within = f" within {text.dollars(max_cost)}" if max_cost else ""
    if deadline:
        limit = text.duration(deadline)
        if not (in_time := [option for option in usable if option.seconds <= deadline]):
            return None, f"Nothing{within} meets {limit}: the fastest is {_describe(fastest)}."
        best = min(in_time, key=_by_expense)
        may_be_late = best.figures["seconds"].high > deadline
        risk = ", though its range reaches past that" if may_be_late else ""
        return best, f"The cheapest choice that fits and meets {limit} is {_describe(best)}{risk}."
    if max_cost:
        return fastest, f"The fastest choice that fits{within} is {_describe(fastest)}."
    best = _cheapest_near_fastest(usable, _NEAR_FASTEST)
    return best, _why_best(best, fastest, usable)


def _cheapest_near_fastest(options: Sequence[Option], ratio: float) -> Option:
    limit = ratio * min(option.seconds for option in options)
    return min((option for option in options if option.seconds <= limit), key=_by_expense)


def _describe(option: Option) -> str:
    return f"{option.name}, at {option.time_and_cost}"


def _why_best(best: Option, fastest: Option, usable: Sequence[Option]) -> str:
    """Compare one machine with the fastest cluster, or a cluster with the fastest machine."""
    is_single = best.resources.instances == 1
    rivals = [option for option in usable if (option.resources.instances == 1) != is_single]
    if not rivals:
        return (
            f"Of the choices that fit and have cores of their own, the best is {_describe(best)}."
        )
    rival = _cheapest_near_fastest(rivals, _TIE)
    verdict = "One machine is best" if is_single else "More machines pay"
    if not is_single and best.expense > 2 * rival.expense:
        verdict = "More machines are faster, but dearer"
    near = "" if best is fastest else ", within 5% of the fastest"
    return f"{verdict}: {_describe(best)}{near}, against {rival.time_and_cost} on {rival.name}."


def pareto_front(options: Sequence[Option]) -> list[Option]:
    """The options that no other beats in both time and cost, fastest first."""
    kept: list[Option] = []
    for option in sorted(options, key=lambda option: (option.seconds, option.expense)):
        if option.fits and (not kept or option.expense < kept[-1].expense):
            kept.append(option)
    return kept
