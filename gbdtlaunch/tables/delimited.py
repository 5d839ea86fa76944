"""A CSV or TSV file, as batches of text cells."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from ..data import pieces
from ..data.source import MAX_LINE_BYTES, Source
from ..text import count
from .batch import LINE, Batch, cell_names
from .dialect import Dialect
from .faults import RowFault, column_in_words
from .records import UNCLOSED, Block, cut
from .spellings import SPACES

_BLOCK_BYTES = 6 * 2**20
_FIT = "Give every row the same cells, and quote any that holds the delimiter."


class Delimited:
    def __init__(self, source: Source, dialect: Dialect, keep_empty_rows: bool) -> None:
        self.source, self.dialect, self._keep_empty_rows = source, dialect, keep_empty_rows
        self.names: list[str] | None = dialect.names
        self.width = dialect.width
        self.header = dialect.names  # a line equal to it is where files were joined

    def batches(self, limit: int | None) -> Iterator[Callable[[], Batch]]:
        """Records are cut in order, and each block can then be parsed on any thread."""
        delimiter, line, rest = self.dialect.delimiter.encode(), self.dialect.first_line, b""
        done = self.dialect.data_start
        for data in self.source.blocks(done, _BLOCK_BYTES):
            done += len(data)
            text = rest + data + b"\n" * (not data.endswith(b"\n"))
            if b"\r" in text:
                text = text.replace(b"\r\n", b"\n")
            if BOM_UTF8[0] in text:  # each of some joined files may start with one
                text = text.removeprefix(BOM_UTF8).replace(b"\n" + BOM_UTF8, b"\n")
            block = cut(text, delimiter, done < self.source.size and len(rest) < MAX_LINE_BYTES)
            yield partial(self._parse, block, line, limit, done / self.source.size)
            line, rest = line + block.line_count, block.rest

    def _parse(self, block: Block, first_line: int, limit: int | None, progress: float) -> Batch:
        skipped: Counter[str] = Counter()
        faults = [
            self._fault(first_line + line, column, UNCLOSED, "Close the quote.", text)
            for line, column, text in block.broken[:limit]
        ]
        fitting, data = block.widths == self.width, block.data
        if not fitting.all():
            rows = pieces.between(data, np.append(0, block.ends))
            for row in np.flatnonzero(~fitting).tolist():
                text = rows[row].as_py()
                if not text.decode(errors="replace").strip(SPACES + self.dialect.delimiter):
                    skipped["blank line"] += 1
                elif limit and len(faults) >= limit:
                    break
                else:
                    width, line = int(block.widths[row]), first_line + int(block.lines[row])
                    cause = f"the row has {count(width, 'cell')}, not {self.width}"
                    faults.append(self._fault(line, min(width, self.width), cause, _FIT, text))
            data = bytes(pieces.content(pieces.pick(rows, np.flatnonzero(fitting))))

        schema = dict.fromkeys(cell_names(self.width), pl.String)
        cells = pl.DataFrame(schema=schema)
        if data:
            # Our own first line keeps polars from taking a blank one, or magic bytes, for more.
            lead = self.dialect.delimiter.join(schema).encode() + b"\n"
            cells = pl.read_csv(lead + data, schema=schema, separator=self.dialect.delimiter)
        cells = cells.with_columns(pl.Series(LINE, first_line + block.lines[fitting]))
        return Batch(self._without_filler(cells, skipped), faults, skipped, progress)

    def _without_filler(self, cells: pl.DataFrame, skipped: Counter[str]) -> pl.DataFrame:
        fillers = {"repeated header": self.header}
        if not self._keep_empty_rows:
            fillers["empty row"] = [""] * self.width
        for kind, filler in fillers.items():
            suspects = cells
            for name, expected in zip(cell_names(self.width), filler or [], strict=False):
                same = pl.col(name).fill_null("").str.strip_chars(SPACES) == expected
                if (suspects := suspects.filter(same)).is_empty():
                    break
            if filler and len(suspects):
                skipped[kind] += len(suspects)
                cells = cells.join(suspects.select(LINE), LINE, "anti", maintain_order="left")
        return cells

    def _fault(self, line: int, column: int, cause: str, remedy: str, text: bytes) -> RowFault:
        name = self.names[column] if self.names and column < self.width else None
        row = text.decode(errors="replace").removesuffix("\n")
        return RowFault(self.source.name, line, column_in_words(column, name), cause, remedy, row)
