"""The style that all plots share."""

import base64
import io
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

# The colours suit colour-blind readers, and the markers suit black and white.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_MARKERS = "osD^vP"


class Plot(Figure):
    """A figure that shows itself in a notebook, with no need for pyplot."""

    def png(self) -> bytes:
        self.savefig(content := io.BytesIO(), format="png")
        return content.getvalue()

    _repr_png_ = png

    def data_uri(self) -> str:
        return data_uri(self.png())

    def add_legend(self, handles: Sequence[Artist]) -> None:
        labels = [escape_math(str(handle.get_label())) for handle in handles]
        if labels:
            columns = max(1, min(4, 62 // (max(map(len, labels)) + 6)))
            self.legend(
                handles,
                labels,
                loc="outside lower center",
                ncols=columns,
                frameon=False,
                fontsize=9,
            )
            self.set_figheight(self.get_figheight() + 0.2 * -(-len(labels) // columns))


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def new_plot(title: str, x: str, y: str) -> tuple[Plot, Axes]:
    plot = Plot(figsize=(5, 3.3), dpi=140, layout="constrained")
    axes = plot.subplots()
    axes.set(xlabel=escape_math(x), ylabel=escape_math(y))
    axes.set_title(escape_math(title), loc="left", fontweight="bold")
    axes.grid(axis="y", alpha=0.3)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    return plot, axes


def series_style(number: int) -> tuple[str, str]:
    """The colour and marker of a series."""
    return _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]


def escape_math(label: str) -> str:
    """Escape dollar signs, between which matplotlib would render mathematics."""
    return label.replace("$", r"\$")


def can_draw(label: str) -> bool:
    """Whether the font has every character. It draws a box for one that it lacks."""
    font = get_font(findfont(FontProperties()))
    return all(font.get_char_index(ord(character)) for character in label)
