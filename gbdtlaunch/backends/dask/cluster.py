"""A Dask cluster: reaching it, choosing its workers, and checking them."""

import asyncio
import importlib.util
import logging
import platform
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ...common.errors import Problem, Refused, refuse
from ...common.text import count
from . import security, tasks

ANSWER_SECONDS = 30


@dataclass(frozen=True)
class Node:
    address: str
    ip: str
    threads: int
    machine: str
    machine_cores: int
    container: str  # or the machine, outside a container; the next two fields are its limits
    cores: int
    container_bytes: int
    process_bytes: int
    gpus: int
    gpu_view: str  # workers with the same one see the same GPUs, in the same order


def gpu_slots(nodes: Sequence[Node]) -> list[int]:
    """For each node, which of the GPUs that it sees is its own."""
    views = [node.gpu_view for node in nodes]
    return [views[:number].count(view) for number, view in enumerate(views)]


def require_dask(place: str = "--backend dask") -> None:
    if importlib.util.find_spec("distributed") is None:
        remedy = 'In a clone of gbdtlaunch, run: pip install ".[dask]"'
        raise Refused("Dask is not installed", place, remedy)


@contextmanager
def connected(address: str) -> Iterator[Any]:
    from distributed import Client

    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:  # the last two are for TLS
        remedy = "Give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786."
        if security.expects_tls(address):
            remedy = security.CLIENT_REMEDY
        cause = f"the scheduler cannot be reached ({error})"
        raise Refused(cause, f"--scheduler {address}", remedy) from None
    try:
        yield client
    finally:
        client.close(timeout=5)


@contextmanager
def own_cluster(instances: int, folder: str) -> Iterator[str]:
    """Start a cluster on loopback. Addresses are explicit, as the defaults probe the network."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=instances,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        memory_limit=None,
        local_directory=folder,
        silence_logs=logging.ERROR,
        **security.own_cluster_options(),
    ) as cluster:
        yield cluster.scheduler_address


def import_on_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """A proxy that is pickled by value, so that the scheduler need not have gbdtlaunch."""
    module, name = function.__module__, function.__name__
    return lambda *arguments: getattr(importlib.import_module(module), name)(*arguments)


def run_on_worker(
    client: Any,
    address: str,
    function: Callable[..., Any],
    *arguments: Any,
    seconds: float | None = None,
) -> Any:
    """Call one of our functions on a worker, however busy its threads are."""
    proxy = import_on_call(function)

    async def in_thread(*arguments: Any) -> Any:
        return await asyncio.to_thread(proxy, *arguments)

    async def call() -> Any:  # on the client's loop, where `run` can be awaited
        return await client.run(in_thread, *arguments, workers=[address])

    return client.sync(call, callback_timeout=seconds)[address]


def submit_agent(client: Any, address: str, key: str, *arguments: Any) -> Any:
    return client.submit(
        import_on_call(tasks.host),
        key,
        *arguments,
        key=key,
        workers=[address],
        pure=False,
        priority=10,
    )


def all_workers(client: Any) -> dict[str, Any]:
    """The workers, by address. In older Dask, `scheduler_info` may list only five of them."""
    workers: dict[str, Any] = client.sync(client.scheduler.identity, n_workers=-1)["workers"]
    return workers


def select_workers(
    client: Any, instances: int, prefer: Sequence[str] = (), avoid: Sequence[str] = ()
) -> list[Node]:
    """Choose idle workers first, spread over the hosts. A smaller run takes the first few."""
    workers = all_workers(client)
    if len(workers) < instances:
        cause = f"the cluster has {count(len(workers), 'worker')}, and the job needs {instances}"
        raise Refused(cause, "--instances", "Start more with `dask worker`, or ask for fewer.")
    busy, seen, index_on_host = client.processing(), Counter[str](), {}
    for address in sorted(workers):
        index_on_host[address] = seen[workers[address]["host"]]
        seen[workers[address]["host"]] += 1
    ranked = sorted(
        workers, key=lambda a: (a in avoid, a not in prefer, bool(busy.get(a)), index_on_host[a], a)
    )
    nodes: list[Node] = []
    with ThreadPoolExecutor(min(instances, 32)) as pool:
        while wanted := instances - len(nodes):  # spare workers replace those that do not answer
            asked, ranked = ranked[:wanted], ranked[wanted:]
            found = list(pool.map(lambda a: _inspect(client, a, workers[a]), asked))
            nodes += filter(None, found)
            if len(nodes) + len(ranked) < instances:
                remedy = "Restart it, or take it out of the cluster."
                raise Refused("the worker does not answer", asked[found.index(None)], remedy)
    return nodes


def require_same_python(client: Any, address: str) -> None:
    """Ask through Dask's own RPC, as our functions are sent as this Python's bytecode."""

    async def call() -> Any:
        return await client.scheduler.broadcast(msg={"op": "versions"}, workers=[address])

    answer = client.sync(call, callback_timeout=ANSWER_SECONDS)
    python = tuple(answer[address]["host"]["python"].split(".")[:2])
    if python != platform.python_version_tuple()[:2]:
        raise ImportError(f"it has Python {'.'.join(python)}")


def _inspect(client: Any, address: str, listed: dict[str, Any]) -> Node | None:
    try:
        require_same_python(client, address)
        found = run_on_worker(client, address, tasks.describe, seconds=ANSWER_SECONDS)
    except OSError:
        return None
    except Exception as error:
        cause = f"the worker cannot run this gbdtlaunch ({error})"
        raise Refused(cause, address, tasks.SAME_VERSIONS) from None
    causes = tasks.differences(found.pop("versions"), tasks.versions())
    refuse([Problem(cause, address, tasks.SAME_VERSIONS) for cause in causes])
    return Node(address, listed["host"], listed["nthreads"], **found)
