"""Choose a variant by its validation loss, then an instance count by time and cost."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ...common import text
from ...runtime.job import is_maximised
from .points import Point
from .scoring import Scoring, why_incomparable

_NEAR_FASTEST = 1.10
_NEAR_BEST = 0.001  # losses within this fraction tie, and time and cost then decide


@dataclass(frozen=True)
class Recommendation:
    instances: int | None
    why: str
    variant: str | None = None

    @property
    def headline(self) -> str:
        instances = text.count(self.instances, "instance") if self.instances else None
        choice = " with ".join(filter(None, [instances, self.variant]))
        return f"Use {choice}" if choice else "No recommendation"


@dataclass(frozen=True)
class Variant:
    """One combination of the keys that vary, with its completed points at one factor."""

    name: str
    points: list[Point]

    @property
    def loss(self) -> float | None:
        """The median loss over instance counts. Points on shared cores count too."""
        losses = [point.loss for point in self.points if point.loss is not None]
        return statistics.median(losses) if losses else None

    @property
    def scoring(self) -> Scoring:
        return self.points[0].scoring

    @property
    def choice(self) -> Point | None:
        """The variant's point at its best instance count."""
        return _cheapest_near_fastest(self.points)


def at_largest_factor(points: Sequence[Point]) -> list[Point]:
    factor = max((point.factor for point in points), default=1)
    return [point for point in points if point.factor == factor]


def completed_variants(points: Sequence[Point]) -> list[Variant]:
    by_name: dict[str, list[Point]] = {}
    for point in points:
        if point.state == "completed":
            by_name.setdefault(point.variant, []).append(point)
    return [Variant(name, each) for name, each in by_name.items()]


def recommend(points: Sequence[Point]) -> Recommendation:
    """Choose among the points at the largest factor."""
    points = at_largest_factor(points)
    variants = completed_variants(points)
    names = dict.fromkeys(point.variant for point in points)
    if len(names) < 2 or not variants:
        return _by_time_and_cost(points)

    if notice := why_incomparable([variant.scoring for variant in variants]):
        shown = next((variant for variant in variants if variant.choice), variants[0])
        timed = _by_time_and_cost([point for point in points if point.variant == shown.name])
        return Recommendation(timed.instances, f"{notice} {timed.why}")

    scored = {v.name: v.loss for v in variants if v.loss is not None}
    if not variants[0].scoring.is_validated:  # they train one model, on different clusters
        compared = [variant.name for variant in variants]
        best = _by_time_and_cost([point for point in points if point.variant in compared])
    elif scored:
        best, compared = _by_loss(points, scored, variants[0].scoring), list(scored)
    else:
        return Recommendation(None, "No variant has a validation loss that is a finite number.")
    why = [best.why, _cheaper_variant(best, [v for v in variants if v.name in compared])]
    if missing := [name for name in names if name not in compared]:
        why.append(f"Left out, with no result: {'; '.join(missing)}.")
    return Recommendation(best.instances, " ".join(filter(None, why)), best.variant)


def _by_loss(points: Sequence[Point], losses: dict[str, float], scoring: Scoring) -> Recommendation:
    metric = scoring.metric
    ranked = sorted(losses, key=losses.__getitem__, reverse=scoring.is_maximised)
    best = losses[ranked[0]]
    # XGBoost's maximised metrics are at most 1, so their error is the distance from 1.
    margin = _NEAR_BEST * abs(1 - best if is_maximised(metric) else best)
    tied = [name for name in ranked if abs(losses[name] - best) <= margin]
    if len(tied) > 1:
        why = f"{len(tied)} variants tie for the best {metric}, {text.score(best)}"
    elif len(ranked) > 1:
        why = f"{ranked[0]} has the best {metric}, {text.score(best)}"
    else:
        why = f"Only {ranked[0]} has a {metric}, {text.score(best)}"
    if rest := ranked[len(tied) :]:
        why += f"; next is {rest[0]}, at {text.score(losses[rest[0]])}"
    timed = _by_time_and_cost([point for point in points if point.variant in tied])
    return Recommendation(timed.instances, f"{why}. {timed.why}", timed.variant or ranked[0])


def _cheaper_variant(best: Recommendation, variants: Sequence[Variant]) -> str:
    """What the cheapest variant, at its own best count, would save and give up."""
    choices = {variant.name: variant.choice for variant in variants if variant.choice}
    if best.variant not in choices or len(choices) < 2:
        return ""
    own = next(variant for variant in variants if variant.name == best.variant)
    chosen = next(point for point in own.points if point.instances == best.instances)
    rivals = [choice for name, choice in choices.items() if name != best.variant]
    is_priced = all(point.cost_usd is not None for point in (chosen, *rivals))
    cheapest = min(rivals, key=lambda point: _cost(point, is_priced))
    if _cost(cheapest, is_priced) >= _cost(chosen, is_priced):
        return "No other variant is cheaper."
    saving = _percent(1 - _cost(cheapest, is_priced) / _cost(chosen, is_priced))
    less = f"costs {saving} less" if is_priced else f"needs {saving} less machine time"
    sentence = (
        f"The cheapest, {cheapest.variant}, {less} ({_describe(cheapest)} on {cheapest.instances})"
    )
    loss = next(variant.loss for variant in variants if variant.name == cheapest.variant)
    if not chosen.scoring.is_validated or loss is None or own.loss is None:
        return f"{sentence}, but is slower."
    gap = own.loss - loss if chosen.scoring.is_maximised else loss - own.loss
    if gap <= 0:
        return f"{sentence}, and gives up only time."
    share = f" ({_percent(gap / abs(own.loss))})" if own.loss else ""
    worse = f"{text.score(loss)}, worse by {gap:.2g}{share}"
    return f"{sentence}, but its {chosen.loss_metric} is {worse}."


def _by_time_and_cost(points: Sequence[Point]) -> Recommendation:
    factor = points[0].factor if points else 1
    where = f" at factor {factor}" if factor > 1 else ""
    chosen = _cheapest_near_fastest(points)
    if chosen is None:
        if len(names := {point.variant for point in points}) == 1 and all(names):
            where = f" with {names.pop()}{where}"
        why = f"No point{where} completed undisturbed, with cores of its own."
        return Recommendation(None, why)

    def timed(point: Point) -> str:
        variant = f" with {point.variant}" if point.variant != chosen.variant else ""
        return f"{_describe(point)} on {point.instances}{variant}"

    why = text.count(chosen.instances, "instance")
    if chosen.variant:
        why += f" with {chosen.variant}"
    why += f" took {_describe(chosen)}{where}"
    others = [point for point in points if point.comparable_seconds and point is not chosen]
    if not others:
        why += ", with no other count to compare it with."
    elif _seconds(rival := min(others, key=_seconds)) < _seconds(chosen):
        why += f", within 10% of the fastest ({timed(rival)})."
    else:
        why += f", against {timed(rival)}."
    if ignored := dict.fromkeys(str(p.instances) for p in points if not p.comparable_seconds):
        why += f" Left out, with no fair time: {', '.join(ignored)}."
    return Recommendation(chosen.instances, why, chosen.variant or None)


def _cheapest_near_fastest(points: Sequence[Point]) -> Point | None:
    """The cheapest point within 10% of the fastest. With no prices, the fewest instances."""
    comparable = [point for point in points if point.comparable_seconds]
    limit = _NEAR_FASTEST * min(map(_seconds, comparable), default=0)
    near = [point for point in comparable if _seconds(point) <= limit]
    if near and all(point.cost_usd is not None for point in near):
        return min(near, key=lambda point: (point.cost_usd, point.instances, _seconds(point)))
    return min(near, key=lambda point: (point.instances, _seconds(point)), default=None)


def _seconds(point: Point) -> float:
    return point.comparable_seconds or 0


def _cost(point: Point, is_priced: bool) -> float:
    return (point.cost_usd or 0) if is_priced else point.instances * _seconds(point)


def _describe(point: Point) -> str:
    price = "" if point.cost_usd is None else f" and {text.dollars(point.cost_usd)}"
    return text.seconds(point.comparable_seconds) + price


def _percent(share: float) -> str:
    return f"{share:,.0%}" if share >= 0.1 else f"{100 * share:.2g}%"
