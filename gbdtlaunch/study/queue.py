"""Run a sweep's points side by side where the backend has room, and queue the rest."""

import time
from collections.abc import Sequence
from pathlib import Path

from ..backends.base import Busy
from ..console import announce, log, progress
from ..errors import Refused
from ..planning.plan import Plan
from ..runs.run import Run, activity, minding
from ..runs.status import ENDED, Status
from ..text import count, seconds

# Other people's jobs may fill the quota. We wait for them, but not for ever.
BUSY_RETRY_SECONDS, BUSY_PATIENCE_SECONDS = 30.0, 3600.0


class _Queue:
    def __init__(self, plans: Sequence[Plan], instances_at_once: int | None) -> None:
        self.plans, self.waiting = list(plans), list(plans)
        self.ended: dict[str, Status] = {}
        self._room = instances_at_once
        self._next_try, self._last_progress = 0.0, time.monotonic()

    def running(self) -> list[Run]:
        return [plan._run for plan in self.plans if plan._run and plan.id not in self.ended]

    def start_what_fits(self) -> None:
        for plan in list(self.waiting):
            used = sum(run._record.cluster.instances for run in self.running())
            wanted = used + plan._record.cluster.instances
            if time.monotonic() < self._next_try:
                return
            if used and self._room is not None and wanted > self._room:
                continue
            try:
                plan.submit(yes=True)
            except Refused as refusal:
                idle = time.monotonic() - self._last_progress
                if isinstance(refusal, Busy) and (used or idle < BUSY_PATIENCE_SECONDS):
                    log.info("%s waits: %s", self._title(plan), refusal.cause)
                    self._next_try = time.monotonic() + BUSY_RETRY_SECONDS
                    return
                if not any(each._run for each in self.plans):
                    raise
                plan._record_failure(str(refusal))
            self.waiting.remove(plan)

    def look(self) -> tuple[int, str]:
        """The rounds done in all, and a few words on what is going on."""
        rounds, doing = sum(self.plans[0]._record.rounds for _ in self.ended), []
        for plan in self.plans:
            if plan._run and plan.id not in self.ended:
                status = plan._run._watch()
                rounds += status.rounds
                doing.append(f"{self._title(plan)}: {activity(status, plan._record)}")
                if status.state in ENDED:
                    self._note_end(plan, status)
        return rounds, doing[0] if len(doing) == 1 else f"{count(len(doing), 'point')} running"

    def _note_end(self, plan: Plan, status: Status) -> None:
        self.ended[plan.id] = status
        self._next_try, self._last_progress = 0.0, time.monotonic()
        if status.state == "completed":
            log.info("%s took %s.", self._title(plan), seconds(status.seconds.total))
        else:
            log.warning("%s %s: %s (%s)", self._title(plan), status.state, status.reason, plan.id)
        announce(status.notices)

    def _title(self, plan: Plan) -> str:
        cluster, number = plan._record.cluster, self.plans.index(plan) + 1
        size = f"{count(cluster.instances, 'instance')}, factor {cluster.factor}"
        return f"Point {number} of {len(self.plans)} ({size})"


def run_all(plans: Sequence[Plan], instances_at_once: int | None, stop_file: Path) -> None:
    """With `instances_at_once` unknown, points start until the backend says that it is busy."""
    queue = _Queue(plans, instances_at_once)
    total = sum(plan._record.rounds for plan in plans)
    with minding(queue.running), progress("Starting", total) as bar:
        while queue.waiting or queue.running():
            if stop_file.exists():
                queue.waiting.clear()
            queue.start_what_fits()
            bar(*queue.look())
            if running := queue.running():
                running[-1]._pause()
            elif queue.waiting:
                time.sleep(max(0.0, queue._next_try - time.monotonic()))
