"""What the built-in algorithm's log lines tell."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...runs.status import finite
from .cloudwatch import Line

_TAB = r"(?:\t|#011)"
_ROUND = re.compile(rf"\[(\d+)\]((?:{_TAB}(?:train|validation)-[\w@.-]+:[-+\w.]+)+)")
_MATRIX = re.compile(r"Train matrix has (\d+) rows and (\d+) columns")
_DROPPED = re.compile(r"not being used for distributed training|does not have (\w+ )?data")
_ERROR = re.compile(r"\b\w*(?:Error|Exception): .+|terminate called.+|what\(\):.+")
# What a host says when it is another one that has failed.
_ECHO = re.compile(r"(?i)allreduce|allgather|broken pipe|connection reset|failed to connect")


@dataclass
class Transcript:
    rows: dict[int, int] = field(default_factory=dict)  # by rank
    columns: dict[int, int] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)
    history: dict[str, list[float | None]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)  # each rank's last
    restarted: bool = False

    @property
    def rounds(self) -> int:
        return max(map(len, self.history.values()), default=0)

    @property
    def cause(self) -> str | None:
        """The error of a host that failed of itself, rather than because a peer did."""
        own = [
            (rank, error) for rank, error in sorted(self.errors.items()) if not _ECHO.search(error)
        ]
        return f"algo-{own[0][0] + 1}: {own[0][1]}" if own else None


def read_transcript(lines: Sequence[Line]) -> Transcript:
    found = Transcript()
    for rank, text in lines:
        if scores := _ROUND.search(text):
            _add_round(found, int(scores[1]), re.split(_TAB, scores[2])[1:])
        elif matrix := _MATRIX.search(text):
            found.rows[rank], found.columns[rank] = int(matrix[1]), int(matrix[2])
        elif _DROPPED.search(text):
            found.dropped.add(rank)
        elif error := _ERROR.search(text):
            found.errors[rank] = error[0]
        elif found.errors.get(rank, "").endswith(":"):  # the message is on the next line
            found.errors[rank] += f" {text.strip()}"
    return found


def _add_round(found: Transcript, number: int, scores: list[str]) -> None:
    """Their order is not stable, so scores are taken by name."""
    if number == 0 and found.rounds > 1:
        found.history, found.restarted = {}, True
    for score in scores:
        name, _, value = score.rpartition(":")
        values = found.history.setdefault(name, [])
        values += [None] * (number + 1 - len(values))
        values[number] = finite(float(value))
