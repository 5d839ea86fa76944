"""A Run: the view of a job that trains."""

import copy
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self, Unpack

from ..backends import backend_of
from ..common import text
from ..common.console import announce
from ..common.errors import Refused
from ..config.stored import stored_config
from ..jobs.record import TRAINING_KINDS, RunRecord, trains
from ..jobs.status import ENDED, Status, WorkerUse
from ..runtime.model_file.decision import caveat
from ..store import workspace
from ..store.layout import CONFIG, RUN_RECORD
from ..store.run_store import RunFiles, RunStore
from ..store.s3 import is_s3
from .access import Where, checked
from .ending import fetch_model, open_store, record_if_ended
from .job import Job, JobFailed, TaskJob
from .model_files import download, is_archive, run_that_stored, run_with_id_tables, unpack
from .named_models import pin_model
from .summary import Summary
from .tracking import catch_up, is_tracked, mlflow_run

_OF_A_SEARCH = ("trials", "chosen")  # in the search's own document


class RunFailed(JobFailed):
    """A run ended without a model. `run` is that Run."""

    run: "Run"


class Run(Job[Status]):
    """One training. `train()` and `Plan.submit()` make one; `Run(id)` opens one.

    Members that the reference does not list serve studies and the CLI, and may change.
    """

    record: RunRecord
    reused = False  # whether the command that gave this handle found the run under its name

    def __init__(self, run: str | os.PathLike[str] | RunFiles, **where: Unpack[Where]) -> None:
        if not isinstance(run, RunFiles):
            run = open_store(checked(where)).find(run, RUN_RECORD)
        super().__init__(run)

    def _open(self) -> None:
        super()._open()
        if self.record.kind not in TRAINING_KINDS:
            cause = "this job shards or scores a table, and trains nothing"
            raise Refused(cause, self.id, "The commands status, logs, stop and resume take its id.")
        self._reader = backend_of(self.record.cluster).reader(self.scheduler, self.record)

    @property
    def folder(self) -> Path:
        return self.files.fetch()

    @property
    def params(self) -> dict[str, Any] | None:
        """The hyperparameters, or for a search's run those of its best trial once it completes."""
        if self.record.study:
            self.status()  # so that the end-of-run hook has stored the best trial's config
        return self._params()

    def _params(self) -> dict[str, Any] | None:
        if self.record.params is not None and not self.record.study:
            return copy.deepcopy(self.record.params)
        with suppress(Refused, KeyError):  # a damaged config must not hide the run
            return dict(stored_config(self.files)["model"]["params"])
        return None

    def _members(self) -> list[dict[str, Any]] | None:
        """The `rounds` and own `params` of each model, if the run averages several."""
        if self.record.study or self.record.workload.members > 1:
            with suppress(Refused, KeyError):
                return list(stored_config(self.files)["model"]["members"])
        return None

    @property
    def metrics(self) -> dict[str, float | None]:
        """The scores of the latest round, or of the best one after early stopping.

        They are from before any refit.
        """
        return self.status().metrics

    @property
    def model(self) -> str | None:
        """A path that `xgboost.Booster` loads, once the run has completed."""
        return self.status().model

    def wait(self) -> Self:
        """Block until the run ends, and raise RunFailed unless it completed."""
        status = self.follow()
        announce(status.notices)
        self.log_to_mlflow()
        if status.state != "completed":
            remedy = (
                f"`gbdtlaunch logs {self.id}` shows what the instances printed, and "
                f"`gbdtlaunch resume {self.record.resume_id}` takes the run up again."
            )
            failure = RunFailed(status.reason or status.state, self.id, remedy)
            failure.run = self
            raise failure
        return self

    def log_to_mlflow(self) -> None:
        """If the run was given --mlflow and has ended, log what the server still lacks."""
        if is_tracked(self.files, self.record) and (status := self.status()).state in ENDED:
            catch_up(self.files, [(self.record, status)], self.record.resume_id)

    def request_stop(self, reason: str = "stopped on request") -> None:
        if not ((stored := self.stored_status()) and stored.state in ENDED):
            super().request_stop(reason)

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --json` prints."""
        return self._document(self.status()) | {"config": str(self.files.local_file(CONFIG))}

    def shared_summary(self) -> Summary:
        status = self._read_status()
        record_if_ended(self.files, self.record, status)
        return self._brief(status)

    def _brief(self, status: Status) -> Summary:
        """A summary that is small and the same on every machine: no history, and no local path."""
        paths = {"model": status.model, "artifact": status.artifact}
        uris = {key: path and self.files.uri(Path(path).name) for key, path in paths.items()}
        document = self._document(status) | uris | {"history": None, "reused": False}
        return Summary.of(self.record, document, self._reader.is_provisional())

    def _document(self, status: Status) -> dict[str, Any]:
        record = self.record
        return {
            "run": record.id,
            "owner": record.owner,
            "name": record.name,
            "reused": self.reused,
            "backend": record.cluster.backend,
            "mode": record.cluster.mode or ("builtin" if record.resources.is_builtin else None),
            "dataset": record.dataset,
            "parent": record.parent and record.parent.model_dump(),
            "params": self._params(),
            "members": self._members(),
            "instances": record.cluster.instances,
            "instance_type": record.cluster.instance_type,
            "factor": record.cluster.factor,
            "threads": record.cluster.threads,
            "shared_cores": record.resources.shared_cores,
            **{name: value for name, value in asdict(status).items() if name not in _OF_A_SEARCH},
            "threshold": status.decision and status.decision.threshold,
            "config": self.files.uri(CONFIG),
            "mlflow_run": mlflow_run(self.files, record.cluster),
            "notices": record.notices + status.notices,
        }

    def status(self) -> Status:
        return self.scheduler.with_credentials(self._collect)

    def _collect(self) -> Status:
        status = self._read_status()
        fetch_model(self.files, status)
        if record_if_ended(self.files, self.record, status):
            self.update_index(status)
        return status

    def update_index(self, status: Status) -> None:
        """Store what a bucket's listing shows of the run, if it has ended."""
        if self.files.is_remote and status.state in ENDED and not self._reader.is_provisional():
            self.files.index(self.stamp, self._brief(status).model_dump())

    def _read_status(self) -> Status:
        self.scheduler.with_credentials(self._reopen_if_resumed)
        return self._reader.status()

    def stored_status(self) -> Status | None:
        """The status, if it is known without the network."""
        return self._reader.stored_status()

    @property
    def status_notices(self) -> list[str]:
        return self.status().notices

    def follow(self) -> Status:
        title = text.count(self.record.cluster.instances, "instance")

        def progress_of(status: Status) -> tuple[int, str]:
            return status.rounds, f"{title}: {activity(status, self.record)}"

        return self.follow_as(title, self.record.rounds, progress_of)

    def facts(self) -> dict[str, str]:
        status, record = self.status(), self.record
        phases = {name: text.seconds(value) for name, value in asdict(status.seconds).items()}
        current = "" if status.state in ENDED else f": {activity(status, record)}"
        resumed = ", resumed" if status.resumed else ""
        is_calibrated = bool(status.decision and status.decision.calibration)
        best = "the best was" if status.refit else "the model is cut to"
        members, rounds = self._members(), f"{status.rounds:,} of {record.rounds:,}"
        if members and record.study:  # its limit was for each trial
            rounds = f"{status.rounds:,}, of all the members together"
        elif status.best_round:
            rounds += f"; {best} round {status.best_round:,}"
        metrics = ", ".join(
            f"{name} {text.score(value)}{caveat(name, is_calibrated)}"
            for name, value in status.metrics.items()
        )
        billed = f"{status.billable_seconds} billable seconds on each instance"
        facts = {
            "Run": f"{record.id} ({status.state}{current}{resumed})",
            "Name": record.name,
            "Reason": status.reason,
            "Owner": record.owner,
            "Search": record.study and f"{record.study}; this run keeps its model",
            "Average": members and f"of {text.count(len(members), 'model')}, as its config lists",
            "Instances": record.instances_in_words,
            "Adds to": record.parent and str(record.parent),
            "Rounds": rounds,
            "Refit": status.refit and f"{status.refit}, with the validation rows",
            **record.function_facts(),
            "Metrics": f"{metrics} (before the refit)" if metrics and status.refit else metrics,
            **(status.decision.facts() if status.decision else {}),
            "Time": "{total} (start-up {startup}, load {load}, training {train})".format(**phases),
            "Cost": status.billable_seconds and f"{text.dollars(status.cost_usd)} for {billed}",
            **{f"Expert {e.expert}": e.summary(record.loss) for e in status.experts},
            **{f"Worker {use.rank}": _usage(use) for use in status.workers},
            "Model": status.model,
            "Artifact": status.artifact,
            "MLflow run": mlflow_run(self.files, record.cluster),
        }
        return {name: value for name, value in facts.items() if value}


def open_job(files: RunFiles) -> Run | TaskJob:
    """The view that suits the kind in the job's record."""
    return Run(files) if trains(files) else TaskJob(files)


def find_model(model: Run | str | os.PathLike[str], store: RunStore) -> Path:
    """The model file of a Run, a run's id, `@NAME`, or a model or its archive here or in s3://."""
    model = pin_model(model, store)
    if not isinstance(model, Run):
        remedy = "Give a run, its id, or the model.ubj of one."
        if not isinstance(model, str | os.PathLike):
            remedy += " A Search has a `best` run, and a Study its `runs`."
            cause = "the model must be one that gbdtlaunch trained"
            raise Refused(cause, f"the {type(model).__name__}", remedy)
        if is_s3(name := os.fspath(model)):
            files = run_that_stored(name, store)
            return find_model(Run(files), store) if files else _whole(download(name, store), store)
        if (path := workspace.absolute(name)).is_file():
            return _whole(unpack(path, name, store), store) if is_archive(path) else path
        if name.endswith((".ubj", ".tar.gz")) and "://" not in name:
            raise Refused("there is no such file", str(path), remedy)
        model = Run(store.find(model, RUN_RECORD))
    if model.model is None:
        remedy = f"See `gbdtlaunch status {model.id}`."
        raise Refused(f"the run is {model.state}, and has no model that loads", model.id, remedy)
    return Path(model.model)


def _whole(path: Path, store: RunStore) -> Path:
    """SageMaker's archive lacks the tables that encode ids, which the run's own model has."""
    if run := run_with_id_tables(path, store):
        with suppress(Refused):  # predicting then refuses the model, and says why
            return find_model(run, store)
    return path


def activity(status: Status, record: RunRecord) -> str:
    if status.state == "stopping":
        return "stopping"
    if status.refit:
        return f"refit round {status.refit.rounds_done} of {status.refit.rounds}"
    if status.trials:
        return f"{len(status.trials)} of {text.count(record.trials or 0, 'trial')}"
    if status.rounds:
        loss = text.score(status.metrics.get(record.loss))
        return f"round {status.rounds} of {record.rounds}, {record.loss} {loss}"
    if status.phase:
        return status.phase.lower()
    if status.seconds.load is None:
        return "starting" if status.seconds.startup is None else "loading"
    return "training"


def _usage(use: WorkerUse) -> str:
    parts = {
        "{:,} rows": use.rows,
        "peak {}": use.peak_memory_bytes and text.size(use.peak_memory_bytes),
        "{:.0f}% of memory": use.memory_utilization,
        "CPU {:.1f} s": use.cpu_seconds,
        "CPU {:.0f}%": use.cpu_utilization,
        "sent {}": text.size(use.sent_bytes) if use.sent_bytes else None,
    }
    known = [form.format(value) for form, value in parts.items() if value is not None]
    return ", ".join(known) or "nothing reported"
