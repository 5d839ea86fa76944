"""The spec's options as Typer's parameters, and their text as the SDK's values."""

import inspect
from typing import Annotated, Any, get_origin

import typer

from ..common.errors import Refused
from ..config.catalog import OPTIONS, Entry, options_of


def parameters_of(command: str) -> list[inspect.Parameter]:
    return [_parameter(entry) for entry in options_of(command) if not entry.option.sdk_only]


def _parameter(entry: Entry) -> inspect.Parameter:
    """Typer parses only switches and numbers. The spec checks the rest, with better errors."""
    kind: Any = entry.types[0] if entry.types in ([bool], [int], [float]) else str
    help_text = entry.help
    if get_origin(entry.types[0]) in (tuple, list, dict) and entry.option.adds_up:
        kind, help_text = list[str], f"{help_text} Repeatable."
    option = typer.Option(
        entry.flag,
        metavar=entry.metavar,
        help=help_text,
        rich_help_panel=None if entry.option.common else entry.option.group.title,
    )
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        entry.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def sdk_value(name: str, given: Any) -> Any:
    """Join the repeats of a flag into the one value that the SDK takes."""
    if not isinstance(given, list):
        return given
    container = get_origin(OPTIONS[name].types[0])
    if container is tuple:
        return ",".join(given) or None
    if container is list:
        return given
    from ..config.file import parse_value  # loads YAML

    mapping = _pairs(given, OPTIONS[name].flag)
    if name == "set":
        return {key: parse_value(text) for key, text in mapping.items()}
    if name == "vary":
        return {key: parse_value(f"[{text}]") for key, text in mapping.items()}
    return mapping or None


def _pairs(settings: list[str], flag: str) -> dict[str, str]:
    """A repeated eval_metric adds a metric, as in XGBoost. Any other repeat is a mistake."""
    params: dict[str, str] = {}
    for setting in settings:
        key, equals, value = (part.strip() for part in setting.partition("="))
        if not equals:
            raise Refused(
                f"{flag} requires KEY=VALUE", f"{flag} {setting}", f"Write it as in {flag} a=b."
            )
        if key == "eval_metric" and key in params:
            value = f"{params[key]},{value}"
        elif params.get(key, value) != value:
            raise Refused(f"{key} is given twice", f"{flag} {setting}", "Give it once.")
        params[key] = value
    return params
