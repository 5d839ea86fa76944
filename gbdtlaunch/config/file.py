"""Config files: YAML with the spec's sections. They are data, and are never executed."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..common.errors import Refused
from ..store import workspace
from ..store.released.configs import with_saved_average, with_saved_mode, with_saved_refit
from .layers import Layer, check_keys
from .relevance import drop_unused_settings
from .spec import Spec

LOCAL_CONFIGS = ("gbdtlaunch.yaml", "gbdtlaunch.yml")
_MAX_BYTES = 4 * 2**20
_SHAPE = "Write YAML with the sections data, model, cluster, sweep and tune, each holding options."


class _Loader(yaml.SafeLoader):
    """A YAML loader without 1.1's traps, where `no` is false, `010` is 8 and `1:30` is 90."""

    yaml_implicit_resolvers: Any = {}  # noqa: RUF012

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.check_event(yaml.AliasEvent):  # nested aliases can expand to fill all memory
            raise yaml.YAMLError("aliases are not supported; share settings with `extends`")
        return super().compose_node(parent, index)

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                raise yaml.YAMLError(f"{name} is given twice, in line {key.start_mark.line + 1}")
            seen.add(name)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    """Quotes any string that our loader or a standard one would read as another type."""

    def represent_sequence(self, tag: str, sequence: Any, flow_style: bool | None = None) -> Any:
        return super().represent_sequence(tag, sequence, flow_style=True)


for _kind, _pattern in {
    "null": "null|~|",
    "bool": "true|false|True|False",
    "int": "-?(0|[1-9][0-9]*)",
    "float": r"-?([0-9]*\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
}.items():
    for _class in (_Loader, _Dumper):
        _class.add_implicit_resolver(
            f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None
        )


def dump_config(spec: Spec) -> bytes:
    return yaml.dump(spec.to_dict(), Dumper=_Dumper, sort_keys=False).encode()


def parse_value(text: str) -> Any:
    """Parse the VALUE of KEY=VALUE as a YAML scalar or list, or else keep it as text."""
    try:
        value = yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError):
        return text
    return value if text[:1] in "[{\"'" or not isinstance(value, str | dict | list) else text


def read_layers(name: str | os.PathLike[str], within: tuple[Path, ...] = ()) -> Iterator[Layer]:
    """Yield a layer for each file that this config extends, and then its own."""
    path = workspace.absolute(os.fspath(name)).resolve()
    if path in within:
        raise Refused("the config extends itself", str(name), "Remove the cycle in `extends`.")
    content = _read(path, str(name))
    parents = content.pop("extends", None) or []
    for parent in parents if isinstance(parents, list) else [parents]:
        yield from read_layers(path.parent / os.path.expanduser(str(parent)), (*within, path))  # noqa: PTH111
    layer = {section: options for section, options in content.items() if options is not None}
    check_keys(layer, str(name))
    drop_unused_settings(layer)
    for option in {"source", "validation", "to"} & layer.get("data", {}).keys():
        layer["data"][option] = _relative_to_config(path, layer["data"][option])
    for section, option in (("data", "like"), ("model", "from")):
        earlier = layer.get(section, {}).get(option)  # a path, or a run's id
        if isinstance(earlier, str) and (path.parent / earlier).exists():
            layer[section][option] = _relative_to_config(path, earlier)
    yield with_saved_average(with_saved_refit(with_saved_mode(layer)))


def _read(path: Path, place: str) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            if len(text := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                raise Refused("the config is larger than the limit of 4 MiB", place, _SHAPE)
        content = yaml.load(text, _Loader) or {}
    except (OSError, yaml.YAMLError, RecursionError, ValueError) as error:
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())
        raise Refused(f"the config cannot be read: {cause}", place, _SHAPE) from None
    if not isinstance(content, dict):
        raise Refused("the config must be a mapping of sections", place, _SHAPE)
    if content.pop("version", 1) != 1:
        raise Refused("a newer gbdtlaunch wrote this config", place, "Upgrade gbdtlaunch.")
    return content


def _relative_to_config(config: Path, value: Any) -> Any:
    """Resolve a relative path against the config's folder. Other values are unchanged."""
    if isinstance(value, list):
        return [_relative_to_config(config, each) for each in value]
    if isinstance(value, str) and (file := re.fullmatch("sqlite:///([^~].*)", value)):
        return f"sqlite:///{os.path.normpath(config.parent / file[1])}"
    if not isinstance(value, str) or re.fullmatch(r"\s*|-|\w+://.*|~.*|\d*\.\d+|[\d.]+%", value):
        return value
    return os.path.normpath(config.parent / value)
