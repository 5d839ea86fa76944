"""One worker's part in a run, from joining to the stored model."""

import json
import time

import xgboost
from xgboost.callback import EarlyStopping, TrainingCallback

from . import group, usage
from .files import write_atomically
from .job import Job
from .loading import Loaded, load
from .reporter import Reporter
from .store import Store


def work(job: Job, rank: int, store: Store, reporter: Reporter) -> None:
    with group.joined(job, rank, store):
        reporter.event("joined")
        loaded = load(job, rank)
        with reporter.editing() as report:
            report.rows = loaded.matrices["train"].num_row()
        reporter.event("loaded")

        model = _train(job, loaded, _Recorder(job, rank, store, reporter))
        with reporter.editing() as report:
            report.sent_bytes = usage.sent_bytes()
            report.best_round = model.best_iteration + 1 if job.early_stopping_rounds else None
        reporter.event("trained")

        # Saving configures the model, which may be collective, so every rank does it.
        content = _labelled_copy(model, job)
    if rank == 0:
        write_atomically(store.model, content)
        store.checkpoint.unlink(missing_ok=True)


def _train(job: Job, loaded: Loaded, recorder: TrainingCallback) -> xgboost.Booster:
    params = {"base_score": loaded.base_score, **job.params, "nthread": job.threads}
    for name in ("monotone_constraints", "interaction_constraints"):
        if name in params:  # as text, XGBoost reads them as positions rather than names
            text = json.dumps(params[name])
            params[name] = f"({text[1:-1]})" if name == "monotone_constraints" else text
    callbacks = [recorder]
    if job.early_stopping_rounds:
        callbacks.append(EarlyStopping(rounds=job.early_stopping_rounds, save_best=True))
    return xgboost.train(
        params,
        loaded.matrices["train"],
        job.rounds,
        evals=[(matrix, name) for name, matrix in loaded.matrices.items()],
        verbose_eval=False,
        callbacks=callbacks,
    )


def _labelled_copy(model: xgboost.Booster, job: Job) -> bytearray:
    model.set_attr(**job.model_attributes)
    model.feature_names = job.feature_names
    content = model.save_raw("ubj")
    model.feature_names = None  # to match the matrices, if training goes on
    return content


class _Recorder(TrainingCallback):
    """Reports each round. On rank 0 it also keeps the metrics and writes checkpoints."""

    def __init__(self, job: Job, rank: int, store: Store, reporter: Reporter) -> None:
        super().__init__()
        self._job, self._rank, self._store, self._reporter = job, rank, store, reporter
        self._last_checkpoint = time.monotonic()

    def after_iteration(
        self, model: xgboost.Booster, epoch: int, evals_log: TrainingCallback.EvalsLog
    ) -> bool:
        latest = {
            f"{channel}-{metric}": float(values[-1])  # type: ignore[arg-type]
            for channel, metrics in evals_log.items()
            for metric, values in metrics.items()
            if self._rank == 0
        }
        print(f"round {epoch + 1}", *(f"{name}={value:.6g}" for name, value in latest.items()))
        with self._reporter.editing() as report:
            report.rounds = epoch + 1
            for name, value in latest.items():
                report.history.setdefault(name, []).append(value)
        is_due = time.monotonic() - self._last_checkpoint >= self._job.checkpoint_seconds
        if self._rank == 0 and is_due:
            write_atomically(self._store.checkpoint, _labelled_copy(model, self._job))
            self._last_checkpoint = time.monotonic()
        return False
