"""Rendezvous of a SageMaker job's hosts: each connects to the leader and describes itself."""

import queue
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import TypeVar

from ..util.retrying import retry
from .link import Link, connect, listening

PORT = 9099

_RETRY_SECONDS = 0.2
_HOST_BYTES = 2**24  # a host lists all its shards

T = TypeVar("T")


@dataclass(frozen=True)
class Host:
    rank: int
    files: dict[str, list[str]]  # for each channel, the shards that SageMaker gave this host
    folders: dict[str, str]  # for each channel, its folder on this host


class HostMissing(TimeoutError):
    def __init__(self, hosts: list[str], verb: str, seconds: float) -> None:
        super().__init__(
            f"{', '.join(hosts)} did not {verb} within {seconds:g} s. The host may be dead or cut "
            "off; in a VPC, the security group must let the hosts reach each other"
        )


def join(run: str, leader: str, host: Host, seconds: float) -> Link:
    """Connect to the leader, which may start up to `seconds` later than this host."""
    link = _once_reachable(lambda: connect((leader, PORT), token=run), leader, seconds)
    link.send(vars(host))
    return link


def gather(run: str, names: list[str], seconds: float) -> list[tuple[Host, Link]]:
    """On the leader, wait for all the hosts of this run, and return them in order of rank."""
    deadline = time.monotonic() + seconds
    arrivals: queue.SimpleQueue[tuple[Host, Link]] = queue.SimpleQueue()
    arrived: dict[int, tuple[Host, Link]] = {}

    def serve(link: Link) -> None:
        with suppress(TypeError):  # the message does not describe a host
            host = Host(**link.receive(max_bytes=_HOST_BYTES))
            if host.rank in range(len(names)):
                arrivals.put((host, link))

    with ExitStack() as stack:
        _once_reachable(
            lambda: stack.enter_context(listening((names[0], PORT), run, serve)), names[0], seconds
        )
        while missing := [name for rank, name in enumerate(names) if rank not in arrived]:
            try:
                host, link = arrivals.get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                raise HostMissing(missing, "arrive", seconds) from None
            arrived.setdefault(host.rank, (host, link))
    return [arrived[rank] for rank in range(len(names))]


def _once_reachable(action: Callable[[], T], leader: str, seconds: float) -> T:
    """Retry an action on the leader's port, as its name may not resolve yet, even on itself."""
    try:
        return retry(action, OSError, seconds=seconds, pause=_RETRY_SECONDS)
    except OSError:
        raise HostMissing([leader], f"open port {PORT}", seconds) from None
