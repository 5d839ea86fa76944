"""Run a sweep's points side by side where the backend has room, and queue the rest."""

import time
from collections.abc import Mapping, Sequence

from ...backends.base import Busy
from ...common.aws import AwsError
from ...common.console import announce, log, progress
from ...common.errors import Refused
from ...common.text import count, seconds
from ...jobs.record import RunRecord
from ...jobs.status import ENDED, Status
from ...runs.job import stop_on_interrupt
from ...runs.plan import Plan
from ...runs.run import Run, activity
from ...store.run_store import RunFiles
from .record import STOP

# Other people's jobs may fill the quota: how often to retry, and for how long.
BUSY_RETRY_SECONDS, BUSY_PATIENCE_SECONDS = 30.0, 3600.0


class _Queue:
    def __init__(
        self,
        plans: Sequence[Plan],
        adopted: Sequence[Run],
        study: RunFiles,
        variants: Mapping[str, str],
    ) -> None:
        self._variants = variants  # the variant's name, by run id
        self._study, self._stopped = study, set[str]()
        self.plans, self.waiting, self._adopted = list(plans), list(plans), list(adopted)
        self.records = [run.record for run in adopted] + [plan.record for plan in plans]
        self.ended: dict[str, Status] = {}
        self._next_try, self._last_progress = 0.0, time.monotonic()

    def running(self) -> list[Run]:
        runs = [*self._adopted, *(plan.run for plan in self.plans if plan.run)]
        return [run for run in runs if run.id not in self.ended]

    def check_stop(self) -> bool:
        """If the study was stopped, stop its runs: `Study.stop` misses one being submitted."""
        if is_stopped := self._study.exists(STOP):
            self.waiting.clear()
            for run in self.running():
                if run.id not in self._stopped:
                    self._stopped.add(run.id)
                    run.request_stop()
        return is_stopped

    def start_what_fits(self) -> None:
        """Submit waiting points. With no known capacity, go on until the backend is busy."""
        for plan in list(self.waiting):
            cluster, capacity = plan.record.cluster, plan.config.planner.instances_at_once
            others = [run.record.cluster for run in self.running()]
            used = sum(c.instances for c in others if c.instance_type == cluster.instance_type)
            if self.check_stop() or time.monotonic() < self._next_try:
                return
            if used and capacity is not None and used + cluster.instances > capacity:
                continue
            try:
                plan.submit(yes=True)
            except Refused as refusal:
                idle = time.monotonic() - self._last_progress
                if isinstance(refusal, Busy) and (others or idle < BUSY_PATIENCE_SECONDS):
                    log.info("%s waits: %s", self._title(plan.record), refusal.cause)
                    self._next_try = time.monotonic() + BUSY_RETRY_SECONDS
                    return
                if not (others or self.ended):
                    raise
                fault = refusal.__cause__
                if isinstance(fault, AwsError) and (fault.needs_sign_in or not fault.answered):
                    raise fault from None  # AWS is unreachable; the point has not failed
                plan.record_failure(str(refusal))
            self.waiting.remove(plan)

    def poll(self) -> tuple[int, str]:
        """Poll the runs. Returns the total of rounds done, and a label for the progress bar."""
        rounds, labels = sum(r.rounds for r in self.records if r.id in self.ended), []
        for run in self.running():
            status = run.poll()
            rounds += status.rounds
            labels.append(f"{self._title(run.record)}: {activity(status, run.record)}")
            if status.state in ENDED:
                self._record_end(run.record, status)
        return rounds, labels[0] if len(labels) == 1 else f"{count(len(labels), 'point')} running"

    def pause(self) -> None:
        if running := self.running():
            running[-1].pause()
        elif self.waiting:
            time.sleep(max(0.0, self._next_try - time.monotonic()))

    def _record_end(self, record: RunRecord, status: Status) -> None:
        self.ended[record.id] = status
        self._next_try, self._last_progress = 0.0, time.monotonic()
        if status.state == "completed":
            log.info("%s took %s.", self._title(record), seconds(status.seconds.total))
        else:
            log.warning(
                "%s %s: %s (%s)", self._title(record), status.state, status.reason, record.id
            )
        announce(status.notices)

    def _title(self, record: RunRecord) -> str:
        number = [each.id for each in self.records].index(record.id) + 1
        instances, factor = record.cluster.instances, record.cluster.factor
        parts = [self._variants[record.id], count(instances, "instance")]
        if factor > 1:
            parts.append(f"factor {factor}")
        return f"Point {number} of {len(self.records)} ({', '.join(filter(None, parts))})"


def run_all(
    plans: Sequence[Plan], adopted: Sequence[Run], study: RunFiles, variants: Mapping[str, str]
) -> None:
    """Start the plans, and wait until they and the adopted runs have ended."""
    queue = _Queue(plans, adopted, study, variants)
    total = sum(record.rounds for record in queue.records)
    with stop_on_interrupt(queue.running), progress("Starting", total) as bar:
        for run in adopted:
            run.adopt()
        while queue.waiting or queue.running():
            queue.start_what_fits()
            queue.check_stop()
            bar(*queue.poll())
            queue.pause()
