"""The page of an evaluation: the verdict, the scores, the slices and the drift."""

from matplotlib.axes import Axes

from ..common.page import Page
from ..common.plotting import Plot, can_draw, escape_math, new_plot, series_style
from ..models.comparison.evaluation import Comparison, Evaluation
from ..models.predicting.drift_report import Drift

_PLOTTED_SLICES, _UNFOLDED_ROWS, _LABEL_LENGTH = 12, 15, 30
_COLOURS = {"better": series_style(0)[0], "worse": series_style(1)[0], "unclear": "#777777"}


def page_of(found: Evaluation) -> Page:
    page = Page(" against ".join(found.runs), found.headline, found.summary)
    for notice in found.notices:
        page.paragraph(notice)
    page.columns(lambda: _scores(page, found), lambda: _plot(page, found))
    if found.slices:
        _slices(page, found)
    _drift(page, found.drift_report)
    return page


def _scores(page: Page, found: Evaluation) -> None:
    page.heading("Scores")
    page.table(found.score_table(), named=True)
    if found.overlap == 0:
        page.notes(["No sign was found that any of these rows were trained on."])


def _plot(page: Page, found: Evaluation) -> None:
    shown: list[tuple[str, Comparison]] = [("all rows", found)]
    for number, each in enumerate(found.slices[:_PLOTTED_SLICES], 1):
        if each.improvement if found.against else found.metric in each.scores:
            name = each.name if can_draw(each.name) else f"slice {number} of the table"
            shown.append((name[:_LABEL_LENGTH] + "…" * (len(name) > _LABEL_LENGTH), each))
    if found.against:
        plot, axes = _rows("Improvement", f"in {found.metric}; right of 0 is better", shown)
        axes.axvline(0, color="#333333", linewidth=0.8)
        for row, (_, part) in enumerate(shown):
            assert part.improvement
            gain, colour = part.improvement, _COLOURS[str(part.verdict)]
            if gain.low is not None and gain.high is not None:
                axes.hlines(row, gain.low, gain.high, colour)
            axes.plot(gain.value, row, "o", color=colour)
        caption = "Lines are 95% intervals, and grey ones include 0. A lone dot has too few rows."
    elif found.slices:
        plot, axes = _rows("The worst slices", found.metric, shown)
        axes.axvline(found.scores[found.metric], color="#333333", linewidth=0.8)
        scores = [part.scores[found.metric] for _, part in shown]
        axes.plot(scores, range(len(shown)), "o", color=_COLOURS["better"])
        caption = "A slice of few rows can be far off by chance."
    else:
        return
    page.heading("At a glance")
    page.plots({"slices": plot}, {"slices": caption})


def _rows(title: str, x: str, shown: list[tuple[str, Comparison]]) -> tuple[Plot, Axes]:
    plot, axes = new_plot(title, x, "")
    plot.set_size_inches(6, 1.1 + 0.24 * len(shown))
    axes.set_yticks(range(len(shown)), [escape_math(name) for name, _ in shown], fontsize=9)
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)
    return plot, axes


def _slices(page: Page, found: Evaluation) -> None:
    page.heading("Slices")
    _long_table(page, *found.slice_table())
    if found.against:
        page.notes(["Between equally good models, about one slice in 40 looks worse by chance."])


def _drift(page: Page, drift: Drift) -> None:
    page.heading("Drift")
    if drift.columns is None:
        page.paragraph("The model has no profile of its training rows to compare the table with.")
        return
    compared = [*drift.columns, *filter(None, [drift.predictions])]
    rows = (
        [
            "(the predictions)" if each is drift.predictions else each.column,
            "drifted" if each.drifted else "",
            f"{each.distance:.3f}",
            *(f"{share:.1%}" for share in (each.missing, each.missing_in_training)),
        ]
        for each in sorted(compared, key=lambda each: not each.drifted)
    )
    _long_table(page, ["Column", "", "distance", "missing", "missing in training"], *rows)
    distance = "A distance is the largest share of rows that has entered or left a range of values."
    page.notes([distance, "What has drifted comes first, and then what the model relies on most."])


def _long_table(page: Page, heading: list[str], *rows: list[str]) -> None:
    page.table([heading, *rows[:_UNFOLDED_ROWS]], named=True)
    if rest := rows[_UNFOLDED_ROWS:]:
        with page.folded(f"The other {len(rest):,}"):
            page.table([heading, *rest], named=True)
