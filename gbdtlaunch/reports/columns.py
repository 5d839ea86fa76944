"""Describes how each of the table's columns was used."""

from collections import defaultdict
from collections.abc import Sequence

from ..common.text import count
from ..data.preprocess.schema import Column, Schema

_MOST_NAMED = 40
_KINDS = {
    "number": "Numbers",
    "text": "Categories",
    "boolean": "Read as 0 and 1",
    "date": "Dates",
    "vector": "Vectors",
    "count": "Ids, as their count",
    "target": "Ids, as their mean label",
}


def column_facts(schema: Schema) -> dict[str, str]:
    roles = {
        "Upper bound": schema.label_upper,
        "Weight": schema.weight,
        "Offset": schema.offset,
        "Group": schema.group,
    }
    by_kind: dict[str, list[str]] = defaultdict(list)
    for column in schema.inputs:
        by_kind[_KINDS[column.kind]].append(_described(column))
    used = {*schema.leading, *(column.name for column in schema.inputs)}
    derived = schema.derivation.columns if schema.derivation else []
    by_kind["Derived"] = [f"{each.name} = {each.sql}" for each in derived]
    operands = {name for each in derived for name in each.reads} - used
    by_kind["Only to derive others"] = [name for name in schema.columns if name in operands]
    used |= operands
    by_kind["Left out"] = [name for name in schema.columns if name not in used]
    facts = {role: name for role, name in roles.items() if name is not None}
    return facts | {kind: some_of(names) for kind, names in by_kind.items() if names}


def some_of(names: Sequence[str], most: int = _MOST_NAMED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def _described(column: Column) -> str:
    if column.categories is not None:
        values = count(len(column.categories) - (column.rare is not None), "value")
        return f"{column.name} ({values}{'' if column.rare is None else ', and one for the rare'})"
    if column.calendar:
        return f"{column.name} (with calendar features)"
    if column.feature_count > 1:
        features = count(column.feature_count, "sparse feature" if column.sparse else "feature")
        return f"{column.name} ({features})"
    return column.name
