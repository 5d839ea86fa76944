"""Any table -> files of plain numbers, which `data/` then checks and deals like any other."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.spec import DataSpec
from ..data.manifest import REJECTED, Channel, Step
from ..errors import Refused
from ..text import count
from .assembling import Assembly, Ledger, assemble
from .encoder import Encoder, Groups
from .encoding import Encoding
from .faults import SKIP, Rejects
from .files import File, Gatherer
from .profile import Profile, profile_table
from .reading import categories_of, settle_readings
from .roles import Roles, choose_inputs, encoding_of, read_roles
from .staging import run_steps


@dataclass(frozen=True)
class Converted:
    paths: dict[Channel, Path]  # label, weight, group and features, with no header
    encoding: Encoding
    label_guessed: bool
    label_words: list[str] | None  # a text label is written as its place in this list
    group_rows: dict[Channel, list[int]]  # by group number
    sources: list[tuple[Channel, File, int]]  # with the rows of each
    steps: list[Step]
    rejected: Path | None
    notices: list[str]


def convert(
    files: Mapping[Channel, Sequence[File]], gatherer: Gatherer, spec: DataSpec
) -> Converted:
    source = current = assemble(files, gatherer, spec)
    rejected = gatherer.new_path() if spec.bad_rows == "skip" else None
    rejects, ledger, steps = Rejects(rejected, SKIP), Ledger(), []
    if spec.where or spec.sample or spec.dedup or spec.steps:
        staging = run_steps(source, spec, gatherer.scratch, rejects, ledger)
        current, steps = staging.assembly, staging.steps
        spec = spec.model_copy(update={"decimal": None, "date_order": None})
        roles = read_roles(spec, current.table.names, source.has_header)
        roles = replace(roles, kinds=staging.kinds | roles.kinds, row_numbers=staging.row_numbers)
    else:
        roles = read_roles(spec, current.table.names, source.has_header)

    encoder, notices = _plan_encoding(current, roles, spec)
    paths = {channel: gatherer.new_path() for channel in dict.fromkeys(current.channels)}
    groups = {channel: Groups(encoder.group_count) for channel in paths}
    rows: Counter[Channel] = Counter()
    encode = encoder.for_limit(rejects.limit)
    for part, batch, encoded in current.table.map(encode, "Encoding", rejects.limit):
        channel = current.channels[part]
        if current is source:
            ledger.enter(part, batch)
        rows[channel] += len(batch.cells) + len(batch.faults)
        rejects.add(encoded.faults, channel)
        groups[channel].add(encoded.groups, encoded.weights)
        with paths[channel].open("ab") as file:
            file.write(encoded.lines)
    rejects.close()
    for channel, path in paths.items():
        steps += rejects.step(channel, rows[channel])
        if not path.stat().st_size:
            name = files[channel][0].name
            cause = "every row has a fault" if rows[channel] else "the table has no rows"
            raise Refused(cause, name, "Add rows, or pass --no-header if the first line is data.")

    if shared := groups["train"].shared_with(groups.get("validation")):
        notices.append(f"{count(shared, 'group')} of the validation file also occur in training.")
    for step in steps:
        if removed := step.rows_in - step.rows_out:
            where = f"; see {REJECTED} beside the manifest" if step.name == "bad rows" else ""
            notices.append(
                f"{count(removed, f'{step.channel} row')} removed by {step.name}{where}."
            )
    return Converted(
        paths=paths,
        encoding=encoder.encoding,
        label_guessed=roles.label_guessed,
        label_words=encoder.label_words,
        group_rows={channel: each.rows.tolist() for channel, each in groups.items()},
        sources=[
            (source.channels[n], p.file, ledger.rows[n]) for n, p in enumerate(source.table.parts)
        ],
        steps=steps,
        rejected=rejected,
        notices=ledger.notices() + notices,
    )


def _plan_encoding(assembly: Assembly, roles: Roles, spec: DataSpec) -> tuple[Encoder, list[str]]:
    table, names = assembly.table, assembly.table.names
    dropped = {names.index(name) for name in roles.drop}
    profiles = profile_table(table, roles.limits(names), dropped, spec.bad_rows == "skip")
    kinds = {p: roles.kind(name, profiles[p]) for p, name in enumerate(names) if p not in dropped}
    chosen, notices = choose_inputs(names, kinds, profiles, roles, assembly.has_header)
    special = [names.index(name) for name in roles.special]
    if kinds[special[0]] == "date":
        raise Refused("the label is a column of dates", repr(roles.label), "Name one with --label.")
    readings = settle_readings(table, profiles, {p: kinds[p] for p in special + chosen}, spec)
    encoding = encoding_of(
        table, [readings[p] for p in chosen], profiles, roles, assembly.has_header
    )
    dictionaries = {p: categories_of(profiles[p]) for p in special if kinds[p] == "text"}
    notices += _encoding_notices(encoding, [profiles[p] for p in chosen])
    commas = [names[p] for p, reading in readings.items() if "," in reading.marks.values()]
    if commas and not spec.decimal:
        notices.append(f"The decimal mark is a comma in {_listed(commas)}; --decimal sets it.")
    return Encoder(table, encoding, readings, dictionaries), notices


def _encoding_notices(encoding: Encoding, profiles: Sequence[Profile]) -> list[str]:
    wording = {
        "text": "Read as categories: {}.",
        "boolean": "Read as 0 and 1: {}.",
        "date": "Read as days since 1970, with any time of day as seconds in a second feature: {}.",
    }
    notices = [
        sentence.format(_listed(names))
        for kind, sentence in wording.items()
        if (names := [each.name for each in encoding.inputs if each.kind == kind])
    ]
    for each in encoding.inputs:
        if each.date_order:
            first = "day" if each.date_order == "dmy" else "month"
            notices.append(f"Dates in {each.name!r} have the {first} first; --date-order sets it.")
    pairs = list(zip(encoding.inputs, profiles, strict=True))
    if missing := sum(
        p.counts["missing"] - p.counts["nones"] * (i.kind == "text") for i, p in pairs
    ):
        notices.append(f"{count(missing, 'empty or NA cell')} written as nan, a missing value.")
    if percent := [each.name for each, profile in pairs if profile.counts["percent"]]:
        notices.append(f"Percentages are read as fractions: {_listed(percent)}.")
    return notices


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(map(repr, names[:6])) + more
