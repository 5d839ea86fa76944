"""A Run: a handle on one training, which any process can open."""

import os
import time
from dataclasses import asdict
from typing import Any, Self

from .. import text
from ..backends import backend_named
from ..console import progress
from ..errors import Error
from ..storage import workspace
from .record import CONFIG, RUN_RECORD, RunRecord
from .status import ENDED, State, Status

_FIRST_POLL_SECONDS, _LAST_POLL_SECONDS = 0.02, 0.5


class RunFailed(Error):
    """A run ended without a model. `run` is that Run."""

    run: "Run"


class Run(text.ShownAsFacts):
    """One training. `train()` and `Plan.submit()` make one; `Run(id)` opens one."""

    def __init__(self, run: str | os.PathLike[str]) -> None:
        self._folder = workspace.find("runs", os.fspath(run), RUN_RECORD)
        self._record = RunRecord.load(self._folder / RUN_RECORD)
        self._backend = backend_named(self._record.backend)

    @property
    def id(self) -> str:
        return self._record.id

    @property
    def state(self) -> State:
        """pending, running, stopping, completed, failed or stopped."""
        return self._status().state

    @property
    def metrics(self) -> dict[str, float | None]:
        """Those of the latest round, or of the best one after early stopping."""
        return self._status().metrics

    @property
    def model(self) -> str | None:
        """A path that `xgboost.Booster` loads, once the run has completed."""
        return self._status().model

    def wait(self) -> Self:
        """Block until the run ends, and raise RunFailed unless it completed."""
        status = self._follow()
        if status.state != "completed":
            remedy = f"The workers' logs are in {self._folder / 'workers'}."
            failure = RunFailed(status.reason or status.state, self.id, remedy)
            failure.run = self
            raise failure
        return self

    def stop(self) -> None:
        """End the run, and return once nothing of it is left running."""
        if self.state not in ENDED:
            self._backend.stop(self._folder, self._record)
            self._follow()

    def logs(self) -> str:
        """What the workers have printed so far, each line behind its rank."""
        return self._backend.logs(self._folder, self._record)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --json` prints."""
        record = self._record
        return {
            "run": record.id,
            "dataset": record.dataset,
            "instances": record.instances,
            "factor": record.factor,
            "threads": record.threads,
            "shared_cores": record.shared_cores,
            **asdict(self._status()),
            "config": str(self._folder / CONFIG),
            "notices": list(record.notices),
        }

    def _status(self) -> Status:
        return self._backend.status(self._folder, self._record)

    def _follow(self) -> Status:
        record, began = self._record, time.monotonic()
        title = text.count(record.instances, "instance")
        title += f", factor {record.factor}" if record.factor > 1 else ""
        with progress(title, record.rounds) as bar:
            while (status := self._status()).state not in ENDED:
                bar(status.rounds, f"{title}: {_activity(status, record)}")
                # Waiting adds about a fiftieth to the run, and costs a long one no CPU.
                patience = (time.monotonic() - began) / 50
                time.sleep(min(max(patience, _FIRST_POLL_SECONDS), _LAST_POLL_SECONDS))
        return status

    def _facts(self) -> dict[str, str]:
        record, status = self._record, self._status()
        phases = {name: text.seconds(value) for name, value in asdict(status.seconds).items()}
        shared = ", on shared cores" if record.shared_cores else ""
        facts = {
            "Run": f"{record.id} ({status.state})",
            "Reason": status.reason,
            "Instances": f"{record.instances} x {text.count(record.threads, 'thread')}{shared}",
            "Rounds": f"{status.rounds} of {record.rounds}"
            + (f"; the model is cut to round {status.best_round}" if status.best_round else ""),
            "Metrics": ", ".join(f"{name} {text.score(v)}" for name, v in status.metrics.items()),
            "Time": "{total} (start-up {startup}, load {load}, training {train})".format(**phases),
        }
        for use in status.workers:
            facts[f"Worker {use.rank}"] = (
                f"{text.UNKNOWN if use.rows is None else f'{use.rows:,}'} rows, "
                f"peak {text.size(use.peak_memory_bytes)}, CPU {text.seconds(use.cpu_seconds)}, "
                f"sent {text.size(use.sent_bytes)}"
            )
        facts["Model"] = status.model
        return {name: value for name, value in facts.items() if value}

    def __repr__(self) -> str:
        return f"Run({self.id!r})"


def _activity(status: Status, record: RunRecord) -> str:
    if status.state == "stopping":
        return "stopping"
    if status.seconds.load is None:
        return "starting" if status.seconds.startup is None else "loading"
    loss = f", {record.loss} {text.score(status.metrics.get(record.loss))}" if status.rounds else ""
    return f"round {status.rounds} of {record.rounds}{loss}"
