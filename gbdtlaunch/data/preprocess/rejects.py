"""Rows that cannot be used: refused together, or set aside with their reasons."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...common.errors import Problem, refuse
from ..readers.batch import MAX_FAULTS, RowFault
from ..readers.table import Table
from ..sources.files import Channel
from .schema import Step

# A hint that is added to errors, in the commands that have these options.
SKIP = "--bad-rows skip sets such rows aside, and --categorical reads a column as text."


class Rejects:
    """Collects bad rows: writes them to `path`, or without one keeps the first few for an error."""

    def __init__(self, table: Table, path: Path | None, hint: str = "") -> None:
        self._table, self.path, self._hint = table, path, hint
        self._faults: list[RowFault] = []
        self._set_aside: Counter[Channel] = Counter()

    @property
    def limit(self) -> int | None:
        """How many faults of a batch are worth describing."""
        return None if self.path else MAX_FAULTS + 1

    def add(self, faults: Sequence[RowFault]) -> None:
        """Record faults. All those of one row must come in the same call."""
        faults = sorted(faults, key=lambda fault: fault.key)
        if self.path is None:
            self._faults += faults
            self.refuse_if_too_many(self._faults)
        elif faults:
            firsts = {(fault.key, fault.index): fault for fault in reversed(faults)}
            with self.path.open("a") as file:
                for fault in reversed(firsts.values()):
                    part, line = self._table.locate(fault.key)
                    self._set_aside[part.channel] += 1
                    column = self._table.column(part, fault.column)
                    entry = {"source": part.file.name, "line": line, "column": column}
                    print(json.dumps(entry | {"reason": fault.cause, "row": fault.row}), file=file)

    def add_in_later_pass(self, faults: Sequence[RowFault]) -> None:
        """Like `add`, except that rows which an earlier pass set aside are not listed again."""
        if self.path is None:
            self.add(faults)

    def steps(self, channel: Channel, rows: int) -> list[Step]:
        """A Step for the rows that were set aside since the last call, if there were any."""
        bad = self._set_aside.pop(channel, 0)
        return [Step("bad rows", channel, rows, rows - bad)] if bad else []

    def refuse_if_too_many(self, faults: Sequence[RowFault]) -> None:
        """Refuse at once if there are more faults than would be listed."""
        if self.path is None and len(faults) > MAX_FAULTS:
            self._refuse(faults[:MAX_FAULTS], f"more than {MAX_FAULTS} faults, of which the first")

    def close(self) -> None:
        self._refuse(self._faults, f"{len(self._faults)} faults")

    def _refuse(self, faults: Sequence[RowFault], headline: str) -> None:
        problems = [Problem(f.cause, self._table.place(f.key, f.column), f.remedy) for f in faults]
        refuse(problems, headline, self._hint)
