"""The result of `advise`, as data, text and HTML."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING, Any

from ..common import text
from ..config.spec import ClusterSpec
from ..data.datasets.dataset import Dataset
from ..runtime.util.files import write_atomically
from ..store import workspace
from .recommendation import Option, pareto_front
from .strategies import strategy_keys

if TYPE_CHECKING:
    from ..common.plotting import Plot

_MAX_TABLE_ROWS = 16


@dataclass(eq=False, repr=False)
class Advice:
    """The time, memory, traffic and cost of each choice of machines. `advise()` makes it."""

    dataset: Dataset
    _options: Sequence[Option]
    best: Option | None
    why: str
    suggestions: list[str]
    notices: list[str]
    _probe_seconds: float
    _limits: ClusterSpec
    _plot: str | None = None

    @property
    def options(self) -> list[dict[str, Any]]:
        """Every option. `basis` says which figures were measured, and `ranges` bounds the rest."""
        return [option.to_dict() for option in self._options]

    @property
    def recommendation(self) -> dict[str, Any]:
        """`why`, and the best option's machines and strategy: None if nothing meets the limits."""
        resources = self.best.resources if self.best else None
        return {
            "instances": resources and resources.instances,
            "instance_type": resources and resources.instance_type,
            "mode": self.best and self.best.mode,
            **strategy_keys(self.best.strategy if self.best else None),
            "why": self.why,
        }

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each option."""
        import pandas as pd

        return pd.DataFrame(self.options)

    def figure(self) -> "Plot":
        """Time against cost, as a matplotlib figure."""
        from .plots import time_against_cost

        return time_against_cost(self._options, self.best, self._limits)

    def write_plot(self) -> None:
        """Save the figure in the workspace."""
        path = workspace.home() / "advice.png"
        write_atomically(path, self.figure().png())
        self._plot = str(path)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch advise --json` prints."""
        return {
            "dataset": self.dataset.location,
            "options": self.options,
            "recommendation": self.recommendation,
            "suggestions": self.suggestions,
            "probe_seconds": self._probe_seconds,
            "plot": self._plot,
            "notices": self.notices,
        }

    def _table(self) -> list[str]:
        """The table's lines. A long table keeps only the Pareto front and the chosen type."""
        shown = list(self._options)
        if len(shown) > _MAX_TABLE_ROWS:
            optimal = pareto_front(shown)
            best_type = (self.best or shown[0]).resources.instance_type
            shown = [o for o in shown if o in optimal or o.resources.instance_type == best_type]
        rows = [self._row(option) for option in shown]
        names = [name for name in rows[0] if any(row[name] for row in rows)]
        lines = [text.columns([names, *([row[name] for name in names] for row in rows)])]
        lines.append("~ Estimated, with its range in brackets. A figure without ~ is measured.")
        if hidden := len(self._options) - len(shown):
            why = "each too small, or both slower and dearer than a listed one"
            lines.append(f"Not listed: {hidden} choices of other types, {why}.")
        return lines

    def _row(self, option: Option) -> dict[str, str]:
        figures, resources = option.figures, option.resources

        def cell(name: str, formatter: Callable[[float], str]) -> str:
            if not (figure := figures.get(name)):
                return ""
            return ("" if figure.basis == "measured" else "~") + formatter(figure.value)

        each = resources.instance_type or text.count(resources.threads, "thread")
        is_compared = resources.instances > 1 and any(o.strategy.flags for o in self._options)
        remarks = {
            "<- best": option is self.best,
            "does not fit": not option.fits,
            "shares cores": resources.shared_cores,
            "shard again": not option.divides_shards,
        }
        return {
            "Machines": f"{resources.instances} x {each}",
            "Divided": option.strategy.label if is_compared else "",
            "Mode": option.mode or "",
            "Time": figures["seconds"].shown(text.span),
            "Start-up": cell("startup_seconds", text.span),
            "Load": cell("load_seconds", text.span),
            "Train": cell("train_seconds", text.span),
            "Memory": cell("peak_memory_bytes", text.size),
            "Sent": cell("sent_bytes", text.size) if resources.instances > 1 else text.UNKNOWN,
            "Cost": cell("cost_usd", text.dollars),
            " ": ", ".join(remark for remark, applies in remarks.items() if applies),
        }

    def __str__(self) -> str:
        parts = ["\n".join(self._table()), self.why, " ".join(self.suggestions)]
        return "\n\n".join(filter(None, [*parts, self._plot and f"Plot  {self._plot}"]))

    def _repr_html_(self) -> str:
        table, suggestions = "\n".join(self._table()), " ".join(self.suggestions)
        return f"<p><b>{escape(self.why)}</b> {escape(suggestions)}</p><pre>{escape(table)}</pre>"

    def __repr__(self) -> str:
        return f"<Advice: {self.why}>"
