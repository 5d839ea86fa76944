"""All that a run's report shows. A part that cannot be had becomes a notice."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ..common.aws import Account
from ..common.errors import Error, Refused, as_error, as_notice
from ..config.stored import stored_config
from ..data.datasets.dataset import Dataset
from ..data.preprocess.schema import Schema
from ..jobs.record import RunRecord
from ..models.loading import open_model
from ..models.predicting.predictor import Predictor
from ..runs.run import Run, find_model
from ..runtime.run_directory import BEFORE_REFIT
from ..store import workspace
from ..store.layout import CONFIG
from .evaluation import Evaluation
from .plots import learning_curves
from .targets import evaluate_targets
from .validation import ScoredRows, score_validation


class Findings:
    def __init__(self, run: Run) -> None:
        self.status, self.record, self.run_facts = run.status(), run.record, run.facts()
        self.is_free = not run.billed
        self.notices: list[str] = []
        self.config: str | None = None
        self.params: dict[str, Any] = {}
        self.predictor: Predictor | None = None
        self.dataset: Dataset | None = None
        self.rows: ScoredRows | None = None
        self.evaluation = Evaluation()

        with self._or_notice("the parameters"):
            self.params = stored_config(run.files).get("model", {}).get("params", {})
            self.config = (run.files.read(CONFIG) or b"").decode()
        if self.status.state == "completed":
            with self._or_notice("importance and validation plots"):
                store = run.files.store
                self.predictor = open_model(find_model(run, store), store=store)
        with self._or_notice("the Dataset's steps and validation plots"):
            self.dataset = _dataset_of(run.record)
        if self.predictor and self.dataset and self.dataset.manifest.validation:
            with self._or_notice("validation plots"):
                validated = self.predictor
                if self.status.refit:  # the run's own model has trained on those rows
                    before = run.files.local_file(BEFORE_REFIT)
                    validated = open_model(before, store=run.files.store)
                self.rows = score_validation(self.dataset, validated)
                self.evaluation = evaluate_targets(self.rows, validated)
        self.importance = self.predictor.importance() if self.predictor else []
        self.curves = learning_curves(self.status.history, self.status.best_round)

    @property
    def schema(self) -> Schema | None:
        if self.dataset:
            return self.dataset.manifest.encoding
        return self.predictor.about.encoding if self.predictor else None

    @contextmanager
    def _or_notice(self, part: str) -> Iterator[None]:
        """An error in the block becomes a notice that the report lacks this part."""
        try:
            yield
        except (Error, OSError) as error:
            self.notices.append(f"The report lacks {part}. {as_notice(as_error(error))}")


def _dataset_of(record: RunRecord) -> Dataset:
    """A copy in the workspace saves reading from S3, and outlives a move of the workspace."""
    account = Account(record.cluster.profile, record.cluster.region)
    with suppress(Refused):
        return Dataset.at(str(workspace.home() / "datasets" / record.dataset_id), account)
    dataset = Dataset.at(record.dataset, account)
    if dataset.id != record.dataset_id:
        cause = f"this is now another Dataset than the run's, which was {record.dataset_id}"
        raise Refused(cause, record.dataset, "Shard the table again with the same options.")
    return dataset
