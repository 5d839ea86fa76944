"""Plan every point of a grid, and run them."""

import os
from typing import Any

from .. import machine, text
from ..config.spec import Spec
from ..console import announce, log
from ..planning.brief import prepare
from ..planning.plan import Plan
from ..runs.record import CONFIG
from ..storage import workspace
from ..worker.files import write_atomically
from .queue import run_all
from .record import STOP, STUDY_RECORD, PlannedPoint, StudyRecord
from .study import Study


class SweepPlan:
    """A Plan for each point. Making it refuses the whole sweep if any point cannot work."""

    def __init__(self, spec: Spec) -> None:
        self._brief = brief = prepare(spec)
        cluster = brief.launcher.cluster
        self._spec = brief.resolved(cluster, spec.sweep)
        self._plans = [
            Plan(brief, cluster.model_copy(update={"instances": instances, "factor": factor}))
            for factor in spec.factors
            for instances in spec.instance_counts
        ]
        notices = (notice for plan in self._plans for notice in plan._record.notices)
        self._notices = list(dict.fromkeys(notices))
        announce(self._notices)

    @property
    def max_cost_usd(self) -> float | None:
        costs = [plan.max_cost_usd for plan in self._plans]
        return None if None in costs else sum(filter(None, costs))

    def run(self, yes: bool) -> Study:
        """A point that fails does not end the sweep. Ctrl-C does, and keeps what has finished."""
        self._brief.check_consent(yes, self.max_cost_usd)
        for plan in self._plans:
            plan.upload()
        study = self._store()
        try:
            run_all(self._plans, self._brief.launcher.instances_at_once, study._folder / STOP)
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
        threads, cores = text.count(first.cluster.threads or 1, "thread"), machine.cores()
        here = f"{threads} for each worker on a machine of {text.count(cores, 'core')}"
        write_atomically(folder / CONFIG, self._spec.to_yaml().encode())
        StudyRecord(
            id=study_id,
            dataset=first.dataset,
            loss=first.loss,
            setting=first.cluster.instance_type or here,
            notices=self._notices,
            points=[
                PlannedPoint(
                    instances=plan._record.cluster.instances,
                    factor=plan._record.cluster.factor,
                    run=os.path.relpath(plan._folder, folder),
                )
                for plan in self._plans
            ],
        ).save(folder / STUDY_RECORD)
        return Study(folder)

    def to_dict(self) -> dict[str, Any]:
        return {
            "points": [plan.to_dict() for plan in self._plans],
            "max_cost_usd": self.max_cost_usd,
            "notices": self._brief.dataset.notices + self._notices,
        }

    def __str__(self) -> str:
        """What the points share, then what each has of its own."""
        facts = [plan._facts() for plan in self._plans]
        own = [name for name in facts[0] if len({each.get(name) for each in facts}) > 1]
        shared = {name: value for name, value in facts[0].items() if name not in own}
        table = [own, *([each.get(name, "") for name in own] for each in facts)]
        parts = [text.facts_as_text(shared), text.columns(table) if own else ""]
        if self._brief.launcher.billed:
            parts.append(f"The whole sweep: {text.worst_case(self.max_cost_usd)}.")
        return "\n\n".join(filter(None, parts))
