"""A TCP proxy on loopback that can be cut, to put between a launcher and its S3 server."""

import select
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, endpoint: str) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.upstream = "127.0.0.1", urlsplit(endpoint).port
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self._cut_until = 0.0
        self.after_write: Callable[[], None] = lambda: None  # before the client has its answer

    def cut(self, seconds: float) -> None:
        """Drop every connection for a time. A request may have landed, and lose only its answer."""
        self._cut_until = time.monotonic() + seconds

    @property
    def is_cut(self) -> bool:
        return time.monotonic() < self._cut_until


class _Relay(socketserver.BaseRequestHandler):
    server: Proxy

    def handle(self) -> None:
        with suppress(OSError), socket.create_connection(self.server.upstream) as upstream:
            other = {self.request: upstream, upstream: self.request}
            is_writing = False
            while True:
                for source in select.select(list(other), [], [])[0]:
                    data = source.recv(2**16)
                    if source is self.request:
                        is_writing |= data.startswith((b"PUT /", b"POST /", b"DELETE /"))
                    elif is_writing and not data.startswith(b"HTTP/1.1 100"):
                        is_writing = False
                        self.server.after_write()
                    if self.server.is_cut or not data:
                        return
                    other[source].sendall(data)


@contextmanager
def proxied(endpoint: str) -> Iterator[Proxy]:
    with Proxy(endpoint) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
