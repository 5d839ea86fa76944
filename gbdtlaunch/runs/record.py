"""The record of a run: written once, before anything starts."""

from typing import Any

from ..config.spec import BackendName
from ..storage.records import Record

RUN_RECORD = "run.json"
CONFIG = "config.yaml"


class RunRecord(Record):
    id: str
    backend: BackendName
    dataset: str
    dataset_id: str
    instances: int
    factor: int
    threads: int
    shared_cores: bool
    rounds: int  # asked for
    loss: str  # the metric that stands for the run in a table
    notices: list[str]
    request: dict[str, Any]
    submitted: float = 0.0  # seconds since 1970
