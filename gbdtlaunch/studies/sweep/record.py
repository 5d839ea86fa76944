"""The record of a study: written before its first point runs."""

from typing import Any

from ...store.records import Frozen, Record

STOP = "stop"  # tells the launcher, if it still runs, to start no more points


class PlannedPoint(Frozen):
    instances: int
    factor: int
    run: str  # from `RunFiles.reference_to`
    variant: str = ""  # its values of the keys that vary, as in "max_bin=32"
    config: dict[str, Any]  # fully resolved, so that another process can start the run
    predicted_seconds: float | None = None
    predicted_memory_bytes: int | None = None


class StudyRecord(Record):
    id: str
    owner: str | None = None  # earlier releases recorded none
    dataset: str
    loss: str
    setting: str  # the hardware of an instance, in words
    notices: list[str]
    points: list[PlannedPoint]
    name: str | None = None  # from --name
