"""Expanding a sweep into variants: a spec for each combination of the keys that vary."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager, suppress
from itertools import chain, product
from typing import Any

from ...common.aws import Account
from ...common.errors import Error, Refused
from ...config.layers import Layer, full_key, layer_of, merged
from ...config.options import spec_of
from ...config.relevance import without_unused
from ...config.spec import Spec
from ...config.values import is_cursor
from ...data.datasets.dataset import is_dataset
from ...data.sources.resolver import SourceResolver, source_of
from ...store import workspace

MAX_RUNS = 1000
_OWN_AXES = {"cluster.instances": "--instances", "cluster.factor": "--factors"}


def variants(layer: Layer) -> dict[str, Spec]:
    """Each variant's spec, by name. The variants share any cost cap equally."""
    spec = spec_of(layer)
    assert spec.sweep
    if not layer["sweep"]:
        remedy = "Give --instances 1,2,4,8, or a sweep section in the config."
        raise Refused("the sweep has nothing to vary", "--instances", remedy)
    axes = {full_key(key): values for key, values in spec.sweep.vary.items()}
    for key in axes:
        if key in ("cluster.mlflow", "cluster.experiment"):
            cause = "a sweep must be logged to one experiment on one server"
            raise Refused(cause, f"--vary {key}", "Leave it out.")
        if key in _OWN_AXES or key.startswith(("sweep.", "provenance.")):
            remedy = f"Use {_OWN_AXES.get(key, 'a key of data, model or cluster')}."
            raise Refused("this key cannot vary here", f"--vary {key}", remedy)
    if spec.cluster.price and "cluster.instance_type" in axes:
        cause = "--price is not supported when --vary changes the instance type"
        raise Refused(cause, "--price", "Leave it out.")
    runs = len(spec.instance_counts) * len(spec.factors) * spec.sweep.repeats
    runs *= math.prod(map(len, axes.values()))
    if runs > MAX_RUNS:
        cause = f"the sweep has {runs:,} runs, and the limit is {MAX_RUNS:,}"
        raise Refused(cause, "--vary", "Vary fewer keys, or split the sweep.")

    choices = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    if cap := spec.cluster.max_cost:
        layer = merged(layer, {"cluster": {"max_cost": cap / len(choices)}})
    layers = {_name(each): merged(layer, layer_of(each.items(), "--vary")) for each in choices}
    shared = layer.get("model", {}).get("params") or {}
    _keep_where_used([name for name in shared if f"model.params.{name}" not in axes], layers)
    return {name: spec_of(each) for name, each in layers.items()}


def check_rereadable(specs: Sequence[Spec]) -> None:
    """Refuse a stream, a query or a topic that would give each variant other rows, or none."""
    tables = (table for spec in specs for table in (*spec.data.sources, spec.data.validation))
    for name, readings in Counter(filter(None, map(stream_name, tables))).items():
        if readings > 1:
            cause = "--vary on a data option requires a table that can be read more than once"
            raise Refused(cause, name, "Save the stream as a file, and sweep that file.")
    for (name, *_), readings in Counter(chain(*map(_live_readings, specs))).items():
        if readings > 1:
            cause = "--vary on a data option requires rows that stay the same between variants"
            remedy = "Save the rows as a file, or fix a topic's with ?offsets=0:0-250,1:0-80."
            raise Refused(cause, name, remedy)


@contextmanager
def unchanged_tables(specs: Sequence[Spec]) -> Iterator[None]:
    """Refuse if a table that several variants read in the block has changed by its end."""
    readers: dict[str, list[Spec]] = defaultdict(list)
    for spec in specs:
        for table in {t for t in (*spec.data.sources, spec.data.validation) if isinstance(t, str)}:
            if not (source_of(table).options or stream_name(table)):
                readers[table].append(spec)
    before = {table: _listed(table, its[0]) for table, its in readers.items() if its[1:]}
    yield
    for table, files in before.items():
        if _listed(table, readers[table][0]) != files:
            cause = "the table changed while the variants read it, so they have different rows"
            remedy = "Try again, or sweep a copy of it, or an Iceberg table's ?snapshot=ID."
            raise Refused(cause, table, remedy)


def _listed(table: str, spec: Spec) -> list[tuple[Any, ...]] | None:
    """A table's files, each with its fingerprint. None for a Dataset."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    # Sharding reports why a table cannot be listed, if it needs the table.
    with suppress(Error, OSError), workspace.temporary() as scratch:
        if not is_dataset(table, account):
            files = SourceResolver(scratch, account).resolve([table])
            return [(file.name, file.size, file.stamp) for file in files]
    return None


def _live_readings(spec: Spec) -> set[tuple[Any, ...]]:
    """Each database and open-ended topic, with the options that pick its rows."""
    tables = (each for each in (*spec.data.sources, spec.data.validation) if isinstance(each, str))
    return {
        (source.name, *(getattr(spec.data, option) for option in source.options))
        for source in map(source_of, tables)
        if source.options
    }


def stream_name(table: object) -> str | None:
    """The name of a table that can be read only once, such as a pipe. None for any other."""
    if not isinstance(table, str):
        is_stream = hasattr(table, "__arrow_c_stream__") and not isinstance(table, Sized)
        return f"the {type(table).__name__}" if is_stream or is_cursor(table) else None
    if table == "-":
        return "standard input"
    path = workspace.absolute(table)
    return table if path.is_fifo() or path.is_char_device() else None


def _keep_where_used(shared: Sequence[str], layers: Mapping[str, Layer]) -> None:
    """Give a shared parameter only to the variants that use it, such as `rate_drop` to dart.

    A parameter that no variant uses is kept, so that planning refuses it.
    """
    models = [layer["model"] for layer in layers.values()] if shared else []
    used = [without_unused(model["params"]) for model in models]
    for model, own in zip(models, used, strict=True):
        for_others = {name for name in shared if any(name in each for each in used)} - own.keys()
        model["params"] = {k: v for k, v in model["params"].items() if k not in for_others}


def _name(choice: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in choice.items())
