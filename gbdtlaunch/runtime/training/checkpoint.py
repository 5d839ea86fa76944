"""A checkpoint: the model so far and its metrics, in one zip file that names its run."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..job import Job
from ..model_file.stored_answers import is_from_newer_xgboost
from ..util.files import write_atomically

# The bins of the trees ignore any weights in version 1, and count rows of weight 0 in version 2.
CHECKPOINT_VERSION = 3

History = dict[str, list[float]]  # each metric, round by round


class ForeignCheckpoint(Exception):
    """The checkpoint is from another run, Dataset or version, and would give a wrong model."""


@dataclass(frozen=True)
class Checkpoint:
    model: bytearray
    history: History
    weighted_bins: bool = False
    trials: list[dict[str, Any]] = field(default_factory=list)  # of a search; the model is the best
    keeps_zero_weights: bool = False  # set when one is loaded; `save` follows the job


def save(path: Path, job: Job, checkpoint: Checkpoint) -> None:
    version = 2 if checkpoint.weighted_bins or checkpoint.trials else 1
    if checkpoint.weighted_bins and job.drops_zero_weights:
        version = 3
    state: dict[str, Any] = {"version": version, "run": job.run, "dataset": job.dataset}
    if checkpoint.trials:
        state["trials"] = checkpoint.trials
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("state.json", json.dumps(state | {"history": checkpoint.history}))
        archive.writestr("model.ubj", bytes(checkpoint.model))
    write_atomically(path, content.getvalue(), durable=True)


def load(path: Path, job: Job) -> Checkpoint | None:
    """None if the checkpoint is missing or damaged: training from round 0 gives the same model."""
    try:
        with zipfile.ZipFile(path) as archive:
            state, model = json.loads(archive.read("state.json")), archive.read("model.ubj")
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
    if model and is_from_newer_xgboost(model):
        raise ForeignCheckpoint(
            "a newer XGBoost wrote the checkpoint, and this one could misread it; "
            "resume with that version"
        )
    return Checkpoint(
        bytearray(model),
        state["history"],
        weighted_bins=state["version"] >= 2,
        trials=state.get("trials", []),
        keeps_zero_weights=state["version"] < 3,
    )
