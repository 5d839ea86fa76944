"""The result of `evaluate`."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from html import escape
from typing import Any, Literal

from ...common import text
from ..predicting.drift_report import Drift
from .interval import Interval
from .measuring import Measurement
from .rules import Rules

_SHOWN_SLICES = 10


class Comparison:
    """The scores on some rows.

    Attributes:
        rows: How many rows were scored.
        scores: The model's scores, by name.
        against: The other model's. This and the rest are None without one.
        difference: The model's `metric` less the other's: `value`, and the `low` and `high` ends of
            its 95% interval, which are None if the rows are too few.
        improvement: The same, but positive where the model is better, whatever the metric.
        verdict: "better" or "worse" if the interval excludes 0, and otherwise "unclear".
    """

    def __init__(self, measurement: Measurement, rules: Rules) -> None:
        self.measurement, self.rows = measurement, measurement.rows
        self.metric, self.higher_is_better = rules.metric, rules.higher_is_better
        self.scores, *others = measurement.scores
        self.against = others[0] if others else None
        self.difference = self.improvement = measurement.difference
        if self.difference and not self.higher_is_better:
            self.improvement = self.difference.negated()

    @property
    def verdict(self) -> Literal["better", "worse", "unclear"] | None:
        if self.against is None:
            return None
        if (gain := self.improvement) is None or gain.low is None or gain.high is None:
            return "unclear"
        return "better" if gain.low > 0 else "worse" if gain.high < 0 else "unclear"

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.rows,
            "scores": self.scores,
            "against": self.against,
            "difference": self.difference and asdict(self.difference),
            "improvement": self.improvement and asdict(self.improvement),
            "verdict": self.verdict,
        }


class Slice(Comparison):
    """The rows that have one `value` in a `column`. A missing value is None."""

    def __init__(
        self, column: str, value: str | None, measurement: Measurement, rules: Rules
    ) -> None:
        super().__init__(measurement, rules)
        self.column, self.value = column, value

    @property
    def name(self) -> str:
        if self.value is None:
            return f"{self.column} is missing"
        is_range = self.value.startswith("[") and self.value.endswith(")")
        return f"{self.column} {'in' if is_range else '='} {self.value}"

    @property
    def merit(self) -> float:
        """The improvement, or without another model the score. Higher is better, or undefined."""
        if self.against is not None:
            return self.improvement.value if self.improvement else math.inf
        if (score := self.scores.get(self.metric)) is None:
            return math.inf
        return score if self.higher_is_better else -score

    def to_dict(self) -> dict[str, Any]:
        return {"column": self.column, "value": self.value} | super().to_dict()

    def __repr__(self) -> str:
        return f"<Slice where {self.name}>"


class Evaluation(Comparison):
    """What `evaluate()` gives: `rows`, `scores`, `against`, `difference`, `improvement`, `verdict`.

    Attributes:
        metric: The score that the difference, the verdict and the order of the slices go by.
        slices: The same attributes for each `column` and `value` of `by`, worst first.
        overlap: The estimated share of the rows that a model was trained on. None if unknown.
        drift, prediction_drift, drifted: As `predict` gives them, for the first model.
        report: The path of the HTML page.
    """

    def __init__(
        self,
        names: Sequence[str],
        runs: Sequence[str],
        rules: Rules,
        whole: Measurement,
        slices: Sequence[Slice],
        overlaps: Sequence[float | None],
        drift: Drift,
        notices: list[str],
    ) -> None:
        super().__init__(whole, rules)
        self.names, self.runs, self.notices = list(names), list(runs), notices
        self.slices = sorted(slices, key=lambda each: (each.merit, each.name))
        self.overlap = None if None in overlaps else max(each or 0.0 for each in overlaps)
        self.drift_report, self.drifted, document = drift, drift.drifted, drift.to_dict()
        self.drift: list[dict[str, Any]] | None = document["drift"]
        self.prediction_drift: dict[str, Any] | None = document["prediction_drift"]
        self.report: str | None = None
        self._is_ranking = rules.about.task == "ranking"
        self._thresholds = () if rules.targets else rules.thresholds

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch evaluate --json` prints."""
        return {
            "run": self.runs[0],
            "against_run": [*self.runs, None][1],
            "metric": self.metric,
            "higher_is_better": self.higher_is_better,
            **super().to_dict(),
            "slices": [each.to_dict() for each in self.slices],
            "overlap": self.overlap,
            **self.drift_report.to_dict(),
            "report": self.report,
            "notices": self.notices,
        }

    @property
    def size(self) -> str:
        queries = f" in {self.measurement.units:,} queries" if self._is_ranking else ""
        return text.count(self.rows, "row") + queries

    @property
    def headline(self) -> str:
        if self.verdict is None:
            return f"{self.metric} {text.score(self.scores[self.metric])}"
        words = {"better": "Better than", "worse": "Worse than", "unclear": "No clear change from"}
        return f"{words[self.verdict]} {self.names[1]}"

    @property
    def summary(self) -> str:
        """Drift is said at once, as it can make the verdict meaningless."""
        drift = f" These rows have drifted from training: {self.drift_report.facts().get('Drift')}."
        return self._result + drift * self.drifted

    @property
    def _result(self) -> str:
        direction = f"{'Higher' if self.higher_is_better else 'Lower'} is better."
        if not self.difference:
            return f"{self.names[0]} on {self.size}. {direction}"
        change = f"The {self.metric} of {self.names[0]} differs by {signed(self.difference.value)}"
        change += f" on {self.size}"
        if self.difference.low is None:
            return f"{change}, which are too few for an interval. {direction}"
        return f"{change} (95% interval {ends(self.difference)}). {direction}"

    def score_table(self) -> list[list[str]]:
        """A row for each score, with the metric first, and the thresholds if a model has one."""
        columns = self.measurement.scores
        names = dict.fromkeys([self.metric, *(name for each in columns for name in each)])
        rows = [[name, *(text.score(each.get(name)) for each in columns)] for name in names]
        if any(each is not None for each in self._thresholds):
            shown = (f"{0.5 if each is None else each:.5g}" for each in self._thresholds)
            rows.append(["at the threshold", *shown])
        return [["Score", "model", "against"][: 1 + len(columns)], *rows]

    def slice_table(self) -> list[list[str]]:
        rows = [["Slice, worst first", "rows", self.metric]]
        rows[0] += ["against", "difference", "95% interval", "verdict"] * (self.against is not None)
        for each in self.slices:
            scores = (text.score(its.get(self.metric)) for its in each.measurement.scores)
            rows.append([each.name, f"{each.rows:,}", *scores])
            if each.verdict:
                change = signed(each.difference.value) if each.difference else text.UNKNOWN
                rows[-1] += [change, ends(each.difference), each.verdict]
        return rows

    def __str__(self) -> str:
        parts = [f"{self.headline}\n{self.summary}", text.columns(self.score_table())]
        if self.slices:
            parts.append(text.columns(self.slice_table()[: 1 + _SHOWN_SLICES]))
        if (more := len(self.slices) - _SHOWN_SLICES) > 0:
            parts[-1] += f"\nand {more:,} more in the report"
        facts = self.drift_report.facts() | {"Report": str(self.report)}
        return "\n\n".join([*parts, text.facts_as_text(facts)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>"

    def __repr__(self) -> str:
        return f"<Evaluation of {self.runs[0]}: {self.headline}>"


def signed(value: float) -> str:
    return f"{value:+.3g}" if abs(value) < 1000 else f"{value:+,.0f}"


def ends(interval: Interval | None) -> str:
    if interval is None or interval.low is None or interval.high is None:
        return text.UNKNOWN
    return f"{signed(interval.low)} to {signed(interval.high)}"
