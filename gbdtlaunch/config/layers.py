"""Settings by section, and how a later layer of them overrides an earlier one."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..common.errors import Problem, did_you_mean, refuse
from .hyperparameters import ALIASES, READERS
from .spec import FUNCTION_OPTIONS, SECTIONS, SageMakerSpec

Layer = dict[str, dict[str, Any]]

_KEYS = [
    f"{section}.{field.alias or name}"
    for section, kind in SECTIONS.items()
    for name, field in kind.model_fields.items()
    if not field.exclude or name in ("on", "workers")  # which may be given, but are never saved
]
_BACKEND_OPTIONS = (*SageMakerSpec.model_fields, "scheduler", "threads")
_VALIDATION_OPTIONS = ("validation", "validation_where")


def check_keys(layer: Mapping[str, Any], place: str) -> None:
    refuse([Problem(cause, place, remedy) for cause, remedy in _unknown_keys(layer)])


def _unknown_keys(layer: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for section, options in layer.items():
        if section not in SECTIONS:
            remedy = did_you_mean(str(section), SECTIONS, _suggestion(str(section)))
            yield f"there is no section {section!r}", remedy
        elif not isinstance(options, dict):
            yield f"{section} must be a mapping of options", "Write its options under it, indented."
        else:
            for key in (f"{section}.{name}" for name in options):
                if (name := key.partition(".")[2]) in FUNCTION_OPTIONS:
                    option = f"--{name.replace('_', '-')}"
                    yield f"a config is data, and cannot name code ({key})", f"Give {option}."
                elif key not in _KEYS:
                    yield f"there is no key {key}", _suggestion(key)


def _suggestion(key: str) -> str:
    name = key.rpartition(".")[2]
    if (full := full_key(name)) != name:
        return f"Did you mean {full!r}?"
    return did_you_mean(
        key, _KEYS, "A key is a section and an option of --help, as in model.rounds."
    )


def full_key(name: str) -> str:
    """Expand a short name to its config key, as `max_bin` to `model.params.max_bin`."""
    name = name if "." in name else name.replace("-", "_")
    for key in _KEYS:
        if key.partition(".")[2] == name:
            return key
    return f"model.params.{name}" if name in READERS or name in ALIASES else name


def layer_of(settings: Iterable[tuple[str, Any]], flag: str) -> Layer:
    """Build a layer from dotted keys. What follows `section.option` is one name, dots included."""
    layer: dict[str, Any] = {}
    for key, value in settings:
        setting = value
        for step in reversed(full_key(key).split(".", 2)):
            setting = {step: setting}
        check_keys(setting, f"{flag} {key}")
        layer = merged(layer, setting)
    return layer


def merged(earlier: Layer, later: Layer) -> Layer:
    """Override `earlier` with `later`. Mappings such as `params` merge key by key."""
    result = {section: dict(options) for section, options in earlier.items()}
    backends = [layer.get("cluster", {}).get("backend") for layer in (earlier, later)]
    if all(backends) and backends[0] != backends[1]:
        _drop_backend_options(result)
    for name in _stale_options(earlier, later):
        result["cluster"].pop(name, None)
    if later.get("model", {}).get("preset"):
        drop_preset_choices(result)
    if _has_stale_refit(earlier, later):
        result["model"].pop("refit", None)
    for section, options in later.items():
        target = result.setdefault(section, {})
        for name, value in options.items():
            if isinstance(value, Mapping) and isinstance(before := target.get(name), Mapping):
                replaced = {ALIASES.get(key, key) for key in value}
                # A key that is given again keeps its place, as --derive's depend on their order.
                stale = {k for k in before.keys() - value.keys() if ALIASES.get(k, k) in replaced}
                kept = {k: v for k, v in before.items() if k not in stale}
                value = {**kept, **value}
            target[name] = value
    return result


def _stale_options(earlier: Layer, later: Layer) -> Iterator[str]:
    """Cluster options that were derived from a setting which the later layer changes."""

    def changes(section: str, name: str) -> bool:
        before, now = (layer.get(section, {}).get(name) for layer in (earlier, later))
        return bool(before and now and str(before) != str(now))

    derived = earlier.get("provenance", {}).get("derived", [])
    if changes("cluster", "instance_type"):
        yield "price"
    if "threads" in derived and (changes("cluster", "instances") or changes("sweep", "instances")):
        yield "threads"
    if "max_runtime" in derived and later.get("cluster", {}).get("max_cost"):
        yield "max_runtime"


def _has_stale_refit(earlier: Layer, later: Layer) -> bool:
    """Whether a saved refit was of rows that a default refits, and the default may now differ.

    It then applies again: the user's own validation rows stay held out, and so do rows that a
    threshold or a calibration is fitted to.
    """
    recipe, data = earlier.get("provenance", {}).get("recipe"), later.get("data", {})
    if not (isinstance(recipe, Mapping) and earlier.get("model", {}).get("refit")):
        return False
    has_other_rows = any(data.get(name) is not None for name in ("source", *_VALIDATION_OPTIONS))
    model = later.get("model", {})
    may_need_rows = any(
        (model.get("threshold"), model.get("calibrate"), data.get("sample_negatives"))
    )
    if not recipe.keys() & _VALIDATION_OPTIONS:  # the rows were set aside
        return has_other_rows or may_need_rows
    return may_need_rows and "tune" in earlier and isinstance(recipe.get("validation"), float)


def drop_preset_choices(layer: Layer) -> None:
    """Remove what the preset chose from a saved config, so that it can be chosen anew."""
    chosen, model = layer.get("provenance", {}).pop("preset", None), layer.get("model", {})
    for name in chosen if isinstance(chosen, list) else ():
        model.pop(str(name), None)
        if isinstance(params := model.get("params"), Mapping):
            model["params"] = {key: value for key, value in params.items() if key != name}


def _drop_backend_options(layer: Layer) -> None:
    for name in _BACKEND_OPTIONS:
        layer["cluster"].pop(name, None)
    layer.get("data", {}).pop("to", None)


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of nested sections, with its dotted key."""
    for key, value in values.items():
        if isinstance(value, dict):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
