"""What a model file carries besides its trees."""

import json
import re

from ..data.manifest import Manifest

ATTRIBUTE = "gbdtlaunch"
_ATTRIBUTE_VERSION = 1
# XGBoost refuses the first three in a name; the rest break its dumps or its JSON.
_UNSAFE = re.compile(r'[\[\]<"\\\x00-\x1f]')


def feature_names(manifest: Manifest) -> list[str] | None:
    """Distinct names that XGBoost accepts. None without a header, so that it takes bare arrays."""
    if not manifest.sources[0].header:
        return None
    originals = set(manifest.features)
    names: dict[str, None] = {}
    for position, original in enumerate(manifest.features):
        name = _UNSAFE.sub("_", original)
        while not name or name in names or (name != original and name in originals):
            name += f"_{position}"
        names[name] = None
    return list(names)


def attributes(manifest: Manifest, run_id: str) -> dict[str, str]:
    described = {
        "version": _ATTRIBUTE_VERSION,
        "run": run_id,
        "dataset": manifest.id,
        "task": manifest.task,
        "header": manifest.sources[0].header,
        "label": manifest.label.name,
        "label_position": manifest.label.position,
        "classes": manifest.label.classes,
        "features": manifest.features,
    }
    return {ATTRIBUTE: json.dumps(described)}
