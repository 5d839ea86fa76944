"""The real servers of MLflow on loopback, and a proxy that can make the tracking server fail.

The package mlflow-skinny has all of the server but its web pages.
"""

import fcntl
import http.client
import os
import signal
import subprocess
import sys
import threading
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.hosts import free_port
from tests.support import eventually


def _start(arguments: list[str], folder: Path) -> tuple[subprocess.Popen, int]:
    """Run an `mlflow` command that serves, and return once it answers."""
    port = free_port()
    command = [sys.executable, "-m", "mlflow", *arguments, "--host", "127.0.0.1", f"--port={port}"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (log := folder / "server.log").open("w") as output:
        server = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def is_up() -> bool:
        assert server.poll() is None, log.read_text()
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            return True
        return False

    try:
        eventually(is_up)
    except BaseException:
        _end(server.pid)
        raise
    return server, port


def _end(pid: int) -> None:
    """`mlflow` runs its web server as a child, sometimes in a process group of its own."""
    with suppress(psutil.NoSuchProcess):
        for process in [parent := psutil.Process(pid), *parent.children(recursive=True)]:
            process.send_signal(signal.SIGKILL)


@contextmanager
def serving_model(model: str, folder: Path) -> Iterator[str]:
    """`mlflow models serve`. Gives the URL that scores."""
    server, port = _start(["models", "serve", "-m", model, "--env-manager", "local"], folder)
    try:
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        _end(server.pid)
        server.wait()


@pytest.fixture(scope="session")
def mlflow_port(tmp_path_factory):
    """One tracking server for all of pytest-xdist's workers. The last to finish ends it."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "mlflow"
    folder.mkdir(exist_ok=True)
    started = folder / "pid-and-port"
    with (folder / "turn").open("w") as turn, (folder / "users").open("w") as users:
        fcntl.flock(turn, fcntl.LOCK_EX)
        fcntl.flock(users, fcntl.LOCK_SH)
        if not started.exists():
            store = ["--backend-store-uri=sqlite:///runs.db", "--artifacts-destination=artifacts"]
            server, port = _start(["server", *store, "--workers=1"], folder)
            started.write_text(f"{server.pid} {port}")
        pid, port = map(int, started.read_text().split())
        fcntl.flock(turn, fcntl.LOCK_UN)
        yield port
        fcntl.flock(turn, fcntl.LOCK_EX)
        with suppress(BlockingIOError):
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
            started.unlink()
            _end(pid)


class Proxy(ThreadingHTTPServer):
    """Passes requests on to the tracking server, and keeps their headers."""

    def __init__(self, port: int) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target, self.uri = port, f"http://127.0.0.1:{self.server_port}"
        self.headers = []
        self.is_down = False
        self.lost_answers = set()  # calls, such as "runs/create", that land once and answer 503


class _Forwarder(BaseHTTPRequestHandler):
    server: Proxy

    def forward(self) -> None:
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.headers.append(self.headers)
        if proxy.is_down:
            self.close_connection = True
            return
        connection = http.client.HTTPConnection("127.0.0.1", proxy.target)
        connection.request(self.command, self.path, body, dict(self.headers))
        with connection.getresponse() as response:
            status, content = response.status, response.read()
        connection.close()
        if lost := {call for call in proxy.lost_answers if self.path.endswith(call)}:
            proxy.lost_answers -= lost
            status, content = 503, b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = forward

    def log_message(self, *arguments) -> None:
        pass


@pytest.fixture
def mlflow_proxy(mlflow_port):
    with Proxy(mlflow_port) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        yield proxy
        proxy.shutdown()
