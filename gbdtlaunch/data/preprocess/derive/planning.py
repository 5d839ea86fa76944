"""Check the expressions of `--derive` against a table, and give the table their columns."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import quote

import numpy as np

from ....common.errors import Refused, did_you_mean
from ....common.executor import Executor
from ....common.text import listed
from ....config.spec import DataSpec
from ...readers.spellings import Markers
from ...readers.table import Table
from ..fitting.columns import read_columns
from ..fitting.profile import Profile
from ..fitting.roles import Roles, read_roles
from ..rejects import Rejects
from ..schema import Column, Derivation, Derived, Format, Source, SourceType
from ..template import Template
from .deriver import Deriver
from .evaluator import evaluate
from .values import Type, Unsupported, Value, dtype_of


def derive_columns(table: Table, spec: DataSpec, executor: Executor, rejects: Rejects) -> Deriver:
    """Add the derived columns to `table`. This scans the columns that they read, and no others."""
    template: Template | None = spec.template
    if spec.steps or (template and template.schema.steps):
        cause = "--derive cannot be combined with Python steps"
        raise Refused(cause, "--derive", "Compute the column in a step.")
    derivation = Derivation(_expressions(table, spec), {})
    markers = Markers.of(spec.missing, spec.not_missing)

    # Options may name derived columns, so roles are read from a table that has their names.
    named = copy.copy(table)
    named.source = named
    named.add_computed(
        Deriver(derivation, dict.fromkeys(range(len(table.parts)), Format()), markers)
    )
    roles = read_roles(spec, named)
    _check_label(derivation, roles)
    if not template:  # whose features are settled
        _check_upper(derivation, roles)

    names = derivation.stored_columns(derivation.names)
    earlier = template.schema.derivation.sources if template and template.schema.derivation else {}
    known = {n: each.column.with_later_timezone(spec.timezone) for n, each in earlier.items()}
    roles_of_sources = _before_replacing(roles, derivation.names)
    columns, profiles, formats = read_columns(
        table, names, known, roles_of_sources, spec, executor, rejects
    )
    sources = {
        name: replace(earlier[name], column=columns[name])
        if name in earlier
        else Source(columns[name], _type(columns[name], profiles[name]), not profiles[name].types)
        for name in names
    }
    derivation = replace(derivation, sources=sources)
    _check_types(derivation, roles)
    deriver = Deriver(derivation, dict(enumerate(formats)), markers)
    table.add_computed(deriver)
    return deriver


def _before_replacing(roles: Roles, derived: Sequence[str]) -> Roles:
    """An option that names a replaced column is about the result, not about the stored column."""
    return replace(
        roles,
        kinds={name: kind for name, kind in roles.kinds.items() if name not in derived},
        ids={name: kind for name, kind in roles.ids.items() if name not in derived},
        group=None if roles.group in derived else roles.group,
    )


def _place(name: str) -> str:
    return f"--derive {name}"


def _expressions(table: Table, spec: DataSpec) -> list[Derived]:
    """Those of --like, as they were stored, and then the new ones."""
    template: Template | None = spec.template
    found = _inherited(template, table) if template else []
    earlier = {each.name: each.sql for each in found}
    for name, sql in (spec.derive or {}).items():
        if earlier.get(name) == sql:
            continue
        if template and name in (*earlier, *template.schema.columns):
            raise template.conflict(f"it has a column {name!r} already", "derive")
        from .parsing import parse  # loads sqlglot

        names = list(dict.fromkeys([*table.names, *(each.name for each in found)]))
        _check_name(name, names)
        program = [
            (kind, _column(argument, names, name) if kind == "column" else argument)
            for kind, argument in parse(sql, _place(name))
        ]
        found.append(Derived(name, sql, program))
    return found


def _inherited(template: Template, table: Table) -> list[Derived]:
    """The template's expressions, but for the unused ones that this table lacks columns for."""
    if not (derivation := template.schema.derivation):
        return []
    needed = derivation.stored_columns([*template.schema.leading, *template.inputs])
    if absent := [
        name for name in needed if name in derivation.sources and name not in table.names
    ]:
        remedy = f"Add the columns that {template.place} derives others from."
        raise Refused(f"it has no column {listed(absent)}", table.parts[0].file.name, remedy)
    return derivation.needed_for(derivation.available(table.names))


def _check_name(name: str, names: Sequence[str]) -> None:
    if not name.strip():
        raise Refused("the column has no name", "--derive", "Write it as in --derive 'a=b / c'.")
    if name not in names and (alike := [n for n in names if n.casefold() == name.casefold()]):
        cause = f"it differs only in case from the column {alike[0]!r}"
        raise Refused(
            cause, _place(name), "Spell it alike to replace that, or choose another name."
        )


def _column(written: str, names: Sequence[str], derived: str) -> str:
    alike = [name for name in names if name.casefold() == written.casefold()]
    if written in names or len(alike) == 1:
        return written if written in names else alike[0]
    remedy = "Name a column of the table or of an earlier --derive, and put text in 'quotes'."
    raise Refused(
        f"there is no column {written!r}", _place(derived), did_you_mean(written, names, remedy)
    )


def _check_label(derivation: Derivation, roles: Roles) -> None:
    guess = " Or name another label with --label." if roles.label_guessed else ""
    for derived in derivation.columns:
        if derived.name in roles.labels:
            cause = "the label cannot be derived, since its inputs would be features"
            raise Refused(cause, _place(derived.name), f"Compute it in the table first.{guess}")
        if derived.name == roles.label_upper:
            continue
        if used := [name for name in (*roles.labels, roles.label_upper) if name in derived.reads]:
            cause = f"it uses the label, {used[0]!r}, which a row to predict does not have"
            raise Refused(cause, _place(derived.name), f"Use the other columns.{guess}")


def _check_upper(derivation: Derivation, roles: Roles) -> None:
    """Refuse to make a feature of a column such as `event`, which tells how a row ended."""
    if (upper := roles.label_upper) not in derivation.names or upper is None:
        return
    operands = {name for each in derivation.needed_for([upper]) for name in each.reads}
    if leaks := sorted(operands - {*roles.special, *roles.drop, *roles.keep}):
        cause = f"{leaks[0]!r} decides the label's upper bound, so as a feature it would leak it"
        remedy = f"Add --drop {quote(leaks[0])}, or --keep it if it is known beforehand."
        raise Refused(cause, _place(upper), remedy)


def _type(column: Column, profile: Profile) -> SourceType:
    """The type that --where gives the column. true is a boolean, but 'yes' stays text."""
    place = f"--derive, column {column.name!r}"
    if column.kind == "vector":
        raise Refused("expressions cannot read vectors", place, "Use another column.")
    if column.kind == "date":
        return "timestamp" if column.has_time else "date"
    if column.kind != "number":
        return "boolean" if column.kind == "boolean" and profile.counts["true or false"] else "text"
    if profile.whole and profile.wide:
        remedy = "Read it as text with --type."
        raise Refused("its integers do not fit 64 bits with a sign", place, remedy)
    return "integer" if profile.whole else "real" if profile.types == {"float"} else "double"


def _check_types(derivation: Derivation, roles: Roles) -> None:
    """Evaluate every expression on no rows, which finds the operands of the wrong type."""

    def empty(type: Type, scale: int = 0) -> Value:
        return Value(type, np.empty(0, dtype_of(type)), np.empty(0, bool), scale=scale)

    columns = {name: empty(source.type) for name, source in derivation.sources.items()}
    for derived in derivation.columns:
        place = _place(derived.name)
        try:
            value = evaluate(derived.program, columns)
        except Unsupported as error:
            raise Refused(str(error), place, _types_of(derived, columns)) from None
        if value.type in ("null", "months"):
            raise Refused("it has no value that a column can hold", place, "Give it a number.")
        if value.type == "text" and derived.name in roles.parsed:
            cause = "it is text, and another option needs a number, a boolean or a date"
            raise Refused(cause, place, "Convert it with CAST.")
        columns[derived.name] = empty(value.type, value.scale)


def _types_of(derived: Derived, columns: Mapping[str, Value]) -> str:
    types = ", ".join(f"{name!r} is {columns[name].type}" for name in derived.reads)
    return f"Here {types}; CAST or --type changes a type." if types else "Correct the expression."
