"""The options that the spec declares, as a flat list for the CLI, the SDK and the manual."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from .declaration import GROUPS, Accepts, Option
from .spec import SECTIONS, ConfigOptions, Section


@dataclass(frozen=True)
class Entry:
    name: str
    section: str | None  # None if a config cannot hold it
    field: FieldInfo
    option: Option

    @property
    def key(self) -> str:
        """The option's key in a config: its name, unless that is a Python keyword."""
        return self.field.alias or self.name

    @property
    def flag(self) -> str:
        return self.option.flag or "--" + self.key.replace("_", "-")

    @property
    def commands(self) -> tuple[str, ...]:
        return self.option.group.commands + self.option.also

    @property
    def types(self) -> list[Any]:
        return input_types(self.field.rebuild_annotation())

    @property
    def metavar(self) -> str:
        stored = self.types[0]
        choices = get_args(stored) if get_origin(stored) is Literal else ()
        return self.option.metavar or "|".join(choices)

    @property
    def help(self) -> str:
        if self.field.default in (None, {}):
            return self.option.help
        return f"{self.option.help} By default {self.field.default}."

    @property
    def sdk_help(self) -> str:
        """The help, with SDK keywords in place of flags: `max_cost` for --max-cost."""
        return re.sub(r"--([a-z-]+)", lambda flag: f"`{flag[1].replace('-', '_')}`", self.help)


def input_types(annotation: Any) -> list[Any]:
    """The types that a field takes, other than None. The type that it stores comes first."""
    parts = get_args(annotation)
    if get_origin(annotation) is Annotated:
        parts = (parts[0], *(mark.types for mark in parts[1:] if isinstance(mark, Accepts)))
    elif get_origin(annotation) not in (Union, UnionType):
        return [] if annotation is NoneType else [annotation]
    return [each for part in parts for each in input_types(part)]


def options_of(command: str) -> list[Entry]:
    """A command's options in the order of --help: the common ones, then group by group."""
    entries = [entry for entry in OPTIONS.values() if command in entry.commands]
    return sorted(entries, key=lambda entry: not entry.option.common)


def _declared() -> Iterator[Entry]:
    models: list[tuple[str | None, type[Section]]] = [*SECTIONS.items(), (None, ConfigOptions)]
    for section, model in models:
        for name, field in model.model_fields.items():
            for mark in field.metadata:
                if isinstance(mark, Option):
                    yield Entry(name, section, field, mark)


OPTIONS = {
    entry.name: entry
    for entry in sorted(_declared(), key=lambda entry: GROUPS.index(entry.option.group))
}
