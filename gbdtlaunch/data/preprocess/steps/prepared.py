"""Refuse raw rows for a model whose training rows were changed by Python steps."""

from collections.abc import Container

from ....common.errors import Refused
from ....common.text import listed
from ....config.spec import DataSpec
from ..schema import Schema

_REMEDY = (
    "In Python, pass the same steps=. If the rows have been through them already, add --prepared."
)


def check_prepared(
    schema: Schema, spec: DataSpec, present: Container[str] = (), remedy: str = _REMEDY
) -> None:
    """Refuse raw rows if steps rewrote a feature, or a label, weight or group that is scored."""
    if spec.steps and spec.prepared:
        raise Refused("steps= and prepared=True exclude each other", "steps", "Give only one.")
    if spec.steps and not schema.steps:
        cause = "the model records no Python steps"
        raise Refused(cause, "steps", "Apply them to the table yourself, and pass the result.")
    if spec.steps or spec.prepared or not schema.steps:
        return
    read = [column.name for column in schema.required]
    if any(name in present for name in schema.labels):
        read += [name for name in schema.leading if name in present]
    if changed := [name for name in schema.steps.rewritten if name in read]:
        cause = (
            f"in training, the steps {listed(schema.steps.names)} changed {listed(changed)}, "
            "so raw rows would get wrong results"
        )
        raise Refused(cause, "--prepared", remedy)


def check_has_made_columns(schema: Schema, present: Container[str], place: str) -> None:
    """Refuse a table that lacks a column made by the steps, which would be read as missing."""
    if schema.steps:
        raw = schema.steps.types
        if absent := [c.name for c in schema.required if not (c.name in raw or c.name in present)]:
            cause = f"it has no column {listed(absent)}, which {listed(schema.steps.names)} made"
            raise Refused(cause, place, "Add the column, or in Python pass the same steps=.")
