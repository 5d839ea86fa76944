"""Parses a job's log lines, in either mode."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from ....jobs.status import finite
from ....runtime.run_directory import REFIT_PREFIX, TRIAL_PREFIX, Outcome, Report
from ....runtime.supervise.sagemaker import STATUS_PREFIX
from .cloudwatch import Line
from .failures import last_error

_TAB = r"(?:\t|#011)"
_ROUND = re.compile(rf"\[(\d+)\]((?:{_TAB}(?:train|validation)-[\w@.-]+:[-+\w.]+)+)")
_OUR_ROUND = re.compile(r"^round (\d+)((?: \S+=\S+)+)")
_REFIT_ROUND = re.compile(rf"^{REFIT_PREFIX}(\d+)")
_MATRIX = re.compile(r"Train matrix has (\d+) rows and (\d+) columns")
_DROPPED = re.compile(r"not being used for distributed training|does not have (\w+ )?data")


@dataclass
class ParsedLogs:
    rows: dict[int, int] = field(default_factory=dict)  # by rank
    columns: dict[int, int] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)
    history: dict[str, list[float | None]] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)  # each rank's last
    restarted: bool = False
    # When each rank logged its first line and its matrix, and when the last round ended.
    started: dict[int, float] = field(default_factory=dict)
    loaded: dict[int, float] = field(default_factory=dict)
    trained: float | None = None
    # Reported by our supervisor, in script mode.
    reports: list[Report | None] = field(default_factory=list)
    restarts: list[str] = field(default_factory=list)
    outcome: Outcome | None = None
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)  # of a search, by number

    def add_reports(self, summary: dict[str, Any]) -> None:
        self.reports = [fields and Report(**fields) for fields in summary["reports"]]
        self.restarts = summary["restarts"]
        self.outcome = summary["outcome"] and Outcome(**summary["outcome"])
        self.rows = {r.rank: r.rows for r in self.reports if r and r.rows is not None}
        self.restarted |= bool(self.restarts) or any(r and r.resumed_at for r in self.reports)
        if (leader := self.reports[0]) and leader.history:
            self.history = {name: list(map(finite, past)) for name, past in leader.history.items()}
        if leader and leader.trials:
            # Until the job ends, a report can be older than the lines of trials before it.
            earlier = {} if self.outcome else self.trials
            self.trials = earlier | {trial["number"]: trial for trial in leader.trials}

    def add_refit_round(self, number: int) -> None:
        """The reports are printed only when a phase begins, and may arrive before or after this."""
        leader = self.reports[0] if self.reports else None
        if leader and leader.refit:
            leader.refit["rounds_done"] = max(leader.refit["rounds_done"], number)

    @property
    def rounds(self) -> int:
        return max(map(len, self.history.values()), default=0)


def parse_logs(lines: Sequence[Line]) -> ParsedLogs:
    parsed = ParsedLogs()
    other: dict[int, list[str]] = defaultdict(list)
    for rank, text, time in lines:
        parsed.started.setdefault(rank, time)
        if text.startswith(STATUS_PREFIX):
            with suppress(ValueError):  # CloudWatch cuts a very long line
                parsed.add_reports(json.loads(text.removeprefix(STATUS_PREFIX)))
        elif text.startswith(TRIAL_PREFIX):
            with suppress(ValueError):
                trial = json.loads(text.removeprefix(TRIAL_PREFIX))
                parsed.trials[trial["number"]] = trial
        elif refit := _REFIT_ROUND.search(text):
            parsed.add_refit_round(int(refit[1]))
        elif ours := _OUR_ROUND.search(text):
            _add_round(parsed, int(ours[1]) - 1, ours[2].replace("=", ":").split())
        elif scores := _ROUND.search(text):
            _add_round(parsed, int(scores[1]), re.split(_TAB, scores[2])[1:])
            parsed.trained = time
        elif matrix := _MATRIX.search(text):
            parsed.rows[rank], parsed.columns[rank] = int(matrix[1]), int(matrix[2])
            parsed.loaded[rank] = time
        elif _DROPPED.search(text):
            parsed.dropped.add(rank)
        else:
            other[rank].append(text)
    for rank, texts in other.items():
        if error := last_error(texts):
            parsed.errors[rank] = error
    return parsed


def _add_round(parsed: ParsedLogs, number: int, scores: list[str]) -> None:
    """Scores are matched by name, as their order in a line varies."""
    if number == 0 and parsed.rounds > 1:
        parsed.history, parsed.restarted = {}, True
    for score in scores:
        name, _, value = score.rpartition(":")
        values = parsed.history.setdefault(name, [])
        values += [None] * (number + 1 - len(values))
        values[number] = finite(float(value))
