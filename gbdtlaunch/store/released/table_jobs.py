"""The record that earlier releases kept of a job that shards or scores on SageMaker."""

import json
from typing import Any, Literal

from ..records import Record


class TableJobRecord(Record):
    """The content of `table-job.json`."""

    id: str
    verb: Literal["shard", "predict"]
    cluster: dict[str, Any]
    storage: str
    usd_per_hour: float | None
    request: dict[str, Any]
    notices: list[str]
    submitted: float = 0.0

    def as_job_record(self) -> bytes:
        """The content that `run.json` has for such a job today."""
        fields = self.model_dump(include={"version", "id", "request", "notices", "submitted"})
        context = {"storage": self.storage, "usd_per_hour": self.usd_per_hour}
        cluster = self.cluster | {"backend": "sagemaker"}  # releases stored the default, "local"
        added = {"kind": self.verb, "cluster": cluster, "context": context}
        return json.dumps(fields | added).encode()
