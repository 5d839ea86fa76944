"""A checkpoint: the model so far and its metrics, in one zip file that names its run."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..job import Job, Member
from ..model_file.stored_answers import is_from_newer_xgboost
from ..objectives.auc import AREA_METRICS
from ..objectives.objective import objective_of
from ..objectives.ranking_metrics import RankingMetric
from ..util.files import write_atomically

# Versions 1 and 2 are released. Their bins count rows of weight 0, and version 1's ignore weights.
CHECKPOINT_VERSION = 3

History = dict[str, list[float]]  # each metric, round by round


class ForeignCheckpoint(Exception):
    """The checkpoint is from another run, Dataset or version, and would give a wrong model."""


@dataclass(frozen=True)
class Checkpoint:
    model: bytearray
    history: History
    weighted_bins: bool = False
    # A search's ended trials. The model is then that of the best one.
    trials: list[dict[str, Any]] = field(default_factory=list)
    keeps_zero_weights: bool = False  # set by `load`; `save` takes it from the job
    refit: "Refit | None" = None  # the other fields are then the end of the first stage


@dataclass(frozen=True)
class Refit:
    """A refit so far, and its settings. A resumed search may choose other ones."""

    params: dict[str, Any]
    rounds: int
    checkpoint: Checkpoint
    members: list[Member] = field(default_factory=list)

    def is_of(self, job: Job) -> bool:
        return (self.params, self.rounds, self.members) == (job.params, job.rounds, job.members)


def save(path: Path, job: Job, checkpoint: Checkpoint) -> None:
    state: dict[str, Any] = {
        "version": CHECKPOINT_VERSION,
        "run": job.run,
        "dataset": job.dataset,
        "history": checkpoint.history,
        "trials": checkpoint.trials,
        "weighted_bins": checkpoint.weighted_bins,
        "keeps_zero_weights": job.keeps_zero_weights,
    }
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        if refit := checkpoint.refit:
            history = refit.checkpoint.history
            state["refit"] = {"params": refit.params, "rounds": refit.rounds, "history": history}
            state["refit"]["members"] = list(map(vars, refit.members))
            archive.writestr("refit.ubj", bytes(refit.checkpoint.model))
        archive.writestr("state.json", json.dumps(state))
        archive.writestr("model.ubj", bytes(checkpoint.model))
    write_atomically(path, content.getvalue(), durable=True)


def load(path: Path, job: Job) -> Checkpoint | None:
    """Return None if there is no usable checkpoint, in which case training starts at round 0."""
    try:
        with zipfile.ZipFile(path) as archive:
            state, model = json.loads(archive.read("state.json")), archive.read("model.ubj")
            refit = _read_refit(archive, state["refit"], job) if "refit" in state else None
    except FileNotFoundError:
        return None
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
        print(f"the checkpoint is damaged ({error}), so training starts at round 0")
        return None
    if state["version"] > CHECKPOINT_VERSION:
        raise ForeignCheckpoint("a newer gbdtlaunch wrote the checkpoint; upgrade this one")
    if (state["run"], state["dataset"]) != (job.run, job.dataset):
        raise ForeignCheckpoint(
            f"{path.name} belongs to {state['run']} on Dataset {state['dataset']}; "
            "delete it to start at round 0"
        )
    newest = refit.checkpoint.model if refit else model
    if newest and is_from_newer_xgboost(newest):
        raise ForeignCheckpoint(
            "a newer XGBoost wrote the checkpoint, and this one could misread it; "
            "resume with that version"
        )
    if state["version"] < 3:
        if metric := _redefined_metric(job):
            print(f"the checkpoint's {metric} was computed another way, so training starts afresh")
            return None
        state |= {"weighted_bins": state["version"] == 2, "keeps_zero_weights": True}
    return Checkpoint(
        bytearray(model),
        state["history"],
        state["weighted_bins"],
        state.get("trials", []),
        state["keeps_zero_weights"],
        refit,
    )


def _read_refit(archive: zipfile.ZipFile, state: dict[str, Any], job: Job) -> Refit:
    so_far = Checkpoint(bytearray(archive.read("refit.ubj")), state["history"], job.weighted)
    members = [Member(**member) for member in state.get("members", [])]
    return Refit(state["params"], state["rounds"], so_far, members)


def _redefined_metric(job: Job) -> str | None:
    """The metric by which the job picks its best round or trial, if version 3 changed it.

    Old and new values of such a metric cannot be compared. Released versions broke ties in a
    ranking by the order of the rows, averaged the workers' AUCs, and left quantiles unsorted.
    """
    if not (job.early_stopping_rounds or job.search):
        return None
    metric: str = job.params["eval_metric"][-1]
    trains_together = job.instances > 1 and (not job.search or job.search.is_distributed)
    is_redefined = (
        RankingMetric.named(metric)
        or (metric in AREA_METRICS and trains_together)
        or (metric == "quantile" and len(objective_of(job.params).quantiles(job.params)) > 1)
    )
    return metric if is_redefined else None
