"""The first pass: profile the columns of every split, and merge the profiles in order."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ....common.executor import Executor
from ...readers import arrays
from ...readers.arrays import Mask
from ...readers.batch import MAX_FAULTS, PLACE_BITS, Batch, RowFault
from ...readers.spellings import Markers
from ...readers.table import Split, Table
from ..cells.decoder import Decoder
from ..labels import LabelTally, read_labels
from ..rejects import Rejects
from ..schema import Format
from .profile import Profile, profile_column

MAX_GUESSED_CATEGORIES = 10_000
_DICTIONARY_WORDS = 4_000_000  # in all columns together, while their kinds are unknown


@dataclass(frozen=True)
class ScanRequest:
    names: Sequence[str]
    markers: Markers
    # Columns not to profile while they hold plain numbers, since parsing those is the main cost.
    skim: Set[str] = frozenset()
    parse: Set[str] = frozenset()  # typed strings that are to be read as values
    most: Mapping[str, int] = field(default_factory=dict)  # by column, a limit on distinct words
    # The label, and whether it seems to be text. If the guess is right, the scan counts the
    # classes.
    label: tuple[str, bool] | None = None
    dates: Set[str] = frozenset()  # the columns that are known to hold dates
    weight: str | None = None  # the column of weights, whose zeros are to be counted


@dataclass
class ScanResult:
    """What the scan found in one split, or in the whole table."""

    profiles: dict[str, Profile] = field(default_factory=dict)
    skimmed: set[str] = field(default_factory=set)  # columns with numbers that no profile counts
    rows: Counter[int] = field(default_factory=Counter)  # by file, including bad rows
    skipped: Counter[str] = field(default_factory=Counter)
    faults: list[RowFault] = field(default_factory=list)  # of rows that could not be cut into cells
    split_rows: list[int] = field(default_factory=list)
    labels: list[LabelTally | None] = field(default_factory=list)  # None if a label had a fault
    weightless: int = 0  # rows of weight 0

    def merge(self, later: "ScanResult") -> None:
        for name, profile in later.profiles.items():
            self.profiles.setdefault(name, Profile(profile.most)).merge(profile)
        self.skimmed |= later.skimmed
        self.rows.update(later.rows)
        self.skipped += later.skipped
        self.faults += later.faults[: MAX_FAULTS + 1 - len(self.faults)]
        self.split_rows += later.split_rows
        self.labels += later.labels
        self.weightless += later.weightless


def scan_table(
    table: Table, request: ScanRequest, executor: Executor, rejects: Rejects
) -> ScanResult:
    """Scan every split. A few faults are not refused yet, so that one error can list them all."""
    if any(part.reader.delimiter == ";" for part in table.parts):
        request = replace(request, skim=frozenset())  # there, a plain 1.200 may mean 1200
    whole = ScanResult()
    task = partial(scan_split, request, rejects.limit)
    for result in table.scan(task, executor, "Reading columns"):
        whole.merge(result)
        rejects.refuse_if_too_many(whole.faults)

    if doubtful := _doubtful(whole):
        again = replace(request, names=doubtful, skim=frozenset(), label=None)
        closely = ScanResult()
        for result in executor.map(partial(scan_split, again, 0), table.splits, "Reading closely"):
            closely.merge(result)
        whole.profiles |= closely.profiles
        whole.skimmed -= set(doubtful)
    for name in request.names:
        profile = whole.profiles.setdefault(name, Profile(0))
        if name in whole.skimmed:  # its profile covers only some of the rows
            profile.counting = None
    return whole


def _doubtful(result: ScanResult) -> list[str]:
    """The skimmed columns that need a full profile, as other cells cast doubt on their numbers."""
    has_commas = any(profile.counts["commas"] for profile in result.profiles.values())

    def has_others(profile: Profile | None) -> bool:
        return profile is not None and profile.counts["numbers"] < profile.present

    return sorted(n for n in result.skimmed if has_commas or has_others(result.profiles.get(n)))


def scan_split(request: ScanRequest, fault_limit: int | None, split: Split) -> ScanResult:
    whole, labels = ScanResult(), LabelTally()
    is_counted = True
    for batch in split.batches(request.names, fault_limit, request.skim):
        whole.merge(scan_batch(batch, request))
        if request.weight in request.names and len(batch):
            whole.weightless += int(_is_weightless(batch, request).sum())
        if request.label and len(batch):
            decoder = Decoder(batch, Format(), request.markers, 0)
            labels.merge(LabelTally.of(read_labels(decoder, *request.label), decoder))
            is_counted &= bool(decoder.good.all())
    if split.channel == "validation":  # only training's rows say how a 0 is stored
        for profile in whole.profiles.values():
            profile.zeros = set()
    whole.labels, whole.split_rows = [labels if is_counted else None], [whole.rows.total()]
    return whole


def scan_weighted_rows(
    table: Table, request: ScanRequest, executor: Executor
) -> dict[str, Profile]:
    """Profile the requested columns again, this time without the rows of weight 0."""
    whole, task = ScanResult(), partial(_scan_weighted_rows, replace(request, skim=frozenset()))
    for result in executor.map(task, table.splits, "Reading weighted rows"):
        whole.merge(result)
    return whole.profiles


def _scan_weighted_rows(request: ScanRequest, split: Split) -> ScanResult:
    assert request.weight is not None
    whole = ScanResult()
    for batch in filter(len, split.batches([*request.names, request.weight], 0)):
        rows = np.flatnonzero(~_is_weightless(batch, request))
        columns = {name: arrays.pick(batch.column(name), rows) for name in request.names}
        whole.merge(scan_batch(Batch(batch.keys[rows], columns, batch.untyped), request))
    return whole


def _is_weightless(batch: Batch, request: ScanRequest) -> Mask:
    """The decimal mark is not known yet, so a weight that is 0 by either mark counts."""
    assert request.weight is not None
    is_zero = np.zeros(len(batch), bool)
    for format in (Format(), Format(decimal_comma=frozenset([request.weight]))):
        decoder = Decoder(batch, format, request.markers, 0)
        is_zero |= arrays.floats(decoder.number(request.weight)) == 0
        if decoder.good.all():
            break
    return is_zero


def scan_batch(batch: Batch, request: ScanRequest) -> ScanResult:
    usual = min(MAX_GUESSED_CATEGORIES, max(1000, _DICTIONARY_WORDS // max(1, len(request.names))))
    skimmed = batch.numeric & request.skim
    profiles = {
        name: profile_column(
            batch,
            name,
            request.markers,
            request.most.get(name, usual),
            name in request.parse,
            name in request.dates,
        )
        for name in request.names
        if name not in skimmed and len(batch)
    }
    files = batch.keys >> PLACE_BITS
    starts = np.flatnonzero(np.diff(files, prepend=-1))
    rows = Counter(
        dict(zip(files[starts].tolist(), np.diff(starts, append=len(files)).tolist(), strict=True))
    )
    rows.update(fault.key >> PLACE_BITS for fault in batch.faults)
    faults = sorted(batch.faults, key=lambda fault: fault.key)
    return ScanResult(profiles, skimmed if len(batch) else set(), rows, batch.skipped, faults)
