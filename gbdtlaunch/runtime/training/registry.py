"""The trainers, by the name that a strategy gives in `Job.trainer`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from ..job import Job
from ..run_directory import RunDirectory
from .checkpoint import Checkpoint
from .classes.trainer import ClassParallelTrainer
from .collective import joined, joined_aside
from .experts.trainer import ExpertTrainer
from .loading.matrices import load
from .trainers import BaseTrainer, Trainer


class TrainerKind(NamedTuple):
    """How a worker joins its peers, and then loads its data and makes its trainer.

    With `joined`, XGBoost sums every histogram over the workers. With `joined_aside`, XGBoost
    trains as if alone, and the trainer gets a function through which it makes collective calls.
    """

    join: Callable[[Job, int, RunDirectory], AbstractContextManager[Any]]
    # Takes the job, the rank, any checkpoint to resume from, and what `join` yielded.
    make: Callable[[Job, int, Checkpoint | None, Any], BaseTrainer]


def _row_trainer(job: Job, rank: int, resumed: Checkpoint | None, _: None) -> Trainer:
    return Trainer(job, load(job, rank, resumed), resumed)


TRAINERS = {
    "rows": TrainerKind(joined, _row_trainer),
    "classes": TrainerKind(joined_aside, ClassParallelTrainer),
    "experts": TrainerKind(joined_aside, ExpertTrainer),
}
