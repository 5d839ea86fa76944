"""Which columns are the label, the weight, the offset, the group and the features."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from ....common.errors import Problem, Refused, refuse
from ....config.options import flag
from ....config.spec import DataSpec
from ...readers.arrow_types import MAX_SPARSE_SIZE
from ...readers.base import MAX_COLUMNS
from ...readers.names import find_column, find_labels, is_unnamed_index
from ...readers.spellings import reads_like_an_id
from ...readers.table import Table
from ..schema import ID_KINDS, Kind
from .inference import guess_kind
from .profile import MAX_CATEGORIES, Profile
from .scan import MAX_GUESSED_CATEGORIES

MAX_GROUPS = 2**24  # a worker holds group numbers as float32
_FEW_CATEGORIES = 20
_NUMBER_TYPES = ("int", "uint", "float", "double", "decimal")  # how Arrow's names start
_OF_ONE_LABEL = {
    "group": "a query's rows have one order",
    "label_upper": "it is that label's upper bound",
    "offset": "each target has a margin of its own",
    "sample_negatives": "a row may be common in one label and rare in another",
}


@dataclass(frozen=True)
class Roles:
    """Each column's role, as the options and the sources' own types give it."""

    label: str
    label_guessed: bool
    weight: str | None
    group: str | None
    drop: set[str]
    keep: set[str]
    kinds: Mapping[str, Kind]
    declared: set[str]  # the columns that a typed source declares as categories
    unreadable: Mapping[str, str]  # columns of unsupported types, with the type's name
    split: Sequence[str] = ()  # the columns that choose the validation rows, even if dropped
    split_by: str | None = None
    offset: str | None = None
    ids: Mapping[str, Kind] = field(default_factory=dict)  # the columns encoded by count or target
    calendars: Mapping[str, bool] = field(default_factory=dict)  # where --type says yes or no
    more_labels: Sequence[str] = ()  # those after `label`, if there are several targets
    label_upper: str | None = None

    @property
    def labels(self) -> list[str]:
        return [self.label, *self.more_labels]

    @property
    def special(self) -> list[str]:
        """The labels, upper bound, weight, offset and group, in a shard's order."""
        roles = *self.labels, self.label_upper, self.weight, self.offset, self.group
        return [name for name in roles if name is not None]

    @property
    def most_words(self) -> dict[str, int]:
        most = dict.fromkeys({*self.labels, *self.keep, *self.declared}, MAX_CATEGORIES)
        return most if self.group is None else most | {self.group: MAX_GROUPS}

    @property
    def parsed(self) -> set[str]:
        """The columns to parse as numbers, dates or booleans, even if stored as strings."""
        asked = {name for name, kind in self.kinds.items() if kind != "text"}
        return asked | {
            name
            for name in (self.label_upper, self.weight, self.offset, self.split_by)
            if name is not None
        }

    @property
    def dates(self) -> set[str]:
        return {name for name, kind in self.kinds.items() if kind == "date"}

    def kind(self, name: str, profile: Profile) -> Kind:
        if name == self.group:
            return "text"
        if name in (self.label_upper, self.weight, self.offset):
            return "number"
        if name in self.ids:  # the type that steps get; in a text file, 007 must differ from 7
            are_numbers = {each.startswith(_NUMBER_TYPES) for each in profile.types} == {True}
            return "number" if are_numbers else "text"
        kind = self.kinds.get(name) or guess_kind(profile)
        if name in self.labels:
            are_months = kind == "date" and profile.counts["months"] == profile.counts["dates"] > 0
            return "text" if kind == "boolean" or are_months else kind
        return "text" if name in self.declared and name not in self.kinds else kind


def read_roles(spec: DataSpec, table: Table) -> Roles:
    names, template = table.names, spec.template
    if template:
        template.check_columns(spec, table)

    def named(flag: str, columns: Sequence[str | int | None] | None) -> list[str]:
        """Resolve the columns that an option names. A struct's name means all its fields."""
        found = []
        for column in (column for column in columns or [] if column is not None):
            fields = [] if column in names else [n for n in names if n.startswith(f"{column}.")]
            found += fields or [names[find_column(column, names, len(names), flag)]]
        return found

    def one(flag: str, column: str | int | None) -> str | None:
        return None if column is None else names[find_column(column, names, len(names), flag)]

    weight, group = one("--weight", spec.weight), one("--group", spec.group)
    offset, upper = one("--offset", spec.offset), one("--label-upper", spec.label_upper)
    typed = {
        name: kind
        for column, kind in (spec.types or {}).items()
        for name in named("--type", [column])
    }
    calendars = {n: kind == "calendar" for n, kind in typed.items() if kind in ("date", "calendar")}
    kinds: dict[str, Kind] = {n: "date" if k == "calendar" else k for n, k in typed.items()}
    if template:
        template.check_calendars(calendars)
        kinds = template.kinds(kinds, named("--categorical", spec.categorical))
    ids = {name: kinds.pop(name) for name in list(kinds) if kinds[name] in ID_KINDS}
    kinds |= dict.fromkeys(named("--categorical", spec.categorical), "text")
    drop, keep = set(named("--drop", spec.drop)), {*named("--keep", spec.keep), *kinds, *ids}
    split_by, entity = one("--split-by", spec.split_by), one("--split-group", spec.split_group)
    split = [name for name in (split_by, entity) if name is not None]
    places, guessed = find_labels(spec.label, names, len(names))
    guessed |= spec.label is None and not table.has_header
    if guessed and table.has_header:
        taken = {*drop, *ids, *split, upper, weight, offset, group}
        places = [next((p for p, name in enumerate(names) if name not in taken), 0)]
    labels = [names[place] for place in places]
    if len(labels) > 1:
        refuse(list(_several_target_problems(spec)))
    if spec.validation_where:
        from ..steps.stages import columns_in  # loads polars

        split = named("--validation-where", columns_in(spec.validation_where, "--validation-where"))
    # A dropped column may be given a --type if it chooses the validation rows or feeds --derive.
    operands = table.source.computed.operands if table.source.computed else ()
    keep -= (drop & {*split, *operands} & kinds.keys()) - {*named("--keep", spec.keep)}
    special = [name for name in (*labels, upper, weight, offset, group) if name is not None]
    twice = [name for name in special if special.count(name) > 1 or name in drop]
    if twice := twice + sorted(keep & drop | ids.keys() & {*special, *kinds}):
        cause = f"column {twice[0]!r} is given two roles"
        raise Refused(cause, "the data options", "Name it in only one of them.")
    if upper is not None and spec.task not in (None, "regression"):
        cause = f"bounds are those of a time, and the task is {spec.task}"
        raise Refused(cause, "--label-upper", "Leave out --task, or this.")
    if spec.task in ("regression", "ranking") or upper is not None:
        kinds |= {
            name: "number" for name in labels if name not in kinds and _is_strings(table, name)
        }

    leaves = table.leaves
    declared = {name for name, leaf in leaves if leaf.categorical}
    unreadable = {name: leaf.type_name for name, leaf in leaves if leaf.stored is None}
    return Roles(
        labels[0],
        guessed,
        weight,
        group,
        drop,
        keep,
        kinds,
        declared,
        unreadable,
        split=split,
        split_by=split_by,
        offset=offset,
        ids=ids,
        calendars=calendars,
        more_labels=labels[1:],
        label_upper=upper,
    )


def _several_target_problems(spec: DataSpec) -> Iterator[Problem]:
    apart = "Leave it out, or train a model for each label."
    for option, cause in _OF_ONE_LABEL.items():
        if getattr(spec, option) is not None:
            yield Problem(f"this requires one label, as {cause}", flag(option), apart)
    if spec.task in ("multiclass", "ranking"):
        cause = f"several labels are for regression or for two classes each, not {spec.task}"
        yield Problem(cause, "--label", "Train a model for each label.")
    for column in (name for name, kind in (spec.types or {}).items() if kind == "target"):
        remedy = "Encode it by count, or keep its frequent values with --min-count."
        yield Problem("a target encoding requires one label", f"--type {column}=target", remedy)


def _is_strings(table: Table, column: str) -> bool:
    return any(name == column and leaf.stored == "text" for name, leaf in table.leaves)


def row_numbers(table: Table, profiles: Mapping[str, Profile]) -> set[str]:
    """Find pandas indexes, and columns that count up by one and are unnamed or named like ids."""

    def is_row_number(name: str, profile: Profile) -> bool:
        if not (profile.counting and reads_like_an_id(name)):
            return False
        restarts = profile.counting.restarts
        # A visit_number that starts anew for each customer is a feature.
        is_one_count = restarts < len(table.parts) or _is_unnamed(name)
        return is_one_count and profile.counts["rows"] > 2 * restarts + 1

    if not table.has_header:
        return set()
    # An index is known by name and place, as it no longer counts up once it is filtered.
    return {
        *(name for name, profile in profiles.items() if is_row_number(name, profile)),
        *takewhile(_is_unnamed, table.names),  # as `to_csv` writes it
        *filter(is_unnamed_index, table.names),
        *(name for part in table.parts for name in part.reader.index if reads_like_an_id(name)),
    }


def _is_unnamed(name: str) -> bool:
    return not name or name.startswith("Unnamed:")


def why_unusable(name: str, kind: Kind, profile: Profile, roles: Roles) -> str | None:
    """Why the column can never be a feature, or None if it can."""
    if name in roles.unreadable:
        return f"is of type {roles.unreadable[name]}"
    is_opaque = name in roles.ids or name in roles.drop  # never spelled, so any bytes will do
    if profile.counts["unreadable"] and not (is_opaque and profile.types == {"binary"}):
        return "holds bytes that are not UTF-8 text, or values of a type that is no feature's"
    if kind == "vector" and (len(profile.sizes) > 1 or not profile.size):
        return "holds lists of different lengths, or empty ones"
    most = MAX_SPARSE_SIZE if profile.counts["sparse"] else MAX_COLUMNS
    if kind == "vector" and profile.size > most:
        return f"holds vectors of more than the limit of {most:,} elements"
    if kind != "vector" and profile.counts["vectors"]:
        return "holds lists"
    return None


def why_left_out(name: str, kind: Kind, profile: Profile, has_header: bool) -> str | None:
    """Why the column is left out unless --keep names it, or None if it is kept."""
    if _is_unnamed(name) and not profile.present:
        return "has no name and no values"
    if kind != "text":
        return None
    if profile.distinct is None or len(profile.distinct) > MAX_GUESSED_CATEGORIES:
        return "has too many distinct values to be categories"
    share = len(profile.distinct) / max(1, profile.present)
    is_named_id = has_header and reads_like_an_id(name)
    if (len(profile.distinct) > _FEW_CATEGORIES and share > 0.5) or (share == 1 and is_named_id):
        return "looks like an id or free text"
    return None
