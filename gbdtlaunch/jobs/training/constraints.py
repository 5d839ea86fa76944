"""Monotone and interaction constraints: from the names of columns to XGBoost's positions.

Encoding moves the label, leaves columns out and adds features, so a feature's position is often
not its column's.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from shlex import quote
from typing import Any, Self

from ...common.errors import Problem, Refused, did_you_mean
from ...common.text import count, listed
from ...config.spec import DataSpec
from ...data.preprocess.schema import Schema

MONOTONE, INTERACTION = "monotone_constraints", "interaction_constraints"

_DIRECTIONS = {1: "increasing", -1: "decreasing"}


def resolve_constraints(
    params: Mapping[str, Any], encoding: Schema
) -> tuple[dict[str, Any], list[Problem]]:
    """Return the constraints in `params` as feature positions, and any problems with them."""
    if not params.keys() & {MONOTONE, INTERACTION}:  # naming the features of a wide table is slow
        return {}, []
    features = _FeatureIndex(encoding)
    resolved: dict[str, Any] = {}
    problems: list[Problem] = []
    if MONOTONE in params:
        resolved[MONOTONE] = _monotone(params[MONOTONE], features, problems)
        problems += _monotone_calendars(resolved[MONOTONE], encoding)
    if INTERACTION in params:
        groups = params[INTERACTION]
        resolved[INTERACTION] = [_group(group, features, problems) for group in groups]
    return resolved, list(dict.fromkeys(problems))


def with_monotone_keys(data: DataSpec, params: Mapping[str, Any]) -> DataSpec:
    """Tell sharding which features are to be monotone, so that such a date gets no calendar."""
    given = params.get(MONOTONE) or {}
    pairs = enumerate(given) if isinstance(given, list) else given.items()
    keys = tuple(key for key, direction in pairs if direction)
    return data.model_copy(update={"monotone": keys}) if keys else data


class _FeatureIndex:
    """Finds the features that a name or a position stands for."""

    def __init__(self, encoding: Schema) -> None:
        self.encoding, self.names = encoding, encoding.features
        self._positions = {name: [position] for position, name in enumerate(self.names)}
        # A date's or a vector's name stands for all its features.
        self._positions |= {name: list(own) for name, own in encoding.positions.items()}
        self.calendars = {  # by the position of their date
            encoding.positions[name].start: positions
            for name, positions in encoding.calendar_positions.items()
        }

    def find(self, key: str | int, place: str) -> list[int]:
        """The positions of the features that `key` names. '3' is a name if a column has it."""
        if isinstance(key, int):
            return [self._checked(key, place)]
        known = dict.fromkeys([*self.names, *self.encoding.columns])
        alike = [name for name in known if name.casefold() == key.casefold()]
        name = alike[0] if len(alike) == 1 else key
        if name in self._positions:
            return self._positions[name]
        if name in known:
            raise self._not_a_feature(name, place)
        if name.isdecimal():
            return [self._checked(int(name), place)]
        listing = ", ".join(map(repr, self.names[:10])) + (", ..." if self.names[10:] else ".")
        remedy = did_you_mean(name, self.names, f"The features are {listing}")
        raise Refused(f"there is no column {name!r}", place, remedy)

    def _checked(self, position: int, place: str) -> int:
        if position < len(self.names):
            return position
        remedy = f"Give names, or count features from 0 to {len(self.names) - 1}."
        if str(position) in self._positions:
            remedy = f"For the column of that name, write '{position}' in quotes."
        raise Refused(f"there is no feature {position}", place, remedy)

    def _not_a_feature(self, name: str, place: str) -> Refused:
        encoding = self.encoding
        roles: dict[str | None, str] = {
            **dict.fromkeys(encoding.labels, "label"),
            encoding.label_upper: "label's upper bound",
            encoding.weight: "weight",
            encoding.offset: "offset",
            encoding.group: "group",
        }
        if name in roles:
            cause = f"{name!r} is the {roles[name]}, not a feature"
            return Refused(cause, place, "Remove it from the constraints.")
        remedy = "Remove it from the constraints, or shard with it in --keep and not in --drop."
        return Refused(f"column {name!r} was left out of the features", place, remedy)


def _monotone(
    given: Mapping[str, int] | list[int], features: _FeatureIndex, problems: list[Problem]
) -> list[int]:
    place, width = f"-p {MONOTONE}", len(features.names)
    if isinstance(given, list):
        # A list that ends among the calendar features has more likely counted the label.
        if len(given) > features.encoding.calendar_start and len(given) != width:
            cause = f"there are {len(given)} constraints for {width} features"
            remedy = "Give one for each feature, or give names, as in age:-1,price:1."
            problems.append(Problem(cause, place, remedy))
        return given
    directions: dict[int, int] = {}
    category_counts = features.encoding.category_counts
    for key, direction in given.items():
        try:
            # Constrain only a timestamp's date, as its time of day starts again at midnight.
            position, *_ = features.find(key, place)
        except Refused as refusal:
            problems.append(Problem(refusal.cause, refusal.place, refusal.remedy))
            continue
        name = features.names[position]
        if direction and category_counts[position]:
            cause = f"{name!r} holds categories, which have no order"
            remedy = "Remove its constraint, or write its values as numbers in their order."
            problems.append(Problem(cause, place, remedy))
        elif directions.setdefault(position, direction) != direction:
            problems.append(Problem(f"{name!r} is given two directions", place, "Give it once."))
    return [directions.get(position, 0) for position in range(width)]


def _monotone_calendars(directions: list[int], encoding: Schema) -> Iterator[Problem]:
    """Refuse a monotone date that has calendar features, through which predictions could turn."""
    for column in encoding.calendars:
        position = encoding.positions[column.name].start
        if any(directions[position : position + 1]):
            cause = f"{column.name!r} has calendar features, so it cannot be monotone"
            remedy = f"Shard the table with --type {quote(f'{column.name}=date')}, and train anew."
            yield Problem(cause, f"-p {MONOTONE}", remedy)


def _group(keys: list[str | int], features: _FeatureIndex, problems: list[Problem]) -> list[int]:
    positions = []
    for key in keys:
        try:
            positions += features.find(key, f"-p {INTERACTION}")
        except Refused as refusal:
            problems.append(Problem(refusal.cause, refusal.place, refusal.remedy))
    positions += [each for date in positions for each in features.calendars.get(date, ())]
    return list(dict.fromkeys(positions))


@dataclass(frozen=True)
class ConstrainedFeatures:
    """The resolved constraints by feature name, as a plan shows them."""

    monotone: dict[str, int]
    interaction: list[list[str]]

    @classmethod
    def of(cls, params: Mapping[str, Any], encoding: Schema) -> Self:
        names = encoding.features if params.keys() & {MONOTONE, INTERACTION} else []
        directions = zip(names, params.get(MONOTONE, []), strict=False)
        return cls(
            {name: direction for name, direction in directions if direction},
            [[names[position] for position in group] for group in params.get(INTERACTION, [])],
        )

    def facts(self) -> dict[str, str]:
        facts = {}
        if self.monotone:
            facts["Monotone"] = ", ".join(
                f"{name!r} {_DIRECTIONS[direction]}" for name, direction in self.monotone.items()
            )
        if self.interaction:
            facts["Interactions"] = f"only within {', '.join(map(str, self.interaction))}"
        return facts


def constraint_notices(
    given: Mapping[str, Any], params: Mapping[str, Any], encoding: Schema
) -> Iterator[str]:
    """Warn of constraints that may not do what the user meant. `params` are the resolved ones."""
    if not params.keys() & {MONOTONE, INTERACTION}:
        return
    names, monotone = encoding.features, ConstrainedFeatures.of(params, encoding).monotone
    columns = [name for name in encoding.columns if name not in encoding.leading]
    for param, positions in _given_positions(given).items():
        if moved := [p for p in positions if columns[p : p + 1] != [names[p]]]:
            hits = ", ".join(f"{position} is {names[position]!r}" for position in moved[:5])
            more = f", and {count(len(moved) - 5, 'other')} moved too" if moved[5:] else ""
            yield (
                f"Positions in {param} count features, which are not the table's columns: "
                f"{hits}{more}. Names can be given instead."
            )
    for column in (column for column in encoding.inputs if column.name in monotone):
        if column.categories:
            yield (
                f"monotone_constraints falls on {column.name!r}, whose categories have no order. "
                "The model may fail to learn from it."
            )
        if column.has_time and (time := names[names.index(column.name) + 1]) not in monotone:
            yield f"The constraint on {column.name!r} holds from day to day; {time!r} stays free."
        if free := [name for name in _derived_from(column.name, encoding) if name not in monotone]:
            yield (
                f"Predictions need not be monotone in {column.name!r}, as what is derived from it "
                f"has no constraint: {listed(free)}."
            )
    if monotone and "num_class" in params:
        yield "Monotone constraints bind every class's margin alike, and not its probability."


def _derived_from(name: str, encoding: Schema) -> Iterator[str]:
    """The inputs that --derive computes from a column, directly or through other ones."""
    if derivation := encoding.derivation:
        for column in encoding.inputs:
            if any(name in each.reads for each in derivation.needed_for([column.name])):
                yield column.name


def _given_positions(given: Mapping[str, Any]) -> dict[str, list[int]]:
    positions = {}
    if isinstance(directions := given.get(MONOTONE), list):
        positions[MONOTONE] = [p for p, direction in enumerate(directions) if direction]
    keys = {key for group in given.get(INTERACTION, []) for key in group}
    return positions | {INTERACTION: sorted(key for key in keys if isinstance(key, int))}
