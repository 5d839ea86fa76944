"""A config file: YAML with the spec's sections. It is data, and is never executed."""

from typing import Any

import yaml

from ..errors import Problem, Refused, did_you_mean, refuse
from ..storage import workspace
from .spec import ClusterSpec, DataSpec, ModelSpec, SweepSpec

_KEYS = {
    "data": [name for name in DataSpec.model_fields if name != "steps"],
    "model": list(ModelSpec.model_fields),
    "cluster": list(ClusterSpec.model_fields),
    "sweep": list(SweepSpec.model_fields),
}


def read_config(name: str) -> dict[str, dict[str, Any]]:
    shape = f"Write YAML with the sections {', '.join(_KEYS)}, each holding options."
    try:
        content = yaml.safe_load(workspace.absolute(name).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise Refused(f"the config cannot be read: {error}", name, shape) from None
    if isinstance(content, dict) and content.pop("version", 1) != 1:
        raise Refused("a newer gbdtlaunch wrote this config", name, "Upgrade gbdtlaunch.")
    if not (isinstance(content, dict) and all(isinstance(s, dict) for s in content.values())):
        raise Refused("the config is not a set of sections", name, shape)
    known = [f"{section}.{key}" for section, keys in _KEYS.items() for key in keys]
    given = [f"{section}.{key}" for section, options in content.items() for key in options]
    unknown = [key for key in given if key not in known]
    refuse(
        [Problem(f"there is no {key}", name, did_you_mean(key, known, shape)) for key in unknown]
    )
    return {section: options for section, options in content.items() if options}
