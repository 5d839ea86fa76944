"""Fit each column's categories to the rows that are trained on.

The scan has seen the whole table. A category that only held-out rows or rows of weight 0 have must
get no code, so that such a row is encoded as `predict` would encode it. Only for a refit do
the validation rows' categories get codes too.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ....common.errors import Refused
from ....common.executor import Executor
from ....common.text import count, listed
from ....config.spec import DataSpec
from ...preprocess.cells import words
from ...preprocess.fitting.profile import MAX_CATEGORIES
from ...preprocess.schema import Column, Schema
from ...readers.spellings import look_alikes
from ..decoding import HoldOutReader, SplitWithOffsets
from ..holdout.rules import TRAIN, VALIDATION
from ..holdout.splitter import TrainValidationSplit
from ..preparing import Prepared
from .id_sums import check_size
from .variants import (
    alike_spellings,
    files_by_word,
    merge_notices,
    merged_spellings,
    varies_by_file,
)

_RARE = "(rare)"


@dataclass(frozen=True)
class _TrainingWords:
    """The words of one column in the rows that are trained on."""

    rows: Counter[str]  # by word, including the spellings that were merged into it
    merged: dict[str, str]


def fit_dictionaries(
    prepared: Prepared,
    division: TrainValidationSplit,
    spec: DataSpec,
    executor: Executor,
    required: Collection[str] = (),
) -> tuple[Schema, list[str], bool]:
    """The schema with its final categories, notices, and whether validation rows added any.

    No `required` column is left out.
    """
    schema, notices = prepared.fitted.schema, []
    earlier: Mapping[str, Column] = spec.template.inputs if spec.template else {}
    least = None if spec.template else spec.min_count
    new = {
        column.name: column.categories[len(_known(earlier, column.name)) :]
        for column in schema.inputs
        if column.categories is not None
    }
    # Otherwise every row is trained on, and only spellings that differ by file need a pass.
    needs_count = least or "validation" in division.strata or schema.weight is not None
    names = [
        name
        for name, found in new.items()
        if least
        or (found and needs_count)
        or (varies_by_file(prepared.table, name) and alike_spellings(found))
    ]
    # Without --min-count it matters only whether a word occurs, not how often.
    sought = {} if least or earlier else new
    counted = _training_words(prepared, division, names, sought, executor) if names else {}

    # What only a random sample has is too rare to learn, and is not worth another Dataset.
    is_random = isinstance(spec.validation, float) and not division.hold_out
    added: dict[str, list[str]] = {}
    if spec.for_refit and "validation" in division.strata and not (least or is_random):
        untrained = {
            name: _uncoded(new[name], [*_known(earlier, name), *found.rows], schema.rules)
            for name, found in counted.items()
        }
        added = _in_validation(division, untrained, executor)

    inputs, asked = [], {*required, *prepared.fitted.roles.keep}
    for column in schema.inputs:
        name, fitted = column.name, column
        if found := counted.get(name):
            notices += merge_notices(name, found.merged)
            if least:
                fitted, of_pruning = _pruned(column, found.rows, least)
                if name not in asked and max(found.rows.values(), default=0) < least:
                    notices.append(
                        f"Every value of {name!r} has fewer than {count(least, 'training row')}, "
                        "and the column is left out."
                    )
                    continue
                notices += of_pruning
            else:
                trained = words.in_order(word for word in new[name] if word in found.rows)
                own = [*trained, *added.get(name, [])]
                fitted = replace(column, categories=[*_known(earlier, name), *own])
                notices += _untrained_notices(fitted, new[name], schema.rules)
        inputs.append(fitted)
        notices += _category_notices(fitted, earlier.get(name), spec.min_count)
    if not inputs:
        raise Refused("no column is left to be a feature", "--min-count", "Lower it.")
    notices += [
        f"In {name!r}, only validation rows have {listed(found)}: coded for a refit to learn."
        for name, found in added.items()
    ]
    return replace(schema, inputs=inputs), notices, bool(added)


def _known(earlier: Mapping[str, Column], name: str) -> list[str]:
    """The categories that `--like` gives a column, which keep their codes."""
    return (earlier[name].categories or []) if name in earlier else []


def _training_words(
    prepared: Prepared,
    division: TrainValidationSplit,
    names: list[str],
    sought: Mapping[str, Collection[str]],
    executor: Executor,
) -> dict[str, _TrainingWords]:
    """A column is read no further if the first split already has all its `sought` words."""
    portions, reader = division.training_portions, division.reader
    counts = {name: Counter[str]() for name in names}
    for some in (portions[:1], portions[1:]) if sought else (portions,):
        unfinished = [n for n in names if n not in sought or counts[n].keys() != {*sought[n]}]
        if some and unfinished:
            task = partial(_count_words, reader, unfinished)
            for _, more in executor.map_runs(task, some, "Counting categories"):
                _add(counts, more)

    alike: dict[str, set[str]] = {}
    for name in filter(partial(varies_by_file, prepared.table), names):
        if spellings := {word for each in alike_spellings(counts[name]) for word in each}:
            alike[name] = spellings
    occurrences: set[tuple[str, str, int]] = set()
    if alike:
        locate = partial(_locate_words, reader, alike)
        occurrences = occurrences.union(*executor.map(locate, portions, "Comparing spellings"))

    found = {}
    for name, rows in counts.items():
        its = [(word, file) for column, word, file in occurrences if column == name]
        merged = merged_spellings(rows, its, prepared.fitted.schema.rules) if its else {}
        for word, kept in merged.items():
            rows[kept] += rows.pop(word)
        found[name] = _TrainingWords(rows, merged)
    return found


def _in_validation(
    division: TrainValidationSplit, sought: Mapping[str, list[str]], executor: Executor
) -> dict[str, list[str]]:
    """Which of each column's `sought` words occur in validation rows, and not just in a gap."""
    counts = {name: Counter[str]() for name, its_words in sought.items() if its_words}
    if counts:
        task = partial(_count_words, division.reader, list(counts), side=VALIDATION)
        for _, more in executor.map_runs(task, division.portions, "Counting new categories"):
            _add(counts, more)
    found = {name: words.in_order(rows.keys() & sought[name]) for name, rows in counts.items()}
    return {name: its_words for name, its_words in found.items() if its_words}


def _count_words(
    reader: HoldOutReader,
    names: Sequence[str],
    portions: Sequence[SplitWithOffsets],
    side: int = TRAIN,
) -> dict[str, Counter[str]]:
    """Count each word's rows on one side. Bad rows are skipped; the last pass reports them."""
    counts = {name: Counter[str]() for name in names}
    for rows in (rows for portion in portions for rows in reader.batches(portion, names)):
        is_counted = (rows.sides == side) & rows.has_weight
        for name in names:
            found, places = rows.decoder.words(name)
            for word, uses in zip(found, np.bincount(places[is_counted]).tolist(), strict=False):
                if word is not None and uses:
                    counts[name][word] += uses
            check_size(name, len(counts[name]))
    return counts


def _add(counts: Mapping[str, Counter[str]], more: Mapping[str, Counter[str]]) -> None:
    for name, rows in more.items():
        counts[name].update(rows)
        check_size(name, len(counts[name]))


def _locate_words(
    reader: HoldOutReader, wanted: Mapping[str, set[str]], portion: SplitWithOffsets
) -> set[tuple[str, str, int]]:
    """Find which files have the `wanted` words, as (column, word, file) triples."""
    return {
        (name, *pair)
        for rows in reader.batches(portion, list(wanted))
        for name, spellings in wanted.items()
        for pair in files_by_word(rows.decoder, name, rows.trained, spellings)
    }


def _pruned(column: Column, counts: Counter[str], least: int) -> tuple[Column, list[str]]:
    """The column with its frequent categories and one for the rest, and any notice."""
    name, frequent = column.name, words.in_order(w for w, rows in counts.items() if rows >= least)
    if len(frequent) >= MAX_CATEGORIES:
        cause = f"its {len(frequent):,} frequent values are past the limit of {MAX_CATEGORIES:,}"
        raise Refused(cause, f"column {name!r}", "Raise --min-count, or use --type COL=target.")
    if len(frequent) == len(counts):
        return replace(column, categories=frequent), []
    rare = _RARE
    while rare in counts:
        rare = f"({rare})"
    notice = (
        f"In {name!r}, {len(counts) - len(frequent):,} of {count(len(counts), 'value')} have "
        f"fewer than {count(least, 'training row')}, and share the category {rare!r} with any "
        "new value."
    )
    return replace(column, categories=[*frequent, rare], rare=rare), [notice]


def _uncoded(scanned: Sequence[str], categories: list[str], rules: int) -> list[str]:
    codes = words.Dictionary(categories, rules)
    return [w for w in scanned if codes.code(w) is None and codes.loose_code(w) is None]


def _untrained_notices(column: Column, scanned: Sequence[str], rules: int) -> Iterator[str]:
    if unseen := len(_uncoded(scanned, column.categories or [], rules)):
        yield (
            f"No row that is trained on has {unseen:,} of the values of {column.name!r}; they are "
            "read as missing, as in `predict`."
        )


def _category_notices(column: Column, old: Column | None, min_count: int | None) -> Iterator[str]:
    name, categories = column.name, column.categories or []
    if old and (added := categories[len(old.categories or []) :]):
        yield f"Column {name!r} gets {count(len(added), 'new code')}, for {listed(added)}."
        if min_count:
            yield f"--min-count does not apply to {name!r}, which had no rare category."
    if pair := look_alikes(categories):
        yield f"In {name!r}, {pair[0]!r} and {pair[1]!r} look alike, and are kept apart."
