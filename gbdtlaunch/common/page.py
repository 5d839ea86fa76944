"""One self-contained HTML page, in the look that all reports share.

Everything here takes plain text and escapes it, except `Page.html`.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .plotting import Plot

PAGE = "report.html"
_CODE = re.compile(r"(?<![^\s(])`([^`]+)`")  # not a backtick within a quoted name

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1a1a1a; background: #fff;
       max-width: 78rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin: 0; line-height: 1.2 }
h2 { font-size: 1.15rem; margin: 2rem 0 .5rem; break-after: avoid }
.why { font-size: 1.15rem; max-width: 46rem }
.plots { display: grid; gap: 1.5rem;
         grid-template-columns: repeat(auto-fill, minmax(min(20rem, 100%), 1fr)) }
.columns { display: grid; gap: 0 3.5rem;
           grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)) }
.columns > div { min-width: 0 }
:is(.plots, .facts, .bars, .wide) + :is(.note, .wide) { margin-top: 1rem }
figure { margin: 0; break-inside: avoid }
img { width: 100% }
figcaption, .note { color: #555; font-size: .9rem; margin: .2rem 0 }
.wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: .9rem }
th, td { padding: .3rem .55rem; text-align: right; white-space: nowrap }
tr { border-bottom: 1px solid #ddd; break-inside: avoid }
.dimmed { background: #f3f3f3; color: #555 }
.facts th, .facts td, .bars th, .named :is(th, td):first-child {
  text-align: left; white-space: normal }
.facts th, .bars th, .named :is(th, td):first-child { padding-left: 0; min-width: 6.5rem }
.facts th { vertical-align: top; width: 24%; overflow-wrap: normal }
.facts, .bars { width: 100%; max-width: 52rem }
.bars th { font-weight: normal; width: 45% }
.bars td:last-child { width: 3.5rem }
.bars div { height: .8rem; background: #0072b2; print-color-adjust: exact }
p { max-width: 52rem }
summary { cursor: pointer; color: #0072b2; font-size: .9rem; margin: .5rem 0 }
pre { background: #f6f6f6; padding: 1rem; white-space: pre-wrap; font-size: .8rem }
@media (max-width: 30rem) {
  h1 { font-size: 1.5rem }
  table { font-size: .8rem }
  th, td { padding: .3rem .35rem }
}
@media print {
  body { font-size: 10pt; margin: 0 }
  .plots { grid-template-columns: 1fr 1fr; gap: .8rem }
  .columns { display: block }
  .wide { overflow: visible }
  table { font-size: 6.5pt; width: 100% }
  th, td { padding: .15rem .2rem }
  pre { columns: 2; font-size: 7pt }
}
"""


class Page:
    """A report, built from top to bottom. It opens with its subject's id and its conclusion."""

    def __init__(self, subject: str, headline: str, summary: str) -> None:
        self._title = subject
        self._parts = [
            note_as_html(subject),
            f"<h1>{escape(headline)}</h1>",
            f'<p class="why">{escape(summary)}</p>',
        ]

    def heading(self, text: str) -> None:
        self.html(f"<h2>{escape(text)}</h2>")

    def paragraph(self, text: str) -> None:
        """Add a paragraph, with text between backticks shown as code."""
        self.html(f"<p>{_with_code(text)}</p>")

    def notes(self, texts: Iterable[str]) -> None:
        self.html("".join(map(note_as_html, texts)))

    def preformatted(self, text: str) -> None:
        self.html(f"<pre>{escape(text)}</pre>")

    def facts(self, facts: Mapping[str, str]) -> None:
        rows = (f"<tr><th>{escape(name)}<td>{escape(value)}" for name, value in facts.items())
        self.html(f'<table class="facts">{"".join(rows)}</table>')

    def table(
        self, cells: Sequence[Sequence[str]], dimmed: Collection[int] = (), named: bool = False
    ) -> None:
        self.html(table_as_html(cells, dimmed, named))

    def bars(self, shares: Sequence[tuple[str, float]], longest: float) -> None:
        """Add a bar chart of named shares. A share equal to `longest` fills the width."""
        rows = (
            f'<tr><th>{escape(name)}<td><div style="width:{share / longest:.1%}"></div>'
            f"<td>{share:.1%}"
            for name, share in shares
        )
        self.html(f'<table class="bars">{"".join(rows)}</table>')

    @contextmanager
    def folded(self, summary: str) -> Iterator[None]:
        """Hide what the block adds until the reader opens it."""
        self.html(f"<details><summary>{escape(summary)}</summary>")
        yield
        self.html("</details>")

    def plots(self, plots: Mapping[str, "Plot"], captions: Mapping[str, str]) -> dict[str, bytes]:
        """Add a grid of captioned plots, and return each one's PNG by name."""
        from .plotting import data_uri  # matplotlib takes a second to load

        figures, pngs = [], {}
        for name, plot in plots.items():
            png = pngs[name] = plot.png()
            image = f'<img alt="{escape(plot.axes[0].get_title("left"))}" src="{data_uri(png)}">'
            caption = f"<figcaption>{escape(captions[name])}</figcaption>"
            figures.append(f"<figure>{image}{caption}</figure>")
        self.html(f'<div class="plots">{"".join(figures)}</div>')
        return pngs

    def columns(self, *builders: Callable[[], None]) -> None:
        """Put what each builder adds in its own column, on a wide screen."""
        self.html('<div class="columns">')
        for build in builders:
            self.html("<div>")
            build()
            self.html("</div>")
        self.html("</div>")

    def html(self, markup: str) -> None:
        """Add markup as it is. The caller has escaped the text in it."""
        self._parts.append(markup)

    def content(self) -> bytes:
        lines = [
            "<!doctype html>",
            '<html lang="en">',
            '<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(self._title)}</title>",
            f"<style>{_STYLE}</style>",
            *self._parts,
            "</html>\n",
        ]
        return "\n".join(lines).encode(errors="replace")


def table_as_html(
    cells: Sequence[Sequence[str]], dimmed: Collection[int] = (), named: bool = False
) -> str:
    """Render a table whose first row is the heading. `dimmed` indexes the other rows from 0.

    With `named`, the first column holds names, which are set left and may wrap.
    """
    heading, *rows = cells
    lines = ["<tr>" + "".join(f"<th>{escape(name)}</th>" for name in heading)]
    for number, row in enumerate(rows):
        start = '<tr class="dimmed">' if number in dimmed else "<tr>"
        lines.append(start + "".join(map(_cell, row)))
    return f'<div class="{"wide named" if named else "wide"}"><table>{"".join(lines)}</table></div>'


def note_as_html(text: str) -> str:
    return f'<p class="note">{_with_code(text)}</p>'


def _cell(text: str) -> str:
    is_estimate = text.startswith("~")
    return f"<td><i>{escape(text)}</i>" if is_estimate else f"<td>{escape(text)}"


def _with_code(text: str) -> str:
    return _CODE.sub(r"<code>\1</code>", escape(text))
