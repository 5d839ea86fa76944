"""Choose the dates that get calendar features."""

from collections.abc import Mapping
from dataclasses import replace

from ....common.text import listed
from ....config.spec import DataSpec
from ..schema import Schema


def with_calendars(
    schema: Schema, asked: Mapping[str, bool], spec: DataSpec
) -> tuple[Schema, list[str]]:
    """The schema with its calendar features, and notices. `asked` is what --type says of each.

    A template's columns stay as they are, and a run that is repeated keeps the features it had.
    """
    said = []
    if not spec.template:
        dates = [each.name for each in schema.inputs if each.kind == "date"]
        earlier = dates if spec.earlier_calendars is None else spec.earlier_calendars
        by_default = [name for name in dates if name in earlier and name not in asked]
        if monotone := [name for name in by_default if is_monotone(name, schema, spec)]:
            said.append(f"No calendar features, as they would not be monotone: {listed(monotone)}.")
        chosen = {name for name in dates if asked.get(name, name in by_default)} - {*monotone}
        inputs = [replace(c, calendar=True) if c.name in chosen else c for c in schema.inputs]
        schema = replace(schema, inputs=inputs)
    if names := [each.name for each in schema.calendars]:
        added = f"The weekday and the days of the month and year are features too: {listed(names)}."
        said.append(added if spec.template else f"{added} --type COL=date leaves them out.")
    return schema, said


def is_monotone(name: str, schema: Schema, spec: DataSpec) -> bool:
    """Whether a constraint names the date, in any case of letters, or gives its position."""
    position = schema.positions[name].start
    spellings = {name.casefold(), str(position)} - {
        other.casefold() for other in schema.columns if other != name
    }
    return any(
        key in (name, position) or (isinstance(key, str) and key.casefold() in spellings)
        for key in spec.monotone
    )
