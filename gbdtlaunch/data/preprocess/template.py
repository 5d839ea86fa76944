"""The roles and encodings of an earlier table, which `--like` gives to a new one."""

import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from ...common.errors import Refused, did_you_mean
from ...common.text import listed
from ...config.options import flag
from ...config.spec import DataSpec, Task
from ..readers.names import label_columns
from ..readers.table import Table
from . import ids
from .cells import words
from .fitting.profile import MAX_CATEGORIES, Profile
from .schema import Column, Kind, Schema

if TYPE_CHECKING:
    from .fitting.roles import Roles

_ROLES = ("label", "label_upper", "weight", "offset", "group")


@dataclass(frozen=True)
class Template:
    schema: Schema
    task: Task
    classes: list[int | float | str] | None
    id_tables: str | None  # as `ids.pack` gives them
    place: str  # the option that names the template, for error messages
    datasets: Sequence[str] = ()  # the possible locations of its Dataset

    @cached_property
    def inputs(self) -> dict[str, Column]:
        return {column.name: column for column in self.schema.inputs}

    @cached_property
    def _source_columns(self) -> dict[str, Column]:
        """The inputs, and the columns that Python steps read, which they may have dropped."""
        steps = self.schema.steps
        return self.inputs | {column.name: column for column in (steps.inputs if steps else [])}

    @property
    def id_tables_crc32(self) -> int | None:
        return zlib.crc32(self.id_tables.encode()) if self.id_tables else None

    @property
    def facts(self) -> list[object]:
        """The template's part of a cache key. A path would not do: files get replaced."""
        return [repr(self.schema), self.task, self.classes, self.id_tables_crc32]

    def applied_to(self, spec: DataSpec) -> DataSpec:
        """The options, with the template's missing-value markers, and its roles as defaults."""
        if (steps := self.schema.steps) and steps.rewritten and not (spec.steps or spec.prepared):
            cause = (
                f"its Python steps ({listed(steps.names)}) changed {listed(steps.rewritten)}, so "
                "the raw table would be misread"
            )
            remedy = "Pass the same steps=, or --prepared if the rows have been through them."
            raise Refused(cause, self.place, remedy)
        if spec.task not in (None, self.task):
            raise self.conflict(f"its task is {self.task}", "task")
        ours = {role: getattr(self.schema, role) for role in _ROLES if getattr(spec, role) is None}
        changes = {role: name for role, name in ours.items() if name is not None}
        if self.schema.more_labels and spec.label is None:
            changes["label"] = tuple(self.schema.labels)
        read = {each.name: each for each in self.schema.required} | self._source_columns
        zones = (each.source_timezone or each.timezone for each in read.values())
        if spec.timezone is None and (zone := next(filter(None, zones), None)):
            changes["timezone"] = zone
        for option in ("missing", "not_missing"):
            if markers := getattr(self.schema, option):
                changes[option] = tuple(dict.fromkeys([*markers, *(getattr(spec, option) or ())]))
        return spec.model_copy(update=changes | {"task": self.task, "template": self})

    def conflict(self, cause: str, option: str) -> Refused:
        return Refused(f"{cause}, which {flag(option)} would change", self.place, "Leave that out.")

    def check_columns(self, spec: DataSpec, table: Table) -> None:
        named = [getattr(spec, role) for role in _ROLES] + label_columns(spec.label, table.names)
        roles = [name for name in dict.fromkeys(named) if name in self.schema.leading]
        present, place = set(table.names), table.parts[0].file.name
        if self.schema.rules == 1:  # a whole struct was a column
            present.update(table.parts[0].positions)
        if absent := [name for name in (*roles, *self.inputs) if name not in present]:
            hint = did_you_mean(absent[0], present - {*self.schema.columns}, "")
            remedy = f"Add the columns that {self.place} has, under the same names. {hint}"
            raise Refused(f"it has no column {listed(absent)}", place, remedy.strip())

    def kinds(self, given: Mapping[str, Kind], categorical: Sequence[str]) -> dict[str, Kind]:
        """The kinds of the label and the inputs. Vectors are left out, as their type shows them."""
        has_text_classes = any(isinstance(each, str) for each in self.classes or [])
        texts = [self.schema.label] if has_text_classes else self.schema.text_targets
        kinds: dict[str, Kind] = {n: "text" if n in texts else "number" for n in self.schema.labels}
        kinds |= {name: each.kind for name, each in self.inputs.items()}
        for name, kind in {**given, **dict.fromkeys(categorical, "text")}.items():
            if name in self.inputs and kind != kinds[name]:
                option = "categorical" if name in categorical else "types"
                raise self.conflict(f"it reads {name!r} as {kinds[name]}", option)
        return {**given, **{name: kind for name, kind in kinds.items() if kind != "vector"}}

    def check_calendars(self, asked: Mapping[str, bool]) -> None:
        for name, column in self.inputs.items():
            if column.kind == "date" and asked.get(name, column.calendar) != column.calendar:
                kind = "calendar" if column.calendar else "date"
                raise self.conflict(f"it reads {name!r} as {kind}", "types")

    def narrowed(self, roles: "Roles", names: Sequence[str]) -> tuple["Roles", list[str]]:
        """The roles, with columns outside the template dropped, and a notice of new ones."""
        if roles.labels != self.schema.labels:
            raise self.conflict(f"its label is {','.join(self.schema.labels)!r}", "label")
        inputs = self.inputs
        if reassigned := sorted(inputs.keys() & {*roles.drop, *roles.special}):
            cause = f"{reassigned[0]!r} is one of its features, so it cannot take another role"
            raise Refused(cause, self.place, "Leave the column as it was.")
        others = [name for name in names if name not in inputs and name not in roles.special]
        if added := sorted(roles.keep.intersection(others).difference(roles.split)):
            cause = f"{added[0]!r} is not one of its features, and no feature can be added"
            raise Refused(cause, self.place, "Do not name it in --keep, --type or --categorical.")
        known = {*self.schema.columns, *roles.drop, *roles.split}
        known.update(self.schema.derivation.names if self.schema.derivation else ())
        new = [name for name in others if known.isdisjoint((name, name.partition(".")[0]))]
        notices = [f"New columns are left out: {listed(new)}."] if new else []
        return replace(roles, drop=set(others), keep={*roles.keep, *inputs}), notices

    def unpacked_id_tables(self) -> ids.IdTables:
        return self._id_tables

    @cached_property
    def _id_tables(self) -> ids.IdTables:
        if not any(column.is_id for column in self.schema.inputs):
            return {}
        try:
            return ids.unpack(self.id_tables or "")
        except ValueError:
            cause = "it lacks the tables that encode its ids, or they are damaged"
            remedy = "Name the model.ubj of the run's own folder."
            raise Refused(cause, self.place, remedy) from None

    def with_formats(self, column: Column) -> Column:
        """The column with the earlier table's decimal mark, date order, zone and stored zeros."""
        return _with_formats_of(self.inputs.get(column.name, column), column)

    def before_steps(self, column: Column, timezone: str | None) -> Column:
        """Like `with_formats`, for a column of the source that is about to go through the steps."""
        earlier = self._source_columns.get(column.name, column)
        return _with_formats_of(earlier.with_later_timezone(timezone), column)

    def extended(self, profiles: Mapping[str, Profile]) -> dict[str, Column]:
        """The template's inputs, with the table's new categories after the old ones."""
        columns = dict(self.inputs)
        for name, column in columns.items():
            if column.categories is None or self._is_printed(profiles[name]):
                continue
            if profiles[name].counts["vectors"] or profiles[name].counts["unreadable"]:
                cause = "it held categories before, and now holds lists or bytes"
                raise Refused(cause, f"column {name!r}", "Store it as text.")
            if column.rare is not None:
                continue
            old = words.Dictionary(column.categories, self.schema.rules)
            found = profiles[name].distinct
            new = [w for w in found or () if old.code(w) is None and old.loose_code(w) is None]
            if found is None or len(column.categories) + len(new) > MAX_CATEGORIES:
                cause = f"with the earlier ones, it has more than {MAX_CATEGORIES:,} categories"
                raise Refused(cause, f"column {name!r}", "Train anew, or merge its values.")
            columns[name] = replace(column, categories=column.categories + words.in_order(new))
        return columns

    def _is_printed(self, profile: Profile) -> bool:
        """Whether the categories are lists, structs or bytes, which rules 1 turned into text."""
        is_nested = profile.counts["vectors"] or not profile.counts["rows"]
        return self.schema.rules == 1 and bool(is_nested or "binary" in profile.types)

    def notices(self, inputs: Collection[Column], profiles: Mapping[str, Profile]) -> Iterator[str]:
        for new in inputs:
            if new.categories and self._is_printed(profiles[new.name]):
                yield f"Column {new.name!r} keeps its categories, and any new value is missing."
            if new.sparse and profiles[new.name].least_size > (new.size or 0):
                yield f"Column {new.name!r} had {new.size:,} elements; later ones are left out."
            if new.kind == "date" and not new.has_time and profiles[new.name].counts["times"]:
                yield f"Column {new.name!r} had no times of day before, so they are left out."

    def difference(self, later: Schema) -> str | None:
        """Why the features would mean something else under a later schema, if they would."""
        if [*self.inputs] != [column.name for column in later.inputs]:
            return "its features are other columns, or in another order"
        if (self.schema.more_labels or later.more_labels) and self.schema.labels != later.labels:
            return "its labels are other columns, or in another order"
        if self.schema.target_classes != later.target_classes:
            return "its classes are other ones, or in another order"
        if (self.schema.offset is None) != (later.offset is None):
            return "only one of the two has an offset"
        if self.schema.steps and self.schema.steps.rewritten and not later.steps:
            return "it was made without the Python steps that rewrote the parent's columns"
        if _expressions(self.schema) != _expressions(later):
            return "it derives its columns in another way (see --derive)"
        for old, new in zip(self.schema.inputs, later.inputs, strict=True):
            if not old.shares_clock_with(new):
                return (
                    f"its times in {old.name!r} are in another zone, or only one of the two has a "
                    "zone (see --timezone)"
                )
            first = new.categories
            if old.categories is not None and old.rare is None:
                first = (first or [])[: len(old.categories)]
            if replace(self.with_formats(new), categories=first) != old:
                return f"it encodes {old.name!r} in another way"
        return None


def _expressions(schema: Schema) -> list[object]:
    """What decides the values of the derived inputs: the programs, and their operands' types."""
    sources = schema.derivation.sources if schema.derivation else {}
    return [
        (each.name, each.program, [sources[name].type for name in each.reads if name in sources])
        for each in schema.derived_inputs
    ]


def _with_formats_of(earlier: Column, column: Column) -> Column:
    if "" in (earlier.categories or ()) and column.categories is not None:
        # A quoted empty string must pass through the steps as the category that it was.
        column = replace(column, categories=[*dict.fromkeys([*column.categories, ""])])
    kept = "decimal", "date_order", "zoned", "timezone", "source_timezone", "stored_zeros"
    return replace(column, **{name: getattr(earlier, name) for name in kept})
