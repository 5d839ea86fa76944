"""What a listing shows of a job. A bucket's index stores it, so that the job need not be opened."""

from typing import Any, Self

from ..jobs.record import JobRecord, RunRecord
from ..store.records import Frozen


class Summary(Frozen):
    document: dict[str, Any]  # as `runs --json` prints it
    submitted: float
    backend: str
    instances: str  # in words
    factor: int
    loss: str | None  # None for a job that trains nothing
    is_provisional: bool = False  # a later look may find more, so it is not indexed

    @classmethod
    def of(cls, record: JobRecord, document: dict[str, Any], is_provisional: bool = False) -> Self:
        return cls(
            document=document,
            submitted=record.submitted,
            backend=record.cluster.backend,
            instances=record.instances_in_words,
            factor=record.cluster.factor,
            loss=record.loss if isinstance(record, RunRecord) else None,
            is_provisional=is_provisional,
        )
