"""Resolve `@NAME` to the model that it means now."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ..common.aws import aws_errors_as_refused
from ..common.console import log
from ..common.errors import Refused
from ..config.layers import Layer
from ..store.promotions import ModelName, Version
from ..store.run_store import RunStore

T = TypeVar("T")


def pin_model(model: T, store: RunStore) -> T | str:
    """The location of the model that `@NAME` means. Any other MODEL is returned as it is.

    The file at that location never changes, so a run that records it can be resumed or replayed
    after the name has moved. The shared store is asked first, so that nobody's private name hides
    the team's.
    """
    if not (isinstance(model, str) and model.startswith("@")) or Path(model).exists():
        return model
    name, version = _current(model, store)
    return name.model_uri(version)


def run_named(model: str, store: RunStore) -> str:
    """The id of the run that trained `@NAME`. Any other text is returned as it is."""
    return _current(model, store)[1].run if model.startswith("@") else model


def _current(model: str, store: RunStore) -> tuple[ModelName, Version]:
    names = [ModelName(each.storage, model) for each in (store.shared, store) if each]
    with aws_errors_as_refused():
        for name in names:
            if history := name.read():
                version, root = history.current, name.root.location
                log.info("%s in %s is version %d (%s).", model, root, version.number, version.run)
                return name, version
        raise names[0].unknown()


def pin_models(layer: Layer, store: RunStore) -> Layer:
    """Resolve each `@NAME` once, so that a command's runs, and their replays, get one version."""
    for section, option in (("model", "from"), ("data", "like")):
        if model := layer.get(section, {}).get(option):
            layer = layer | {section: layer[section] | {option: pin_model(model, store)}}
    if isinstance(since := layer.get("data", {}).get("since"), str):
        with suppress(Refused):  # a table that uses --since explains what is wrong with it
            layer = layer | {"data": layer["data"] | {"since": run_named(since, store)}}
    return layer
