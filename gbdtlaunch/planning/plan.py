"""A Plan: all that would happen, before any of it does."""

import copy
import json
import shutil
import time
from typing import Any

from .. import text
from ..aws.account import refusing
from ..config.spec import ClusterSpec
from ..data.dataset import Dataset
from ..errors import Refused
from ..runs.record import CONFIG, RUN_RECORD, RunRecord
from ..runs.run import Run, minding
from ..storage import workspace
from ..worker.files import write_atomically
from ..worker.store import Outcome, Store, write_json
from .brief import Brief
from .notices import job_notices
from .objectives import OBJECTIVES
from .order import Order


class Plan(text.ShownAsFacts):
    """One training, checked and ready. `plan()` makes it, and `submit()` starts it."""

    def __init__(self, brief: Brief, cluster: ClusterSpec) -> None:
        run_id, launcher = workspace.new_id("run"), brief.launcher
        inexact = launcher.inexact_metrics(brief.settings)
        self._brief, self._folder = brief, launcher.folder / "runs" / run_id
        self._order = Order(run_id, self._folder, brief.dataset, cluster, brief.settings, inexact)
        self._draft = draft = launcher.draft(self._order)
        self._record = RunRecord(
            id=run_id,
            cluster=cluster,
            dataset=draft.dataset,
            dataset_id=brief.dataset.id,
            shared_cores=draft.shared_cores,
            rounds=brief.settings.rounds,
            loss=_loss(brief),
            notices=[*job_notices(cluster, draft.shared_cores, inexact), *draft.notices],
            request=draft.request,
            context=draft.context,
        )
        self._run: Run | None = None

    @property
    def id(self) -> str:
        """The id that the Run will have."""
        return self._record.id

    @property
    def dataset(self) -> Dataset:
        return self._brief.dataset

    @property
    def params(self) -> dict[str, Any]:
        """The final hyperparameters. `request` has them as the backend spells them."""
        return copy.deepcopy(self._brief.settings.params)

    @property
    def request(self) -> dict[str, Any]:
        """Exactly what `submit()` hands to the backend."""
        return copy.deepcopy(self._record.request)

    @property
    def max_cost_usd(self) -> float | None:
        """The most that the instances can cost, or None if their price is unknown."""
        return self._draft.max_cost_usd

    @property
    def notices(self) -> list[str]:
        return self.dataset.notices + self._record.notices

    def upload(self) -> None:
        """Put the data where the request expects it, and check it there. `submit()` does too."""
        with refusing():
            self._brief.launcher.stage(self._order)

    def submit(self, *, yes: bool = False) -> Run:
        """Start the Run and return at once. A second call returns the same Run.

        A launch that costs money needs `yes=True`, or a `max_cost` in the plan.
        """
        if self._run is None:
            self._brief.check_consent(yes, self.max_cost_usd)
            self.upload()
            self._run = self._store()  # first, so that whatever happens the run can be found
            try:
                self._brief.launcher.submit(self._folder, self._run._record)
            except Refused:
                self._run = None
                shutil.rmtree(self._folder)
                raise
        return self._run

    def to_sagemaker(self) -> Any:
        """The same job as the SageMaker SDK's own objects, for pipelines and tuners.

        With version 3 of the SDK it is a `ModelTrainer`. With version 2 it is a pair: an
        `Estimator`, and the `TrainingInput`s for its `fit`. Call `upload()` before using them.
        """
        from ..backends.sagemaker.sdk import sdk_objects

        return sdk_objects(self._record)

    def _record_failure(self, reason: str) -> None:
        """Keep a point that the backend refused, so that its study shows it as failed."""
        self._run = self._store()
        write_json(Store(self._folder).outcome, vars(Outcome("failed", reason)))

    def _store(self) -> Run:
        config = self._brief.resolved(self._record.cluster).to_yaml()
        write_atomically(self._folder / CONFIG, config.encode())
        self._record.model_copy(update={"submitted": time.time()}).save(self._folder / RUN_RECORD)
        workspace.link_run(self._folder)
        return Run(self._folder)

    def _launch(self, yes: bool, detach: bool) -> Run:
        with minding(lambda: [self._run] if self._run else []):
            run = self.submit(yes=yes)
            return run if detach else run.wait()

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch train --dry-run --json` prints."""
        return {
            "run": self.id,
            "dataset": self._record.dataset,
            "request": self.request,
            "max_cost_usd": self.max_cost_usd,
            "notices": self.notices,
        }

    def _facts(self) -> dict[str, str]:
        cluster, train = self._record.cluster, self._order.training_channel()
        rows = max(map(train.rows_of, range(cluster.instances)))
        shards = text.count(len(train.assignment[0]) * train.copies, "shard")
        return {
            "Plan": f"{self.id} ({cluster.backend})",
            "Dataset": self._record.dataset,
            "Instances": self._record.instances_in_words,
            "Each reads": f"{shards}, about {rows:,} rows",
            "Rounds": str(self._record.rounds),
            "Params": json.dumps(self.params),
            **self._draft.facts,
        }

    def __repr__(self) -> str:
        return f"<Plan {self.id}>"


def _loss(brief: Brief) -> str:
    params = brief.settings.params
    metrics, own = params["eval_metric"], OBJECTIVES[params["objective"]].loss
    channel = "validation" if brief.dataset._manifest.validation else "train"
    return f"{channel}-{own if own in metrics else metrics[0]}"
