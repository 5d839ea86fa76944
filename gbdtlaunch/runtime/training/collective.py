"""Joining the other workers, and exchanging arrays with them."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xgboost import collective
from xgboost.tracker import RabitTracker

from ..job import Job
from ..run_directory import RunDirectory, read_json, write_json
from ..util.retrying import poll

Caller = Callable[..., Any]  # takes a function and its arguments, and returns its result

_POLL_SECONDS = 0.02
# XGBoost's default of 30 minutes would fail a slow peer. The supervisor detects a lost one.
_TIMEOUT_SECONDS = 7 * 86_400


@contextmanager
def joined(job: Job, rank: int, directory: RunDirectory) -> Iterator[None]:
    """Join XGBoost's collective. Rank 0 hosts the tracker.

    After an error, `finalize` is skipped: it would deadlock with peers that are in an allreduce.
    """
    if job.instances == 1:
        yield
        return
    if rank == 0:
        tracker = RabitTracker(job.instances, job.tracker_host, sortby="task")
        tracker.start()
        time.sleep(0.002)  # `worker_args` sleeps for 0.1 s unless the tracker's thread has begun
        write_json(directory.tracker, tracker.worker_args())
    # Task ids are sorted as text to give the ranks.
    context = collective.CommunicatorContext(
        **tracker_address(directory), dmlc_task_id=f"{rank:06d}", dmlc_timeout=_TIMEOUT_SECONDS
    )
    collective.init(**context.args)  # only the context finds the NCCL that pip installed
    yield
    collective.finalize()
    if rank == 0:
        tracker.wait_for()


@contextmanager
def joined_aside(job: Job, rank: int, directory: RunDirectory) -> Iterator[Caller]:
    """Join on a helper thread, and yield a function that runs collective calls on that thread.

    XGBoost's communicator belongs to the thread that made it, so the caller trains as if alone.
    """
    thread, membership = ThreadPoolExecutor(1), ExitStack()

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        return thread.submit(function, *arguments).result()

    call(membership.enter_context, joined(job, rank, directory))
    if collective.is_distributed():
        raise RuntimeError("this XGBoost shares its communicator between threads; divide the rows")
    yield call
    call(membership.close)


def tracker_address(directory: RunDirectory) -> Any:
    """Wait for rank 0 to publish its address. The supervisor ends the wait if it never does."""
    return poll(lambda: read_json(directory.tracker), seconds=math.inf, pause=_POLL_SECONDS)


def allgather(local: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield an exact copy of each worker's array, by rank. Their lengths may differ.

    This uses allreduce because XGBoost's broadcast sends pickles.
    """
    rank = collective.get_rank()
    for sender, length in enumerate(_lengths(len(local))):
        table = local if sender == rank else np.zeros((length, *local.shape[1:]), local.dtype)
        yield merge_disjoint(table)


def allgather_bytes(local: bytes) -> list[bytes]:
    """Each worker's bytes, by rank."""
    ends = np.cumsum(_lengths(len(local)))
    joined = np.zeros(4 * math.ceil(ends[-1] / 4), np.uint8)
    end = ends[collective.get_rank()]
    joined[end - len(local) : end] = np.frombuffer(local, np.uint8)
    return [part.tobytes() for part in np.split(merge_disjoint(joined), ends)[:-1]]


def merge_disjoint(local: NDArray[Any]) -> NDArray[Any]:
    """Combine the workers' arrays exactly. Each byte may be non-zero on only one worker."""
    if collective.get_world_size() == 1 or not local.size:
        return local
    bits = collective.allreduce(local.ravel().view(np.int32), collective.Op.SUM)
    return bits.view(local.dtype).reshape(local.shape)


def sum_over_workers(local: NDArray[Any]) -> NDArray[Any]:
    if collective.get_world_size() == 1:
        return local
    return collective.allreduce(local.ravel(), collective.Op.SUM).reshape(local.shape)


def _lengths(local: int) -> NDArray[np.int64]:
    lengths = np.zeros(collective.get_world_size(), np.int64)
    lengths[collective.get_rank()] = local
    return merge_disjoint(lengths)
