"""The copy of an ended job's log in its run's bucket, since CloudWatch may expire the original."""

import re
from collections.abc import Sequence

from ....store.run_store import RunFiles
from .cloudwatch import Line

_LINE = re.compile(r"^(\d+\.\d+) \[(\d+)\] (.*)$", re.MULTILINE)


class StoredLog:
    """A run in the workspace has none."""

    def __init__(self, files: RunFiles, job: str) -> None:
        self._files, self._name = files, f"{job}.log"

    def read(self) -> list[Line]:
        content = self._files.read(self._name) if self._files.is_remote else None
        found = _LINE.findall((content or b"").decode(errors="replace"))
        return [Line(int(rank), text, float(time)) for time, rank, text in found]

    def merge(self, lines: Sequence[Line]) -> Sequence[Line]:
        """The longer of the copy and these lines from CloudWatch, which then replace the copy."""
        if len(stored := self.read()) >= len(lines):
            return stored
        if self._files.is_remote:
            content = "".join(f"{time:.3f} [{rank}] {text}\n" for rank, text, time in lines)
            self._files.write(self._name, content.encode(errors="replace"))
        return lines
