"""The Executor that shards or scores a table on Dask, which schedules and retries the tasks."""

import pickle
import secrets
import shutil
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ...common import machine
from ...common.console import announce, progress
from ...common.errors import Error, Problem, Refused, as_notice, refuse
from ...common.executor import R, Shared, T
from ...common.text import count
from ...config.spec import ClusterSpec
from ...data.sources.files import Content, File, content_of, stored
from ...store import Storage
from . import cluster, own_cluster, table_tasks
from .tasks import SAME_VERSIONS, differences

_TASKS_OF_A_THREAD = 12  # in each pass over the table, so that the threads finish together
_AHEAD = 3  # tasks sent for each thread; more would be assigned early, and unevenly
_LONGEST_RUN = 64  # items in one task
_INLINE_BYTES = 2**17  # a pickled function up to this size travels with each of its tasks
_RETRIES = 2
_CHECKED_FILES = 16
_POLL_SECONDS = 5
WORKERLESS_SECONDS = 120


class DaskExecutor:
    is_local = False

    def __init__(
        self, client: Any, scratch: Path, shared: Shared, workers: dict[str, int], is_limited: bool
    ) -> None:
        """`workers` maps addresses to thread counts. Unless `is_limited`, new ones are used too."""
        self.scratch, self.shared = scratch, shared
        self._client, self._threads = client, sum(workers.values())
        self._allowed = list(workers) if is_limited else None
        self._prefix = f"gbdtlaunch-{secrets.token_hex(6)}"
        self._futures: set[Any] = set()

    def map(self, function: Callable[[T], R], items: Sequence[T], description: str) -> Iterator[R]:
        return self._results(function, self._runs(items), description)

    def map_runs(
        self, function: Callable[[Sequence[T]], R], items: Sequence[T], description: str
    ) -> Iterator[tuple[Sequence[T], R]]:
        runs = self._runs(items)
        return zip(runs, self._results(function, [[run] for run in runs], description), strict=True)

    @contextmanager
    def map_async(
        self, function: Callable[[T], R], items: Sequence[T]
    ) -> Iterator[Callable[[], list[R]]]:
        futures = list(self._submitted(function, self._runs(items)))
        yield lambda: [result for future in futures for result in self._outcome(future)]

    def cancel(self) -> None:
        """Cancel all tasks. Dask cannot stop running ones, so wait while they may write files."""
        if not self._futures:
            return
        deadline = time.monotonic() + cluster.ANSWER_SECONDS
        with suppress(Exception):  # the failure that ended the work is the one to report
            self._client.cancel(list(self._futures))
            self._futures.clear()
            for address in _listed(self._client):
                while (left := deadline - time.monotonic()) > 0 and cluster.run_on_worker(
                    self._client, address, table_tasks.is_running, self._prefix, seconds=left
                ):
                    time.sleep(0.1)

    def _runs(self, items: Sequence[T]) -> list[Sequence[T]]:
        tasks = min(len(items), _TASKS_OF_A_THREAD * self._threads)
        tasks = max(tasks, -(-len(items) // _LONGEST_RUN))
        return [
            items[len(items) * n // tasks : len(items) * (n + 1) // tasks] for n in range(tasks)
        ]

    def _results(
        self, function: Callable[[T], R], tasks: Sequence[Sequence[T]], description: str
    ) -> Iterator[R]:
        unsent = self._submitted(function, tasks)
        try:
            waiting = deque(islice(unsent, _AHEAD * self._threads))
            with progress(description, len(tasks)) as bar:
                for done in range(1, len(tasks) + 1):
                    yield from self._outcome(waiting.popleft())
                    waiting.extend(islice(unsent, 1))
                    bar(done)
        except (Exception, KeyboardInterrupt):
            self.cancel()  # before the caller removes the folder that the tasks write to
            raise

    def _submitted(self, function: Callable[[T], R], tasks: Sequence[Sequence[T]]) -> Iterator[Any]:
        """Submit tasks lazily.

        A large function is a task too, so that each worker fetches it only once. A small one is
        not, since Dask gives a task only to the workers that hold its inputs, and the others wait
        for up to a second before they steal it.
        """
        import cloudpickle

        name = f"{self._prefix}-{secrets.token_hex(4)}"
        try:
            pickled = cloudpickle.dumps(function)
        except (TypeError, pickle.PicklingError) as error:
            remedy = "Open files and connections inside the step, or leave out --on."
            raise Refused(f"a step cannot be sent to a worker ({error})", "steps", remedy) from None
        is_small = len(pickled) <= _INLINE_BYTES
        sent = pickled if is_small else self._submit(bytes, pickled, key=f"{name}-function")
        run, versions = cluster.import_on_call(table_tasks.run), table_tasks.versions()
        for number, items in enumerate(tasks):
            arguments = name, sent, cloudpickle.dumps(items), versions
            self._futures.add(future := self._submit(run, *arguments, key=f"{name}-{number}"))
            yield future

    def _submit(self, *call: Any, key: str) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(*call, key=key, retries=_RETRIES, workers=self._allowed)

    def _outcome(self, future: Any) -> Iterator[Any]:
        from distributed import KilledWorker

        try:
            self._wait(future)
            results, error = pickle.loads(future.result())
        except KilledWorker as killed:
            cause = "every worker that ran one task died, most likely for lack of memory"
            remedy = "Give each worker thread more memory, or see the worker's log."
            raise Error(cause, killed.last_worker.address, remedy) from None
        except CancelledError:
            cause = "the scheduler was lost, or has cancelled the tasks"
            raise Error(cause, "--scheduler", "Check the cluster, and try again.") from None
        self._futures.discard(future)
        yield from results
        if error:
            raise error

    def _wait(self, future: Any) -> None:
        """Wait for a task, and fail if the cluster has no workers: Dask would wait forever."""
        from distributed import wait

        last_saw_workers = time.monotonic()
        while not future.done():
            with suppress(TimeoutError):
                wait(future, _POLL_SECONDS)
                return
            # Unlike `all_workers`, this does not raise if the scheduler is lost during the call.
            workers = self._client.scheduler_info(n_workers=-1)["workers"]
            if any(not self._allowed or each in self._allowed for each in workers):
                last_saw_workers = time.monotonic()
            elif time.monotonic() - last_saw_workers > WORKERLESS_SECONDS:
                remedy = "Start workers with `dask worker`, and try again."
                raise Error("the cluster has lost all the workers", "--scheduler", remedy)


@contextmanager
def open_dask(
    spec: ClusterSpec, root: Storage, scratch: Path, files: Sequence[File]
) -> Iterator[DaskExecutor]:
    """Check the workers, and give them room for temporary files under `root`."""
    cluster.require_dask("--on dask")
    if in_memory := [file.name for file in files if file.origin is None]:
        cause = "only this process has the table, so workers cannot read it"
        raise Refused(cause, in_memory[0], "Save it in S3 or a shared folder, or leave out --on.")
    with ExitStack() as stack:
        shared = stack.enter_context(_temporary(root))
        address = spec.scheduler or stack.enter_context(
            own_cluster.started(spec.workers or machine.cores(), scratch)
        )
        client = stack.enter_context(cluster.connected(address))
        stack.enter_context(client.as_current())
        workers, is_limited = _chosen(_listed(client), spec.workers)
        probe = stored(lambda path: path.write_bytes(b"?"), shared, root.location)
        held = [file for file in files if not file.fetch]
        sample = [*held[:: max(1, len(held) // _CHECKED_FILES)], *held[-1:]]
        _check(client, list(workers), [*map(content_of, sample), probe], shared)
        executor = DaskExecutor(client, scratch, shared, workers, is_limited)
        stack.callback(executor.cancel)
        yield executor


@contextmanager
def _temporary(root: Storage) -> Iterator[Shared]:
    storage = root.within(f".scratch-{secrets.token_hex(6)}")
    if folder := storage.local_path:
        folder.mkdir(parents=True)
    try:
        yield folder or storage
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)
        else:
            _empty(storage)


def _empty(storage: Storage) -> None:
    try:
        storage.delete(list(storage.listing("")))
        for name, upload in storage.unfinished_uploads(""):
            storage.abort_upload(name, upload)
    except Error as error:
        announce([f"Temporary files may be left in {storage.location}. {as_notice(error)}"])


def _listed(client: Any) -> dict[str, int]:
    workers = cluster.all_workers(client)
    return {address: workers[address]["nthreads"] for address in sorted(workers)}


def _chosen(workers: dict[str, int], wanted: int | None) -> tuple[dict[str, int], bool]:
    if len(workers) < (wanted or 1):
        cause = f"the cluster has {count(len(workers), 'worker')}, and needs {wanted or 1}"
        place = "--workers" if wanted else "--scheduler"
        raise Refused(cause, place, "Start more with `dask worker`, or ask for fewer.")
    chosen = dict(islice(workers.items(), wanted))
    return chosen, len(chosen) < len(workers)


def _check(
    client: Any, addresses: Sequence[str], contents: Sequence[Content], shared: Shared
) -> None:
    ours = table_tasks.versions()  # here, or each thread would hash the source for itself

    def ask(address: str, function: Callable[..., Any], *arguments: Any) -> Any:
        seconds = 4 * cluster.ANSWER_SECONDS  # the first call imports our libraries
        return cluster.run_on_worker(client, address, function, *arguments, seconds=seconds)

    def problem(address: str) -> Problem | None:
        try:
            cluster.require_same_python(client, address)
            theirs = ask(address, table_tasks.versions)
            if found := differences(theirs, ours):
                return Problem("; ".join(found), address, SAME_VERSIONS)
            unseen = ask(address, table_tasks.unreachable, pickle.dumps((contents, shared)))
        except OSError:
            remedy = "Restart it, or take it out of the cluster."
            return Problem("the worker does not answer", address, remedy)
        except Exception as error:
            cause = f"the worker cannot run this gbdtlaunch ({error})"
            return Problem(cause, address, SAME_VERSIONS)
        remedy = (
            "Keep the table and the output in S3, with credentials on every worker, or in a "
            "folder that all have at the same path."
        )
        return Problem(f"the worker cannot {unseen}", address, remedy) if unseen else None

    with ThreadPoolExecutor(min(len(addresses), 32)) as pool:
        problems = list(filter(None, pool.map(problem, addresses)))
    refuse(problems[:5], f"{len(problems)} workers cannot take part")
