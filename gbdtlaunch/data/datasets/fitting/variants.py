"""Spellings that differ between files and mean one value, such as `1` and `1.0`.

pandas writes the integers of a column as floats as soon as one is missing, so the files of one
table often disagree. A file that holds both spellings shows that they are different values.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from dataclasses import replace
from functools import partial

import numpy as np

from ....common.executor import Executor
from ...preprocess.cells import words
from ...preprocess.cells.decoder import Decoder
from ...preprocess.fitting.fit import Fitted
from ...preprocess.schema import RULES, Format
from ...readers.arrays import Mask
from ...readers.batch import PLACE_BITS
from ...readers.spellings import Markers
from ...readers.table import Split, Table


def alike_spellings(spellings: Iterable[str]) -> list[list[str]]:
    """The sets of spellings that are the same number, or the same truth word in another case."""
    by_value: dict[object, list[str]] = defaultdict(list)
    for word in spellings:
        if not isinstance(value := words.meaning(word), str):
            by_value[word.lower() if word.isalpha() else value].append(word)
    return [alike for alike in by_value.values() if len(alike) > 1]


def has_separate_files(table: Table) -> bool:
    """Whether its files were written apart. The splits of a snapshot or a topic are as one file."""
    return len({part.file.source or id(part) for part in table.source.parts}) > 1


def varies_by_file(table: Table, name: str) -> bool:
    """Whether files can spell a column differently. No file has two values of a partition."""
    parts = table.source.parts
    return has_separate_files(table) and not any(name in part.file.partition for part in parts)


def files_by_word(
    decoder: Decoder, name: str, used: Mask, wanted: Set[str]
) -> Iterator[tuple[str, int]]:
    """Each of the `wanted` words in the `used` rows of a column, with each file that has it."""
    found, places = decoder.words(name)
    used = used & np.array([word in wanted for word in found], bool)[places]
    pairs = np.column_stack([places[used], decoder.batch.keys[used] >> PLACE_BITS])
    for place, file in np.unique(pairs, axis=0).tolist():
        yield str(found[place]), file


def merged_spellings(
    spellings: Collection[str], occurrences: Iterable[tuple[str, int]], rules: int
) -> dict[str, str]:
    """Map each spelling that is merged away to the shortest spelling of the same value.

    `occurrences` are pairs of a spelling and a file, for every spelling that has a variant.
    """
    files: Mapping[str, set[int]] = defaultdict(set)
    for word, file in occurrences:
        files[word].add(file)
    merged: dict[str, str] = {}
    for alike in alike_spellings(files):
        places = [file for word in alike for file in files[word]]
        if len(places) == len(set(places)):
            name, *others = sorted(alike, key=lambda word: (len(word), word))
            merged |= dict.fromkeys(others, name)
    # The encoder finds a merged spelling by its value, which must then lead to one word alone.
    kept = words.Dictionary([word for word in spellings if word not in merged], rules)
    return {word: name for word, name in merged.items() if kept.loose_code(word) is not None}


def merge_notices(name: str, merged: Mapping[str, str]) -> list[str]:
    shown = [f"{word!r} as {merged[word]!r}" for word in sorted(merged)[:3]]
    more = ", ..." if len(merged) > len(shown) else "."
    notice = f"The files spell {name!r} in several ways, which are read: {', '.join(shown)}{more}"
    return [notice] if merged else []


def with_merged_groups(table: Table, fitted: Fitted, executor: Executor) -> Fitted:
    """Merge the ranking groups that files spell differently, such as `1` and `1.0`."""
    if (name := fitted.schema.group) is None or not varies_by_file(table, name):
        return fitted
    if not (alike := {word for each in alike_spellings(fitted.groups) for word in each}):
        return fitted
    task = partial(_locate_groups, name, fitted.schema.markers, alike)
    found = executor.map(task, table.splits, "Comparing spellings")
    merged = merged_spellings(fitted.groups, (pair for each in found for pair in each), RULES)
    groups = [word for word in fitted.groups if word not in merged]
    return replace(fitted, groups=groups, notices=fitted.notices + merge_notices(name, merged))


def _locate_groups(
    name: str, markers: Markers, wanted: Set[str], split: Split
) -> set[tuple[str, int]]:
    decoders = (Decoder(batch, Format(), markers, 0) for batch in split.batches([name], 0))
    return {pair for each in decoders for pair in files_by_word(each, name, each.good, wanted)}
