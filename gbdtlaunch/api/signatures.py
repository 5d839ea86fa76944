"""A decorator that spells out a verb's `**options` for `help()` and for notebooks."""

import functools
import inspect
import textwrap
from collections.abc import Callable
from itertools import groupby
from typing import ParamSpec, TypeVar, get_args

from ..config.catalog import OPTIONS, Entry
from ..config.options import check_names

P = ParamSpec("P")
R = TypeVar("R")


def with_options(verb: Callable[P, R]) -> Callable[P, R]:
    """Put each key of `**options: Unpack[...]` in the signature and the docstring.

    Any other keyword is refused, with the nearest one that exists.
    """
    signature = inspect.signature(verb)
    *own, rest = signature.parameters.values()
    types = get_args(rest.annotation)[0].__annotations__
    entries = [entry for entry in OPTIONS.values() if entry.name in types]
    reserved = [entry for entry in entries if entry.key != entry.name]  # as in **{"from": ...}
    keywords = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=types[name]
        )
        for name in (entry.name for entry in entries)
    ]
    signature = signature.replace(parameters=[*own, *keywords])

    @functools.wraps(verb)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for entry in reserved:
            if entry.key in kwargs and entry.name not in kwargs:
                kwargs[entry.name] = kwargs.pop(entry.key)
        check_names(kwargs, list(signature.parameters))
        return verb(*args, **kwargs)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    head, returns, tail = (inspect.getdoc(verb) or "").partition("Returns:")
    checked.__doc__ = head + _describe(entries) + returns + tail
    return checked


def _describe(entries: list[Entry]) -> str:
    lines = []
    for group, members in groupby(entries, lambda entry: entry.option.group):
        lines += [f"{group.title}:", *(_help_of(entry.name) for entry in members), ""]
    return "\n".join(lines) + "\n"


@functools.cache  # the verbs share most options, and every import of them pays for this
def _help_of(name: str) -> str:
    return textwrap.fill(f"    {name}: {OPTIONS[name].sdk_help}", 92, subsequent_indent=" " * 8)
