"""The run directory: the files that workers and their supervisor write, and anyone may read."""

import errno
import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from .util.files import write_atomically

REPORT_VERSION = 1
# The files that the launcher also reads or writes, through its RunStore.
MODEL, ID_TABLES, PARENT = "model.ubj", "id-tables.json", "parent.ubj"
BEFORE_REFIT = "before-refit.ubj"  # the model that the validation rows scored
SAMPLE = "sample.npz"  # the rows that the model's profile is made from
STOP, OUTCOME, RESTARTS, CHECKPOINT = "stop", "outcome.json", "restarts.json", "checkpoint.zip"
WORKER_OUTPUTS = (BEFORE_REFIT, MODEL, CHECKPOINT)  # rank 0 writes these
TRIAL_PREFIX = "trial "  # starts the log line of a trial that has ended
REFIT_PREFIX = "refit round "  # starts the log line of each round of a refit
_ID_TABLES_ATTRIBUTE = "gbdtlaunch_ids"  # also in `models.description`, which is not shipped

T = TypeVar("T")

Event = Literal[
    "started", "ready", "joined", "loaded", "refitting", "trained", "finished", "failed"
]


@dataclass
class Report:
    """One worker's status, rewritten at every event and heartbeat."""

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
    busy_beats: int = 0  # heartbeat intervals with CPU or network activity
    resumed_at: int = 0  # rounds restored from a checkpoint
    experts: list[dict[str, Any]] = field(default_factory=list)  # each one's rows and scores
    trials: list[dict[str, Any]] = field(default_factory=list)  # of a search, as they end
    chosen: dict[str, Any] | None = None  # the trials that a search's model is made from
    decision: dict[str, Any] | None = None  # the model's threshold and calibration
    refit: dict[str, int] | None = None  # once it has begun: its rows, its rounds, and those done
    version: int = 2


@dataclass(frozen=True)
class Outcome:
    """How a run ended. The supervisor writes it."""

    state: Literal["completed", "failed", "stopped"]
    reason: str | None = None
    ended: float | None = None
    exhausted_bytes: int | None = None  # if memory ran out, the most that the worker could have
    version: int = REPORT_VERSION


def report_name(rank: int) -> str:
    return f"workers/{rank}.json"


def log_name(rank: int) -> str:
    return f"workers/{rank}.log"


class RunDirectory:
    def __init__(self, location: str | Path) -> None:
        self.folder = Path(location)
        self.job = self.folder / "job.json"
        self.tracker = self.folder / "tracker.json"
        self.checkpoint = self.folder / CHECKPOINT
        self.restarts = self.folder / RESTARTS
        self.scratch = self.folder / "scratch"
        self.model = self.folder / MODEL
        self.before_refit = self.folder / BEFORE_REFIT
        self.id_tables = self.folder / ID_TABLES
        self.parent = self.folder / PARENT
        self.sample = self.folder / SAMPLE
        self.stop_request = self.folder / STOP
        self.outcome = self.folder / OUTCOME

    def report(self, rank: int) -> Path:
        return self.folder / report_name(rank)

    def log(self, rank: int) -> Path:
        return self.folder / log_name(rank)

    def read_report(self, rank: int) -> Report | None:
        return _read(self.report(rank), lambda fields: Report(**fields))

    def save_checkpoint(self, content: bytes | bytearray) -> None:
        write_atomically(self.checkpoint, content, durable=True)

    def attach_id_tables(self) -> None:
        """Add the run's id tables to its finished models. They are too large for job.json."""
        if self.id_tables.exists():
            from .util import ubjson  # loads numpy

            tables = {_ID_TABLES_ATTRIBUTE: self.id_tables.read_text()}
            for path in filter(Path.exists, (self.before_refit, self.model)):
                model = ubjson.with_attributes(path.read_bytes(), tables)
                write_atomically(path, model, durable=True)

    def read_restarts(self) -> list[str]:
        """Why each earlier attempt ended."""
        return _read(self.restarts, lambda fields: list(fields["reasons"])) or []

    def read_restart_seconds(self) -> float:
        """How long the earlier attempts took in all."""
        return _read(self.restarts, lambda fields: float(fields.get("seconds", 0))) or 0.0

    def add_restart(self, reason: str, seconds: float) -> None:
        fields = {"reasons": [*self.read_restarts(), reason], "seconds": seconds}
        write_json(self.restarts, {"version": REPORT_VERSION, **fields})

    def clear_attempt(self) -> None:
        """Delete one attempt's files. The checkpoint and the logs stay."""
        reports = self.folder.glob("workers/*.json")
        for path in (self.tracker, self.model, self.before_refit, *reports):
            path.unlink(missing_ok=True)
        self.clear_scratch()

    def clear_scratch(self) -> None:
        """Delete what a killed worker leaves: its cache, and partly written files."""
        shutil.rmtree(self.scratch, ignore_errors=True)
        for pattern in ("workers/.*", *(f".{name}.*" for name in WORKER_OUTPUTS)):
            for partial in self.folder.glob(pattern):
                partial.unlink(missing_ok=True)

    def read_outcome(self) -> Outcome | None:
        return _read(self.outcome, lambda fields: Outcome(**fields))


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value).encode() + b"\n")


def read_json(path: Path) -> Any:
    """The file's JSON value, or None if it has not been written yet."""
    return _read(path, lambda value: value)


def _read(path: Path, convert: Callable[[Any], T]) -> T | None:
    try:
        return convert(json.loads(path.read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise OSError(errno.EBADMSG, f"the file is damaged ({error})", str(path)) from None
