"""Turn the flat options of the SDK and the command line into a validated spec."""

import os
import reprlib
from collections.abc import Mapping, Sequence
from functools import reduce
from os import PathLike
from typing import Any

from pydantic import ValidationError

from ..common.console import log
from ..common.errors import Problem, did_you_mean, refuse
from .arrays import is_array
from .catalog import OPTIONS
from .file import LOCAL_CONFIGS, read_layers
from .hyperparameters import ALIASES, READERS
from .layers import Layer, layer_of, merged
from .source_url import without_secrets
from .spec import Spec
from .values import is_sparse

# Each command declares these itself, as their meaning differs among commands.
_ARGUMENT_SECTIONS = {"source": "data", "instances": "cluster"}


def flag(name: str) -> str:
    """The option's flag, as messages show it."""
    if name in OPTIONS:
        return OPTIONS[name].flag.partition("/")[0]
    return "DATA" if name == "source" else "--" + name.replace("_", "-")


def check_names(options: Mapping[str, object], allowed: Sequence[str]) -> None:
    listing = f"The options are: {', '.join(allowed)}."
    hints = {name: f"Give it as params={{{name!r}: ...}}." for name in (*READERS, *ALIASES)}
    is_study = "trials" in allowed or "factors" in allowed  # plan() takes the options of train
    hints["dry_run"] = "Run the command with --dry-run." if is_study else "Call plan() for that."
    refuse(
        [
            Problem(
                "there is no such option",
                name,
                hints.get(name) or did_you_mean(name, allowed, listing),
            )
            for name in options
            if name not in allowed
        ]
    )


def gather(
    options: Mapping[str, Any], sweep: Mapping[str, object] | None = None, tune: bool = False
) -> Layer:
    """Merge config files, then options, then `set`. A value of None means "not given".

    The sweep section is dropped unless `sweep` is passed, and likewise the tune section.
    """
    files = options.get("config")
    if files is None and (files := next(filter(os.path.isfile, LOCAL_CONFIGS), None)):
        log.info("Using the settings in %s", files)
    names = [files] if isinstance(files, str | PathLike) else files or []
    inherited: Layer = reduce(merged, (each for name in names for each in read_layers(name)), {})

    flags: Layer = {"sweep": {k: v for k, v in (sweep or {}).items() if v is not None}}
    for name, value in options.items():
        section = _ARGUMENT_SECTIONS.get(name) or OPTIONS[name].section
        if section and value is not None:
            flags.setdefault(section, {})[OPTIONS[name].key if name in OPTIONS else name] = value
    data = flags.get("data", {})
    is_matrix = is_sparse(data.get("source")) or is_array(data.get("source"))
    if is_matrix and not isinstance(data.get("label", 0), str | int):
        data["source"] = data["source"], data.pop("label")  # the labels themselves
    if "factor" in flags.get("cluster", {}):
        inherited.get("sweep", {}).pop("factors", None)
    if tune and "provenance" in inherited and inherited.get("cluster", {}).get("mode") == "builtin":
        del inherited["cluster"]["mode"]  # a search cannot run on the built-in algorithm
    given = merged(flags, layer_of((options.get("set") or {}).items(), "--set"))

    layer = merged(merged({"data": {}}, inherited), given)
    for name in {"source", "validation"} & layer["data"].keys():  # before an error can quote one
        layer["data"][name] = without_secrets(layer["data"][name])
    if isinstance(axes := layer["sweep"].get("vary"), Mapping):
        layer["sweep"]["vary"] = {key: without_secrets(values) for key, values in axes.items()}
    layer["data"]["inherited"] = layer["data"].keys() - given.get("data", {}).keys()
    if sweep is None:
        del layer["sweep"]
    search = layer.pop("tune", {})
    return layer | {"tune": search} if tune else layer


def spec_of(layer: Layer) -> Spec:
    sections = {
        section: {name: value for name, value in options.items() if value is not None}
        for section, options in layer.items()
    }
    if sections.get("cluster", {}).get("instances") == "auto":
        sections["cluster"] |= {"instances": 1, "auto_instances": True}
    try:
        return Spec.model_validate(sections)
    except ValidationError as invalid:
        refuse(_problems(invalid))
        raise


def build_spec(options: Mapping[str, Any], sweep: Mapping[str, object] | None = None) -> Spec:
    return spec_of(gather(options, sweep))


def _problems(invalid: ValidationError) -> list[Problem]:
    problems = {}
    for error in invalid.errors():
        section, name, *_ = *error["loc"], ""
        reason = error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
        cause = f"{reprlib.repr(error['input'])} is not allowed: {reason}"
        option = flag(str(name))
        remedy = f"Give {option} ({section}.{name}) another value."
        if (section, name) == ("cluster", "instances"):
            remedy = "Give cluster.instances one count, or auto. `sweep` takes several."
        problems[option] = Problem(cause, option, remedy)
    return list(problems.values())
