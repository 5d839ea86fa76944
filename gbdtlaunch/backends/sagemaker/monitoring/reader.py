"""Reads the status of a training from its SageMaker job, its logs and its artifacts."""

from dataclasses import replace

from ....jobs.record import RunRecord
from ....jobs.status import Seconds, State, Status, WorkerUse, read_outcome
from ...base import TrainingReader
from ..scheduler import SageMakerScheduler
from .results import ResultCollector
from .status import ended_at


class SageMakerReader(TrainingReader):
    _scheduler: SageMakerScheduler

    def __init__(self, scheduler: SageMakerScheduler, record: RunRecord) -> None:
        super().__init__(scheduler, record)
        self._results = ResultCollector(
            scheduler.files, record, scheduler.account, scheduler.cloudwatch
        )

    def stored_status(self) -> Status | None:
        """Phase times that include the image pull are dropped, as they would skew calibration."""
        if self._scheduler.files.needs_network or not (result := self._results.stored()):
            return None
        if not result.load_includes_pull:
            return result.status
        return replace(
            result.status, seconds=Seconds(result.status.seconds.total, None, None, None)
        )

    def is_provisional(self) -> bool:
        return bool((result := self._results.stored()) and result.is_provisional)

    def status(self) -> Status:
        return self._scheduler.with_credentials(self._status)

    def _status(self) -> Status:
        if refused := read_outcome(self._scheduler.files):
            return self._empty_status(refused.state, refused.reason)
        result = self._results.stored()
        if not (result and result.is_fresh):
            if job := self._scheduler.job.describe():
                if ended_at(job) is None:
                    return self._results.status(job, only_rank=0)
                result = self._results.collect(job, result)
            elif result is None:
                missing = self._scheduler.status_without_job()
                return self._empty_status(missing.state, missing.reason)
        return self._results.with_paths(result)

    def _empty_status(self, state: State, reason: str | None) -> Status:
        workers = [WorkerUse(rank) for rank in range(self._record.cluster.instances)]
        unknown = Seconds(None, None, None, None)
        cost = self._record.earlier_cost_usd
        return Status(state, reason, 0, None, {}, unknown, workers, None, {}, False, cost_usd=cost)
