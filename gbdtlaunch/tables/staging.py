"""Read a table's rows as typed values, pass them through the steps, and keep what comes out."""

from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from ..config.spec import DataSpec, Kind
from ..data.manifest import Channel, Step
from ..errors import Refused
from . import values
from .assembling import Assembly, Ledger
from .batch import FILE, LINE, Batch
from .decoding import Decoder
from .faults import Rejects
from .profile import profile_table
from .reading import Reading, guess_kind, settle_readings
from .roles import is_row_number, read_roles
from .steps import Staged, stages_of
from .table import Part, Table


@dataclass(frozen=True)
class Staging:
    assembly: Assembly
    kinds: dict[str, Kind]  # a filter must not turn a column of text into one of numbers
    row_numbers: set[str]  # these no longer count up by one
    steps: list[Step]


def run_steps(
    source: Assembly, spec: DataSpec, scratch: Path, rejects: Rejects, ledger: Ledger
) -> Staging:
    table, names = source.table, source.table.names
    roles = read_roles(
        _without_unknown_columns(spec, names) if spec.steps else spec, names, source.has_header
    )
    profiles = profile_table(table, roles.limits(names), (), spec.bad_rows == "skip")
    kinds = {position: roles.kind(name, profiles[position]) for position, name in enumerate(names)}
    for position, profile in enumerate(profiles):
        if names[position] in roles.drop and not profile.is_pure(guess_kind(profile)):
            kinds[position] = "text"  # a fault in it should cost no row
    readings = settle_readings(table, profiles, kinds, spec)
    row_numbers = {
        name
        for name, profile in zip(names, profiles, strict=True)
        if is_row_number(name, profile, source.has_header) and name not in roles.keep
    }

    def typed(decoder: Decoder, reading: Reading) -> pl.Series:
        value, profile = decoder.value(reading), profiles[reading.position]
        if reading.kind == "number":
            return values.as_floats(value)
        if reading.kind == "date":
            return value if profile.counts["times"] else value.dt.date()
        return value.cast(pl.Boolean) if reading.kind == "boolean" else value

    def decode(part: int, batch: Batch) -> tuple[int, Batch, Decoder, pl.DataFrame]:
        decoder = Decoder(table, part, batch, rejects.limit)
        rows = pl.DataFrame({names[r.position]: typed(decoder, r) for r in readings.values()})
        return part, batch, decoder, rows

    staged = {
        c: Staged(scratch, stages_of(spec, c == "train")) for c in dict.fromkeys(source.channels)
    }
    ignored = roles.drop | row_numbers if spec.dedup else None
    for part, batch, decoder, rows in table.map(decode, "Applying steps", rejects.limit):
        ledger.enter(part, batch)
        rejects.add(decoder.faults, source.channels[part])
        places = batch.cells.select(LINE, pl.lit(part).alias(FILE)).filter(decoder.good)
        staged[source.channels[part]].add(rows.filter(decoder.good), places, ignored)
    rejects.close()

    steps: list[Step] = []
    for channel, result in staged.items():
        steps += rejects.step(
            channel, sum(n for p, n in ledger.rows.items() if source.channels[p] == channel)
        )
        steps += result.finish(channel, bool(spec.dedup))
        if not result.names:
            raise Refused(f"no {channel} row is left after the steps", "steps", "Loosen them.")
    channels: list[Channel] = list(staged)
    parts = [
        Part(replace(table.parts[source.channels.index(c)].file, partition={}), staged[c])
        for c in channels
    ]
    outcome = Table(parts, staged["train"].names or [])
    outcome.origins = table.origins
    words: dict[str, Kind] = dict.fromkeys(staged["train"].text_columns, "text")
    return Staging(Assembly(outcome, channels, source.has_header), words, row_numbers, steps)


def _without_unknown_columns(spec: DataSpec, names: list[str]) -> DataSpec:
    """Options may name columns that a step has yet to make."""

    def known(column: object) -> bool:
        return column in names or str(column).isdecimal()

    changes: dict[str, object] = {
        "types": {c: k for c, k in (spec.types or {}).items() if known(c)}
    }
    changes |= {name: 0 if name == "label" else None for name in ("label", "weight", "group")
                if getattr(spec, name) is not None and not known(getattr(spec, name))}  # fmt: skip
    for name in ("drop", "keep", "categorical"):
        changes[name] = tuple(filter(known, getattr(spec, name) or ()))
    return spec.model_copy(update=changes)
