"""The page of a run, section by section."""

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from ..common import text
from ..common.page import Page
from ..data.datasets.manifest import SourceFile
from ..data.preprocess.schema import Step
from .columns import column_facts
from .findings import Findings
from .plots import CAPTIONS
from .summary import headline, shares_of_gain, summary

T = TypeVar("T")

_SHOWN_ROWS, _FOLDED_ROWS = 15, 1000
_NAMED_SOURCES = 4


def page_of(found: Findings) -> Page:
    page = Page(found.record.id, headline(found), summary(found))
    page.notes(found.notices)
    _plots(page, found)

    def results() -> None:
        _importance(page, found)
        _tables(page, found)

    def circumstances() -> None:
        _data(page, found)
        _parameters(page, found)
        _resources(page, found)

    page.columns(results, circumstances)
    return page


def _plots(page: Page, found: Findings) -> None:
    captions = CAPTIONS | dict.fromkeys(found.curves, CAPTIONS["curve"])
    captions |= found.evaluation.captions
    page.plots(found.curves | found.evaluation.plots, captions)
    page.notes([" ".join([_plotted_rows(found), *found.evaluation.notes])])


def _plotted_rows(found: Findings) -> str:
    total, search = found.record.workload.validation_rows, found.record.study
    if found.record.fold_ids:
        return (
            "After cross-validation this model was trained on all the rows, which flatters its "
            f"scores. `gbdtlaunch report {search}` has those of the folds."
        )
    if not total:
        return (
            "No rows were held out, so all scores are of the training rows, which flatters them. "
            "`--validation 0.2` gives honest scores, and the plots of the task."
        )
    if not (found.rows and found.schema):
        return ""
    rows = text.count(total, "validation row")
    some = f"a sample of {len(found.rows.labels):,} of the" if found.rows.is_sample else "all"
    weight = found.schema.weight
    weighted = "" if weight is None else f", weighted by {weight!r}"
    chosen = " The search chose the model by them, so they flatter it." if search else ""
    early = ", from before the refit that trained on them" if found.status.refit else ""
    return f"The validation plots and tables are of {some} {rows}{weighted}{early}.{chosen}"


def _importance(page: Page, found: Findings) -> None:
    if not found.importance:
        return
    page.heading("Importance")
    shares = shares_of_gain(found.importance)
    unused = [each["feature"] for each in found.importance if each["gain"] <= 0]
    if shares:
        page.notes(["Each column's share of the gain of all splits, over all features made of it."])
        _first_and_folded(page, shares, lambda some: page.bars(some, longest=shares[0][1]))
    if unused:
        page.notes([f"No tree splits on {text.listed(unused, most=20)}."])


def _tables(page: Page, found: Findings) -> None:
    if scores := found.evaluation.scores:
        page.heading("Validation scores" + (", before the refit" if found.status.refit else ""))
        page.facts({name: text.score(value) for name, value in scores.items()})
    for title, (heading, *rows) in found.evaluation.tables.items():
        page.heading(title)
        _long_table(page, heading, rows)


def _data(page: Page, found: Findings) -> None:
    if not found.schema:
        return
    page.heading("What was done to the data")
    if not found.dataset:
        page.facts(column_facts(found.schema))
        return
    manifest = found.dataset.manifest
    facts = {"Source": _sources(manifest.sources)} | found.dataset.facts()
    if like := manifest.command.get("like"):
        facts["Prepared like"] = str(like)
    page.facts(facts | column_facts(found.schema))
    if manifest.steps:
        _long_table(page, ["Step", "Rows in", "Rows out"], list(map(_step_row, manifest.steps)))
    _first_and_folded(page, manifest.notices, page.notes)


def _sources(files: Sequence[SourceFile]) -> str:
    named = [f"{each.name} ({text.count(each.rows, 'row')})" for each in files]
    if len(named) <= _NAMED_SOURCES:
        return ", ".join(named)
    return f"{len(named):,} files, from {named[0]} to {named[-1]}"


def _step_row(step: Step) -> list[str]:
    name = step.name if step.channel == "train" else f"{step.name} ({step.channel})"
    return [name, f"{step.rows_in:,}", f"{step.rows_out:,}"]


def _parameters(page: Page, found: Findings) -> None:
    if found.config is None:
        return
    page.heading("Parameters")
    page.facts({name: _in_words(value) for name, value in sorted(found.params.items())})
    with page.folded(f"The config, which gbdtlaunch replay {found.record.id} runs again"):
        page.preformatted(found.config)


def _resources(page: Page, found: Findings) -> None:
    record, status = found.record, found.status
    page.heading("Time, memory and cost")
    peak = status.worst("peak_memory_bytes")
    facts = {"Backend": record.cluster.backend} | found.run_facts
    facts.setdefault("Cost", "Nothing is billed" if found.is_free else "Not known yet")
    facts["Peak memory"] = f"{text.size(peak)} on the worst worker" if peak else "Not reported"
    last = [name for name in facts if name.startswith(("Expert ", "Worker ", "Model", "Artifact"))]
    page.facts({name: facts[name] for name in sorted(facts, key=last.__contains__)})
    shown = found.dataset.notices if found.dataset else []
    page.notes(note for note in record.notices + status.notices if note not in shown)


def _long_table(page: Page, heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    _first_and_folded(page, rows, lambda some: page.table([heading, *some], named=True))


def _first_and_folded(page: Page, items: Sequence[T], add: Callable[[Sequence[T]], None]) -> None:
    """Show the first items, and fold the rest away. A short list is shown whole."""
    if len(items) <= 1.5 * _SHOWN_ROWS:
        add(items)
        return
    add(items[:_SHOWN_ROWS])
    rest = items[_SHOWN_ROWS:]
    some = f"The next {_FOLDED_ROWS:,} of " if len(rest) > _FOLDED_ROWS else ""
    with page.folded(f"{some}{len(rest):,} more"):
        add(rest[:_FOLDED_ROWS])


def _in_words(value: Any) -> str:
    if isinstance(value, list) and not any(isinstance(each, list) for each in value):
        return ", ".join(map(_in_words, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
