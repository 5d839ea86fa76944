"""Plan every point of a grid, then run them one after another."""

import os
from typing import Any

from .. import machine
from ..config.spec import Spec
from ..console import announce, log
from ..planning.plan import Plan, prepare, resolved
from ..runs.record import CONFIG
from ..runs.run import RunFailed
from ..storage import workspace
from ..text import count, seconds
from ..worker.files import write_atomically
from .record import STUDY_RECORD, PlannedPoint, StudyRecord
from .study import Study


class SweepPlan:
    """A Plan for each point. Making it refuses the whole sweep if any point cannot work."""

    def __init__(self, spec: Spec) -> None:
        assert spec.sweep
        self._dataset, settings = prepare(spec)
        self._spec = resolved(spec, self._dataset, settings)
        self._plans = [
            Plan(self._dataset, _at(spec, instances, factor), settings)
            for factor in spec.sweep.factors or [spec.cluster.factor]
            for instances in spec.sweep.instances
        ]
        notices = (notice for plan in self._plans for notice in plan._record.notices)
        self._notices = list(dict.fromkeys(notices))
        announce(self._notices)

    def run(self) -> Study:
        """A point that fails does not end the sweep. Ctrl-C does, and keeps what has finished."""
        study = self._store()
        try:
            for number, plan in enumerate(self._plans, 1):
                record = plan._record
                title = f"{count(record.instances, 'instance')}, factor {record.factor}"
                title = f"Point {number} of {len(self._plans)} ({title})"
                try:
                    took = plan._run_to_end()._status().seconds.total
                    log.info("%s took %s.", title, seconds(took))
                except RunFailed as failure:
                    log.warning("%s did not complete. %s", title, failure)
        except KeyboardInterrupt:
            study._write_report()
            if study.report:
                log.warning("The points so far are in %s", study.report)
            raise
        study._write_report()
        return study

    def _store(self) -> Study:
        study_id, first = workspace.new_id("study"), self._plans[0]._record
        folder = workspace.home() / "studies" / study_id
        write_atomically(folder / CONFIG, self._spec.to_yaml().encode())
        StudyRecord(
            id=study_id,
            dataset=first.dataset,
            loss=first.loss,
            cores=machine.cores(),
            threads=first.threads,
            notices=self._notices,
            points=[
                PlannedPoint(
                    instances=plan._record.instances,
                    factor=plan._record.factor,
                    run=os.path.relpath(plan._folder, folder),
                )
                for plan in self._plans
            ],
        ).save(folder / STUDY_RECORD)
        return Study(folder)

    def to_dict(self) -> dict[str, Any]:
        return {
            "points": [plan.to_dict() for plan in self._plans],
            "max_cost_usd": None,
            "notices": self._dataset.notices + self._notices,
        }

    def __str__(self) -> str:
        return "\n\n".join(map(str, self._plans))


def _at(spec: Spec, instances: int, factor: int) -> Spec:
    cluster = spec.cluster.model_copy(update={"instances": instances, "factor": factor})
    return spec.model_copy(update={"cluster": cluster, "sweep": None})
