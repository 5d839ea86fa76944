"""Tell whether two Datasets hold the same rows, whatever features they make of them."""

from typing import Any

from ...sources.files import Channel
from ..manifest import Manifest

# The options that choose no row, or do so only through the files' checksums and the steps' counts.
_CHOOSE_NO_ROW = {
    *("drop", "keep", "categorical", "types", "min_count", "offset", "like", "for_refit"),
    *("source", "validation", "to", "shards", "shard_format", "order"),
}


def have_same_rows(a: Manifest, b: Manifest, channel: Channel) -> bool:
    """Whether a channel surely has the same rows, labels and weights in both."""
    if a.id == b.id:
        return True
    if any(each.encoding.steps or each.command.get("dedup") for each in (a, b)):
        return False  # what these keep depends on code, or on the features
    return _choice_of_rows(a, channel) == _choice_of_rows(b, channel)


def _choice_of_rows(manifest: Manifest, channel: Channel) -> list[Any]:
    schema, options = manifest.encoding, manifest.options
    is_held_out = all(each.channel != channel for each in manifest.sources)
    read = "train" if is_held_out else channel
    return [
        manifest.version,
        [each.sha256 for each in manifest.sources if each.channel == read],
        {name: value for name, value in manifest.command.items() if name not in _CHOOSE_NO_ROW},
        [step for step in manifest.steps if step.channel == read],
        [options.seed, options.validation_fraction, manifest.hold_out],
        [schema.outcomes, schema.weight, schema.group, [each.classes for each in manifest.labels]],
    ]
