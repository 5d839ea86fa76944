"""The record of a study: written before its first point runs."""

from ..storage.records import Frozen, Record

STUDY_RECORD = "study.json"
STOP = "stop"  # tells the launcher, if it still runs, to start no more points


class PlannedPoint(Frozen):
    instances: int
    factor: int
    run: str  # the run's folder, relative to the study's, so that a workspace can move


class StudyRecord(Record):
    id: str
    dataset: str
    loss: str
    setting: str  # what an instance was
    notices: list[str]
    points: list[PlannedPoint]
