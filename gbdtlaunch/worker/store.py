"""A run's storage, as the workers write it and anyone may read it."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from .files import write_atomically

REPORT_VERSION = 1

Event = Literal["started", "joined", "loaded", "trained", "finished", "failed"]


@dataclass
class Report:
    """One worker's account of itself, rewritten at every event and heartbeat."""

    rank: int
    pid: int
    heartbeat: float = 0.0
    events: dict[Event, float] = field(default_factory=dict)  # seconds since 1970
    rows: int | None = None
    rounds: int = 0
    history: dict[str, list[float]] = field(default_factory=dict)  # kept by rank 0 alone
    best_round: int | None = None
    peak_memory_bytes: int | None = None
    cpu_seconds: float | None = None
    sent_bytes: int | None = None
    error: str | None = None
    version: int = REPORT_VERSION


@dataclass(frozen=True)
class Outcome:
    """How a run ended, by its supervisor."""

    state: Literal["completed", "failed", "stopped"]
    reason: str | None = None
    ended: float | None = None
    version: int = REPORT_VERSION


class Store:
    def __init__(self, location: str | Path) -> None:
        self.folder = Path(location)
        self.job = self.folder / "job.json"
        self.tracker = self.folder / "tracker.json"
        self.checkpoint = self.folder / "checkpoint.ubj"
        self.model = self.folder / "model.ubj"
        self.stop_request = self.folder / "stop"
        self.outcome = self.folder / "outcome.json"

    def report(self, rank: int) -> Path:
        return self.folder / "workers" / f"{rank}.json"

    def log(self, rank: int) -> Path:
        return self.folder / "workers" / f"{rank}.log"

    def read_report(self, rank: int) -> Report | None:
        fields = read_json(self.report(rank))
        return None if fields is None else Report(**fields)

    def read_outcome(self) -> Outcome | None:
        fields = read_json(self.outcome)
        return None if fields is None else Outcome(**fields)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value).encode() + b"\n")


def read_json(path: Path) -> Any:
    """None if the file has not been written yet."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
