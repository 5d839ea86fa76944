"""Which columns are the label, the weight, the group and the features, and which are left out."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..config.spec import DataSpec, Kind
from ..errors import Refused
from .encoding import Encoding, Input
from .names import find_column, find_label
from .profile import MAX_CATEGORIES, Profile
from .reading import Reading, categories_of, guess_kind
from .spellings import reads_like_an_id
from .table import Table

MAX_GROUPS = 2**24  # a worker holds group numbers as float32
_MAX_GUESSED_CATEGORIES = 10_000
_FEW = 20


@dataclass(frozen=True)
class Roles:
    """What the options say, by column name."""

    label: str
    label_guessed: bool
    weight: str | None
    group: str | None
    drop: set[str]
    keep: set[str]
    kinds: dict[str, Kind]
    row_numbers: set[str] = field(default_factory=set)  # as they were before the steps

    @property
    def special(self) -> list[str]:
        """In shard order."""
        return [name for name in (self.label, self.weight, self.group) if name is not None]

    def limits(self, names: Sequence[str]) -> dict[int, int]:
        most = dict.fromkeys({self.label, *self.keep}, MAX_CATEGORIES) | {self.group: MAX_GROUPS}
        return {position: most[name] for position, name in enumerate(names) if name in most}

    def kind(self, name: str, profile: Profile) -> Kind:
        if name == self.group:
            return "text"
        kind = self.kinds.get(name) or ("number" if name == self.weight else guess_kind(profile))
        return "text" if name == self.label and kind == "boolean" else kind


def read_roles(spec: DataSpec, names: list[str], has_header: bool) -> Roles:
    def named(flag: str, columns: Sequence[str | int | None] | None) -> list[str]:
        given = (column for column in columns or [] if column is not None)
        return [names[find_column(column, names, len(names), flag)] for column in given]

    [weight], [group] = (
        named(f, [c]) or [None] for f, c in (("--weight", spec.weight), ("--group", spec.group))
    )
    kinds = dict(
        zip(named("--type", list(spec.types or {})), (spec.types or {}).values(), strict=True)
    )
    kinds |= dict.fromkeys(named("--categorical", spec.categorical), "text")
    drop, keep = set(named("--drop", spec.drop)), {*named("--keep", spec.keep), *kinds}
    label, guessed = find_label(spec.label, names, len(names))
    guessed |= spec.label is None and not has_header
    if guessed and has_header:
        label = next((p for p, name in enumerate(names) if name not in {*drop, weight, group}), 0)
    roles = Roles(names[label], guessed, weight, group, drop, keep, kinds)
    claims = [*roles.special, *drop, *(keep & drop)]
    if twice := next((name for name in claims if claims.count(name) > 1), None):
        cause = f"column {twice!r} is given two parts to play"
        raise Refused(cause, "the data options", "Name it in only one of them.")
    return roles


def is_row_number(name: str, profile: Profile, has_header: bool) -> bool:
    return (
        has_header and bool(profile.run) and profile.counts["rows"] > 1 and reads_like_an_id(name)
    )


def why_left_out(name: str, kind: Kind, profile: Profile, has_header: bool) -> str | None:
    if kind == "number":
        if name[:8] in ("", "Unnamed:") and profile.counts["missing"] == profile.counts["rows"]:
            return "has no name and no values"
        return "is a row number" if is_row_number(name, profile, has_header) else None
    if kind != "text":
        return None
    distinct = len(profile.distinct) if profile.distinct is not None else None
    if distinct is None or distinct > _MAX_GUESSED_CATEGORIES:
        return "has too many distinct values to be categories"
    share = distinct / max(1, profile.counts["rows"] - profile.counts["missing"])
    if (distinct > _FEW and share > 0.5) or (share == 1 and has_header and reads_like_an_id(name)):
        return "looks like an id or free text"
    return None


def choose_inputs(
    names: list[str],
    kinds: dict[int, Kind],
    profiles: Sequence[Profile],
    roles: Roles,
    has_header: bool,
) -> tuple[list[int], list[str]]:
    """The positions of the columns that become features, and a notice for each that does not."""
    chosen, notices = [], []
    for position, kind in kinds.items():
        name, profile = names[position], profiles[position]
        why = None if name in roles.keep else why_left_out(name, kind, profile, has_header)
        why = "is a row number" if name in roles.row_numbers else why
        if name in roles.special:
            if name == roles.label and roles.label_guessed and why:
                cause = f"the first column would be the label, but it {why}"
                raise Refused(
                    cause, repr(name), f"Name the label with --label ({position} for this)."
                )
        elif why:
            notices.append(f"Column {name or position!r} {why}, and is left out; --keep keeps it.")
            continue
        else:
            chosen.append(position)
            if profile.run and profile.counts["rows"] > _FEW and not reads_like_an_id(name):
                notices.append(f"Column {name!r} counts up by one, like a row number; see --drop.")
        if kind == "text" and profile.distinct is None:
            most = MAX_GROUPS if name == roles.group else MAX_CATEGORIES
            cause = f"it has more than the limit of {most:,} distinct values, or they are too long"
            raise Refused(cause, f"column {name!r}", "Use another column, or merge its values.")
    if not chosen:
        remedy = "Check --delimiter, --drop and --keep."
        raise Refused("no column is left to be a feature", ", ".join(names[:5]), remedy)
    return chosen, notices


def encoding_of(
    table: Table,
    chosen: Sequence[Reading],
    profiles: Sequence[Profile],
    roles: Roles,
    has_header: bool,
) -> Encoding:
    names, is_typed = table.names, table.parts[0].delimiter is None

    def encoded(reading: Reading) -> Input:
        profile = profiles[reading.position]

        def shown(*kinds: str) -> bool:
            return not is_typed and any(map(profile.example, kinds))

        return Input(
            name=names[reading.position],
            kind=reading.kind,
            categories=categories_of(profile) if reading.kind == "text" else None,
            has_time=reading.kind == "date" and profile.counts["times"] > 0,
            decimal=reading.marks.get(0) if shown(".", ",", "mark?") else None,
            date_order=reading.orders.get(0) if shown("dmy", "mdy", "order?") else None,
        )

    return Encoding(
        header=has_header,
        columns=names,
        label=roles.label,
        weight=roles.weight,
        group=roles.group,
        inputs=[encoded(reading) for reading in chosen],
    )
