"""Boosts a trainer to its end, with checkpoints on the way."""

import time
from collections.abc import Callable, Iterator

from ..job import Job
from .checkpoint import Checkpoint
from .trainers import BaseTrainer


def checkpointed_rounds(
    trainer: BaseTrainer, job: Job, rank: int, save: Callable[[Checkpoint], None]
) -> Iterator[dict[str, float]]:
    """Yield each round's scores. Only rank 0 calls `save`."""
    began = time.monotonic()
    due = began + job.checkpoint_seconds
    while not trainer.is_done:
        yield trainer.step()
        now = time.monotonic()
        if latest := trainer.checkpoint_if(is_wanted=rank == 0 and now >= due):
            save(latest)
            # Save less often as the run and model grow, so that saving takes under 2% of the time.
            backoff = max(1, min((now - began) / 40, 30), 25 * (time.monotonic() - now))
            due = time.monotonic() + job.checkpoint_seconds * backoff
