"""Connections between a job's own processes, which exchange lines of JSON over TCP.

The first line is the handshake: the client sends a token, and the listener drops any connection
that sends anything else.
"""

import json
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

Message = dict[str, Any]
Address = tuple[str, int]

_CONNECT_SECONDS, _HANDSHAKE_SECONDS = 10, 60
_HANDSHAKE_BYTES = 1024


class Link:
    """One end of a connection."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.connection, self._reader = connection, connection.makefile("rb")
        self._lock = threading.Lock()

    def send(self, message: Message | None) -> None:
        self.connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self, seconds: float | None = None, max_bytes: int = -1) -> Any:
        """Wait for the next message. Raise TimeoutError if the peer is silent for `seconds`."""
        self.connection.settimeout(seconds)
        if not (line := self._reader.readline(max_bytes)):
            raise ConnectionError("the host closed its connection")
        return json.loads(line)

    def call(self, request: Message) -> Any:
        """Send a request and wait for its reply. Several threads may share the link."""
        with self._lock:
            self.send(request)
            return self.receive()

    def close(self) -> None:
        self._reader.close()
        self.connection.close()


def connect(address: Address, token: str) -> Link:
    link = Link(socket.create_connection(address, _CONNECT_SECONDS))
    link.connection.settimeout(None)
    link.send({"token": token})
    return link


@contextmanager
def listening(address: Address, token: str, serve: Callable[[Link], None]) -> Iterator[Address]:
    """Call `serve` with each connection that presents the token, and yield the bound address.

    Each connection has a thread of its own, so that a silent one delays no other. A link stays
    open when `serve` returns, and is closed if its peer disconnects or sends invalid JSON.
    """
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    server, closed = socket.create_server(address, family=family), threading.Event()

    def admit(link: Link) -> None:
        with suppress(OSError, ValueError, RecursionError):
            if link.receive(_HANDSHAKE_SECONDS, _HANDSHAKE_BYTES) == {"token": token}:
                link.connection.settimeout(None)
                serve(link)
                return
        link.close()

    def accept() -> None:
        while not closed.is_set():
            with suppress(OSError):  # the client gave up, or the server is closing
                threading.Thread(target=admit, args=[Link(server.accept()[0])], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    try:
        yield server.getsockname()[:2]
    finally:
        closed.set()
        with server, suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)  # On Linux, closing alone does not interrupt accept.
