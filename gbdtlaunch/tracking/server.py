"""Send entries to an MLflow server, adding only what it lacks."""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..runs.tracking import MlflowRecord
from ..store.layout import MLFLOW_RECORD
from ..store.s3 import is_s3
from .entries import DatasetUse, Entry

DEFAULT_EXPERIMENT = "gbdtlaunch"

_KEY, _ENDING = "gbdtlaunch.id", "gbdtlaunch.logged"
_TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
_FIRST_ANSWER_SECONDS = 10  # a server that is silent for this long counts as down
_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # The client would retry for minutes, and could create a run twice if an answer were lost.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
}


class Server:
    """An experiment on a tracking server. It changes this process's environment."""

    def __init__(self, uri: str, experiment: str | None) -> None:
        # AWS's plugin signs each request for the process's URI, whatever the client's is.
        os.environ.update(_SETTINGS, MLFLOW_TRACKING_URI=uri)
        import mlflow  # reads the telemetry setting

        self._client = mlflow.MlflowClient(uri)
        self._experiment = self._experiment_id(experiment or DEFAULT_EXPERIMENT)

    def _experiment_id(self, name: str) -> str:
        from mlflow.exceptions import MlflowException

        chosen = os.environ.get(_TIMEOUT)
        os.environ[_TIMEOUT] = chosen or str(_FIRST_ANSWER_SECONDS)
        found = self._client.get_experiment_by_name(name)
        if not chosen:
            del os.environ[_TIMEOUT]
        if found:
            return str(found.experiment_id)
        try:
            return str(self._client.create_experiment(name))
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # another run's logger was first
                raise
        return self._experiment_id(name)

    def log(self, entry: Entry, parent: str | None = None) -> None:
        """Safe to repeat after an interruption at any point, and from any machine."""
        found = self._find(entry.key)
        run = found or self._create(entry, parent)
        run_id = run.info.run_id
        # A run that someone has deleted in MLflow stays deleted.
        if run.info.lifecycle_stage == "active" and run.data.tags.get(_ENDING) != entry.ending:
            self._log_values(entry, run)
            if entry.dataset:
                self._log_dataset(run_id, entry.dataset)
            for child in entry.children:
                self.log(child, run_id)
            self._log_artifacts(run_id, entry)
            self._client.set_terminated(run_id, entry.status, _milliseconds(entry.ended))
            self._client.set_tag(run_id, _ENDING, entry.ending)
        if entry.files:
            entry.files.save(MLFLOW_RECORD, MlflowRecord(run=run_id, ending=entry.ending))

    def _find(self, key: str) -> Any:
        from mlflow.entities import ViewType

        query = f"tags.`{_KEY}` = '{key}'"
        found = self._client.search_runs([self._experiment], query, ViewType.ALL, max_results=1)
        return found[0] if found else None

    def _create(self, entry: Entry, parent: str | None) -> Any:
        tags = {_KEY: entry.key, "mlflow.source.name": "gbdtlaunch"}
        if entry.owner:  # who launched it, as anyone may be the one to log it
            tags["mlflow.user"] = entry.owner
        if parent:
            tags["mlflow.parentRunId"] = parent
        started = _milliseconds(entry.started)
        return self._client.create_run(self._experiment, started, tags, entry.name)

    def _log_values(self, entry: Entry, run: Any) -> None:
        from mlflow.entities import Metric, Param, RunTag

        run_id, known = run.info.run_id, run.data.params
        sent = {
            (name, each.step, each.value)
            for name in run.data.metrics
            for each in self._client.get_metric_history(run_id, name)
        }
        # MLflow refuses to change a parameter, and `resume` may change the instances.
        changed = {
            f"gbdtlaunch.resumed.{name}": value
            for name, value in entry.params.items()
            if known.get(name, value) != value
        }
        self._client.log_batch(
            run_id,
            metrics=[
                Metric(each.name, each.value, _milliseconds(entry.ended), each.step)
                for each in entry.metrics
                if each not in sent
            ],
            params=[Param(*pair) for pair in entry.params.items() if pair[0] not in known],
            tags=[RunTag(*pair) for pair in {**entry.tags, **changed}.items()],
        )

    def _log_dataset(self, run_id: str, use: DatasetUse) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        dataset = Dataset(
            name=f"dataset-{use.id}",
            digest=use.id,
            source_type="s3" if is_s3(use.location) else "local",
            source=json.dumps({"uri": use.location}),
            profile=json.dumps(use.profile),
        )
        context = InputTag("mlflow.data.context", "training")
        self._client.log_inputs(run_id, [DatasetInput(dataset, [context])])

    def _log_artifacts(self, run_id: str, entry: Entry) -> None:
        with TemporaryDirectory() as folder:
            for name, content in entry.artifacts():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
            if any(Path(folder).iterdir()):
                self._client.log_artifacts(run_id, folder)


def _milliseconds(seconds: float) -> int:
    return round(seconds * 1000)
