"""The record of a run: written once, before anything starts."""

from typing import Any

from ..config.spec import ClusterSpec
from ..storage.records import Record
from ..text import count

RUN_RECORD = "run.json"
CONFIG = "config.yaml"


class RunRecord(Record):
    id: str
    cluster: ClusterSpec
    dataset: str
    dataset_id: str
    shared_cores: bool
    rounds: int  # asked for
    loss: str  # the metric that stands for the run in a table
    notices: list[str]
    request: dict[str, Any]
    context: dict[str, Any]  # what else the backend needs to follow the run
    submitted: float = 0.0  # seconds since 1970

    @property
    def instances_in_words(self) -> str:
        each = self.cluster.instance_type or count(self.cluster.threads or 1, "thread")
        notes = {", spot": self.cluster.spot, ", on shared cores": self.shared_cores}
        return f"{self.cluster.instances} x {each}" + "".join(n for n, on in notes.items() if on)
