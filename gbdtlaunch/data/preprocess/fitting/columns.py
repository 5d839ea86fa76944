"""Settle how to read a few columns of a table, without fitting the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....common.errors import Refused
from ....common.executor import Executor
from ....config.spec import DataSpec
from ...readers.spellings import Markers
from ...readers.table import Table
from ..rejects import Rejects
from ..schema import RULES, Column, Format
from .fit import column_of, with_empty_string, with_spelling
from .inference import settle_formats
from .profile import Profile
from .roles import Roles, why_unusable
from .scan import ScanRequest, scan_table

_AMBIGUITIES = {"mark?": (".", ","), "order?": ("dmy", "mdy")}


def read_columns(
    table: Table,
    names: Sequence[str],
    known: Mapping[str, Column],
    roles: Roles,
    spec: DataSpec,
    executor: Executor,
    rejects: Rejects,
) -> tuple[dict[str, Column], dict[str, Profile], list[Format]]:
    """The named columns, their profiles, and each file's format. `known` are those of --like."""
    markers, template = Markers.of(spec.missing, spec.not_missing), spec.template
    dates = roles.dates | {name for name, each in known.items() if each.kind == "date"}
    parsed = roles.parsed | {name for name, each in known.items() if each.kind != "text"}

    def scanned(names: Sequence[str], skim: frozenset[str]) -> dict[str, Profile]:
        request = ScanRequest(names, markers, skim, parsed, dict.fromkeys(names, 0), dates=dates)
        return scan_table(table, request, executor, rejects).profiles

    def column(name: str) -> Column:
        kind = roles.kind(name, profiles[name])
        found = column_of(name, kind, profiles[name], spec.timezone)
        found = with_empty_string(found, profiles[name], table)
        return known.get(name) or (
            template.before_steps(found, spec.timezone) if template else found
        )

    profiles = scanned([name for name in names if name not in roles.unreadable], frozenset())
    for name in names:
        profile = profiles.get(name, Profile(0))
        if why := why_unusable(
            name, roles.kind(name, profile), profile, replace(roles, drop=set())
        ):
            raise Refused(f"it {why}", f"column {name!r}", "Use another column.")
    if any(map(_is_ambiguous, profiles.values())):  # the other columns may tell what 1,500 means
        unread = {*names, *roles.drop, *roles.unreadable}
        profiles |= scanned([name for name in table.names if name not in unread], frozenset())
    columns = {name: column(name) for name in profiles}
    rules = template.schema.rules if template else RULES
    formats = settle_formats(table, profiles, [*columns.values()], spec, rules)
    spelled = {
        name: with_spelling(columns[name], profiles[name], formats[0], _has_point(profiles[name]))
        for name in names
    }
    return spelled, profiles, formats


def _is_ambiguous(profile: Profile) -> bool:
    """Whether some file has a cell that reads in two ways, and none that tells which is meant."""
    return any(
        profile.evidence.get(doubt, {}).keys()
        - {file for choice in choices for file in profile.evidence.get(choice, ())}
        for doubt, choices in _AMBIGUITIES.items()
    )


def _has_point(profile: Profile) -> bool:
    return not (profile.whole or profile.types)
