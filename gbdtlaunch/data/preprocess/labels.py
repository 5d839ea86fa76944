"""Read a label column, and count its values in bounded memory."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..readers import arrays
from ..readers.arrays import Array, Integers, Mask
from ..readers.batch import PLACE_BITS
from .cells.decoder import Decoder
from .cells.words import Dictionary

MAX_CLASSES = 1_000
_MOST_SPELLINGS = 2 * MAX_CLASSES  # labels are counted before a class's spellings are merged

Label = float | str


@dataclass(frozen=True)
class Labels:
    """One batch's labels: the distinct values, and each row's index into them."""

    found: NDArray[np.float64] | list[str | None]
    places: Integers
    numbers: Array = None  # each row's number, as the decoder gave it


def read_labels(decoder: Decoder, name: str, is_text: bool, role: str = "label") -> Labels:
    if is_text:
        words, places = decoder.words(name)
        decoder.require(np.array([word is None for word in words], bool)[places], name, "label")
        return Labels(words, places)
    cells, position = decoder.batch.cells, decoder.plain_position(name)
    if cells is None or position is None:
        numbers = decoder.number(name)
    else:
        numbers = cells.span(position, position, "")
    spelled, places = arrays.distinct(numbers)
    found = arrays.floats(spelled)
    decoder.require(np.isnan(found)[places], name, role)
    return Labels(found, places, numbers)


def class_numbers(labels: Iterable[Any], classes: Sequence[int | float | str]) -> list[int | None]:
    """Each label's index in `classes`, however it is spelled; None if it is missing or new."""
    if not any(isinstance(each, str) for each in classes):
        numbers = {float(each): code for code, each in enumerate(classes)}
        return [numbers.get(float(label)) for label in labels]
    exact, lower = (Dictionary([case(str(c)) for c in classes]) for case in (str, str.lower))
    lookups = (exact.code, lambda w: lower.code(w.lower()), lambda w: lower.loose_code(w.lower()))
    matches = ([] if word is None else [find(word) for find in lookups] for word in labels)
    return [next((code for code in each if code is not None), None) for each in matches]


@dataclass
class Occurrences:
    rows: int
    first: int  # the key of the first row with this label
    files: set[int]


@dataclass
class LabelTally:
    rows: int = 0
    labels: dict[Label, Occurrences] | None = field(default_factory=dict)  # None for too many
    # These fields apply only to numeric labels.
    low: float = math.inf
    high: float = -math.inf
    has_zero: bool = False
    integers: bool = True
    rising: bool = True  # every label is above the one before it

    @classmethod
    def of(cls, labels: Labels, decoder: Decoder, among: Mask | bool = True) -> "LabelTally":
        """Count the labels of the rows that have no fault and are selected by `among`."""
        counted = decoder.good & among
        places, keys = labels.places[counted], decoder.batch.keys[counted]
        tally = cls(len(places))
        if isinstance(labels.found, np.ndarray) and len(places):
            numbers = labels.found[places]
            tally.low, tally.high = float(numbers.min()), float(numbers.max())
            tally.has_zero, tally.rising = not numbers.all(), bool((np.diff(numbers) > 0).all())
            tally.integers = bool((numbers == np.floor(numbers)).all())
        uses = np.bincount(places)
        if len(used := np.flatnonzero(uses)) > 2 * _MOST_SPELLINGS:
            tally.labels = None
            return tally
        firsts = np.zeros(len(uses), np.int64)
        firsts[places[::-1]] = keys[::-1]
        files = keys >> PLACE_BITS
        is_one_file = not len(files) or files[0] == files[-1]
        for place in used.tolist():
            its_files = files[:1] if is_one_file else np.unique(files[places == place])
            label = labels.found[place]
            occurrences = Occurrences(int(uses[place]), int(firsts[place]), set(its_files.tolist()))
            tally._add(label if isinstance(label, str) else float(label or 0), occurrences)
        return tally

    def merge(self, later: "LabelTally") -> None:
        self.rows += later.rows
        self.rising &= later.rising and later.low > self.high if later.rows else True
        self.low, self.high = min(self.low, later.low), max(self.high, later.high)
        self.has_zero |= later.has_zero
        self.integers &= later.integers
        if later.labels is None:
            self.labels = None
        for label, occurrences in (later.labels or {}).items():
            self._add(label, occurrences)

    def _add(self, label: Label, more: Occurrences) -> None:
        if self.labels is None:
            return
        ours = self.labels.setdefault(label, Occurrences(0, more.first, set()))
        ours.rows, ours.first = ours.rows + more.rows, min(ours.first, more.first)
        ours.files |= more.files
        if len(self.labels) > _MOST_SPELLINGS:
            self.labels = None
