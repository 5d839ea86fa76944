"""Rendezvous of a SageMaker job's hosts: each connects to the leader and sends a handshake."""

import json
import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from .agent import Message

PORT = 9099

_RETRY_SECONDS, _CONNECT_SECONDS, _HANDSHAKE_SECONDS = 0.2, 10, 60
_HANDSHAKE_BYTES = 2**24  # it lists the host's shards

T = TypeVar("T")


class Link:
    """Lines of JSON over one connection."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection, self._reader = connection, connection.makefile("rb")
        self._lock = threading.Lock()

    def send(self, message: Message | None) -> None:
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, max_bytes: int = -1) -> Any:
        if not (line := self._reader.readline(max_bytes)):
            raise ConnectionError("the host closed its connection")
        return json.loads(line)

    def call(self, key: str, message: Message) -> Any:
        with self._lock:
            self.send({"key": key, **message})
            return self.receive()


@dataclass(frozen=True)
class Handshake:
    run: str
    rank: int
    files: dict[str, list[str]]  # by channel, the shards that SageMaker gave this host
    folders: dict[str, str]


@dataclass(frozen=True)
class Peer:
    link: Link
    handshake: Handshake


class HostMissing(TimeoutError):
    def __init__(self, hosts: list[str], verb: str, seconds: float) -> None:
        super().__init__(
            f"{', '.join(hosts)} did not {verb} within {seconds:g} s. The host may be dead or cut "
            "off; in a VPC, the security group must let the hosts reach each other"
        )


def join(leader: str, handshake: Handshake, seconds: float) -> Link:
    """Connect to the leader, which may start up to `seconds` later than this host."""
    connect = partial(socket.create_connection, (leader, PORT), _CONNECT_SECONDS)
    link = Link(_retry(connect, leader, seconds))
    link.send(vars(handshake))
    return link


def gather(run: str, hosts: list[str], seconds: float) -> list[Peer]:
    """The leader's side: every host, by rank. Any other connection is dropped."""
    deadline = time.monotonic() + seconds
    arrivals: queue.SimpleQueue[Peer] = queue.SimpleQueue()
    peers: dict[int, Peer] = {}

    def admit(connection: socket.socket) -> None:
        peer = _read_handshake(connection)
        if peer and peer.handshake.run == run and peer.handshake.rank in range(len(hosts)):
            arrivals.put(peer)
        else:
            connection.close()

    with _retry(lambda: socket.create_server((hosts[0], PORT)), hosts[0], seconds) as server:
        server.settimeout(0.02)
        while missing := [name for rank, name in enumerate(hosts) if rank not in peers]:
            if time.monotonic() > deadline:
                raise HostMissing(missing, "arrive", seconds)
            with suppress(OSError):  # accept timed out, or the connection has closed
                # A thread for each, so that a silent connection holds up no other.
                threading.Thread(target=admit, args=(server.accept()[0],), daemon=True).start()
            while not arrivals.empty():
                peer = arrivals.get()
                peers.setdefault(peer.handshake.rank, peer)
    return [peers[rank] for rank in range(len(hosts))]


def _read_handshake(connection: socket.socket) -> Peer | None:
    """None if the connection sends anything but a handshake, or sends nothing."""
    try:
        link = Link(connection)
        connection.settimeout(_HANDSHAKE_SECONDS)
        handshake = Handshake(**link.receive(_HANDSHAKE_BYTES))
        connection.settimeout(None)
    except (OSError, ValueError, TypeError, RecursionError):
        return None
    return Peer(link, handshake)


def _retry(action: Callable[[], T], host: str, seconds: float) -> T:
    """A host's name may not resolve at first, even on that host."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return action()
        except OSError:
            if time.monotonic() > deadline:
                raise HostMissing([host], f"open port {PORT}", seconds) from None
            time.sleep(_RETRY_SECONDS)
