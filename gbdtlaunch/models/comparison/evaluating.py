"""Evaluate one model, or two on the same rows of a table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ...common.aws import Account
from ...common.errors import Refused
from ...common.executor import Executor
from ...common.text import count
from ...config.spec import DataSpec, Spec
from ...data.datasets.sharding import OpenExecutor
from ...data.sources.files import File
from ...data.sources.resolver import SourceResolver
from ...store import Storage, workspace
from ..evaluation.drift import measure_drift
from ..predicting.results import Results
from .evaluation import Evaluation, Slice
from .measuring import FEWEST_OF_A_KIND, FEWEST_UNITS, Measurement, measure
from .overlap import HARMLESS_SHARE, TrainingRows
from .row_file import RowFile
from .rules import Rules
from .scoring import LabelledTable
from .slices import Slicer


@dataclass(frozen=True)
class Entrant:
    name: str  # as the user gave it
    results: Results
    training_rows: TrainingRows


def evaluate_table(
    models: Sequence[Entrant],
    metric: str | None,
    by: Sequence[str | int],
    spec: Spec,
    root: Storage,
    open_executor: OpenExecutor,
) -> Evaluation:
    """Each model reads the table for itself, with its own encodings. Tasks write to `root`."""
    rules = Rules.of([each.results for each in models], metric)
    with workspace.temporary() as scratch:
        account = Account(spec.cluster.profile, spec.cluster.region)
        resolver = SourceResolver(scratch, account, spec.data)
        files = resolver.resolve(spec.data.sources)
        with open_executor(root, scratch, files) as executor:
            tables = list(_opened(models, files, spec.data, executor, by))
            scored = [table.score(rules.about.classes_by_label, executor) for table in tables]
        notices = [*resolver.notices, *_of_reading(models, tables)]
        rows = _paired(scored, _weighing(tables, notices), rules, notices, files[0].name)
        overlaps = [
            _overlap(model, table, its, is_compared=len(models) > 1)
            for model, table, its in zip(models, tables, scored, strict=True)
        ]
        notices += _of_overlaps(models, overlaps)
        whole = measure(rows, rules)
        notices += _of_measurement(whole, models, rules)
        slices = [its for each in tables[0].slicers for its in _slices(each, rows, rules, whole)]
    drift = measure_drift(models[0].results.predictor, tables[0].sample)
    names = [each.name for each in models]
    runs = [each.results.predictor.about.run for each in models]
    return Evaluation(names, runs, rules, whole, slices, overlaps, drift, notices + drift.notices())


def _opened(
    models: Sequence[Entrant],
    files: list[File],
    spec: DataSpec,
    executor: Executor,
    by: Sequence[str | int],
) -> Iterator[LabelledTable]:
    """Python steps go only to the models that were trained with steps, if one was."""
    has_steps = [bool(each.results.predictor.about.encoding.steps) for each in models]
    for model, is_stepped in zip(models, has_steps, strict=True):
        its = spec if is_stepped or not any(has_steps) else spec.model_copy(update={"steps": None})
        time = model.training_rows.time_column
        yield LabelledTable.open(model.results, files, its, executor, by, time)
        by = ()


def _of_reading(models: Sequence[Entrant], tables: Sequence[LabelledTable]) -> list[str]:
    """A notice names its model, unless it holds for all."""
    said = [table.reader.notices() for table in tables]
    named = (
        notice if all(notice in each for each in said) else f"{model.name}: {notice}"
        for model, its in zip(models, said, strict=True)
        for notice in its
    )
    return list(dict.fromkeys(named))


def _weighing(tables: Sequence[LabelledTable], notices: list[str]) -> int:
    """Which model's weights count for both: those of the first that has any."""
    names = [each.results.predictor.about.encoding.weight for each in tables]
    found = [n for n, name in enumerate(names) if tables[n].has(name)]
    chosen = [*found, *(n for n, name in enumerate(names) if name is not None), 0][0]
    if found and len(set(names)) > 1:
        notices.append(f"The models' weights differ, so both are scored with {names[chosen]!r}.")
    return chosen


def _paired(
    scored: Sequence[RowFile], weighing: int, rules: Rules, notices: list[str], place: str
) -> RowFile:
    """Put the models' scores side by side, in the rows that have a label and a weight."""
    ours, unscored, partial = scored[0], 0, 0
    rows = RowFile(ours.folder, rules.row_type(ours.dtype["by"].shape[0]))
    if len({each.rows for each in scored}) > 1:
        raise _read_differently("numbers of rows", place)
    size = min(each.block_rows for each in (*scored, rows))
    for blocks in zip(*(each.blocks(size) for each in scored), strict=True):
        first, weights = blocks[0], blocks[weighing]["weight"]
        for field in ("label", "upper") if rules.objective.has_bounds else ("label",):
            if not np.array_equal(first[field], blocks[-1][field], equal_nan=True):
                raise _read_differently("labels", place)
        records = np.zeros(len(first), rows.dtype)
        records[["label", "group", "by"]] = first[["label", "group", "by"]]
        records["weight"] = weights
        if rules.objective.has_bounds:
            records["upper"] = first["upper"]
        for model, block in enumerate(blocks):
            records["scores"][:, model, rules.columns[model]] = block["scores"]
        has_label = np.isfinite(first["label"]).reshape(len(first), -1)
        partial += int((has_label.any(axis=1) & ~has_label.all(axis=1)).sum())
        is_known = has_label.any(axis=1) & np.isfinite(weights) & (weights >= 0)
        unscored += int((~is_known).sum())
        rows.append(records[is_known & (weights > 0)])
    if not rows.rows:
        cause = "evaluating requires rows with a known label and a weight above 0, and it has none"
        raise Refused(cause, place, f"Check the column {rules.about.encoding.label!r}.")
    if unscored:
        notices.append(
            f"{count(unscored, 'row')} with no known label, weight or group left unscored."
        )
    if partial:
        notices.append(f"{count(partial, 'row')} with only some of the labels scored on those.")
    if weightless := ours.rows - rows.rows - unscored:
        notices.append(f"{count(weightless, 'row')} of weight 0 left unscored.")
    return rows


def _read_differently(what: str, place: str) -> Refused:
    cause = f"the models must be scored on the same rows, and they read different {what} from it"
    remedy = "Check their steps and missing values, or evaluate each by itself."
    return Refused(cause, place, remedy)


def _overlap(
    model: Entrant, table: LabelledTable, scored: RowFile, is_compared: bool
) -> float | None:
    """Only a model of an earlier release is compared without a check, as it can never have one."""
    found = model.training_rows.overlap_with(scored, table.time is not None)
    share = found.known_share(scored.rows)
    if share is None and is_compared and model.training_rows.is_recorded:
        cause = (
            "a comparison requires rows that neither model was trained on, and this model's sample "
            f"of its training rows is too thin to tell that of {count(scored.rows, 'row')}"
        )
        more = "more" if math.isinf(found.fewest) else f"at least {found.fewest:,}"
        store = ", or name the store of its Dataset with --to" * model.training_rows.dataset_helps
        raise Refused(cause, model.name, f"Give {more} rows{store}.")
    return share


def _of_overlaps(models: Sequence[Entrant], overlaps: Sequence[float | None]) -> Iterator[str]:
    for model, share in zip(models, overlaps, strict=True):
        if share is None:
            yield (
                f"Whether {model.name} was trained on these rows could not be checked: its sketch "
                "of its training rows is absent, or too coarse for so small a table."
            )
        elif share >= HARMLESS_SHARE:
            found = f"was trained on about {share:.0%} of these rows"
            if len(models) > 1:
                cause = f"this model {found}, where the more overfitted model would win"
                remedy = "Give rows that neither model was trained on, such as a later day's."
                raise Refused(cause, model.name, remedy)
            yield f"{model.name} {found}, so it will do worse on new ones than these scores say."


def _of_measurement(whole: Measurement, models: Sequence[Entrant], rules: Rules) -> Iterator[str]:
    for model, scores in zip(models, whole.scores, strict=True):
        if rules.metric not in scores:
            cause = f"the {rules.metric} of {model.name} is undefined on these rows"
            remedy = f"Give other rows, or choose from {', '.join(scores)}."
            raise Refused(
                cause, f"--metric {rules.metric}", remedy if scores else "Give other rows."
            )
    if whole.difference and whole.difference.low is None:
        units = "queries" if rules.about.task == "ranking" else "rows"
        kind = "events" if rules.objective.has_risk_sets else "of each class"
        has_kinds = rules.about.targets[0].classes or rules.objective.has_risk_sets
        among = f", with {FEWEST_OF_A_KIND} {kind}" if has_kinds else ""
        yield f"There is no interval, which requires at least {FEWEST_UNITS} {units}{among}."


def _slices(slicer: Slicer, rows: RowFile, rules: Rules, whole: Measurement) -> list[Slice]:
    key, names = slicer.slices(rows)
    with rows.divided(key) as parts:
        found = [
            Slice(slicer.column, names[number], measure(part, rules), rules)
            for number, part in parts.items()
        ]
    if sum(each.measurement.units for each in found) > whole.units:
        cause = "a query is scored whole, so all its rows must have one value in this column"
        raise Refused(cause, f"--by {slicer.column}", "Choose a column that describes the query.")
    return found
