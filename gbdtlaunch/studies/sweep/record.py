"""The record of a study: written before its first point runs."""

from typing import Any

from ...store.records import Frozen, Record

STUDY_RECORD = "study.json"
STOP = "stop"  # tells the launcher, if it still runs, to start no more points


class PlannedPoint(Frozen):
    instances: int
    factor: int
    run: str  # the run's folder, relative to the study's, so that a workspace can move
    variant: str = ""  # its values of the keys that vary, as in "max_bin=32"
    config: dict[str, Any]  # resolved, so that another process can start it
    predicted_seconds: float | None = None
    predicted_memory_bytes: int | None = None


class StudyRecord(Record):
    id: str
    dataset: str
    loss: str
    setting: str  # the hardware of an instance, in words
    notices: list[str]
    points: list[PlannedPoint]
