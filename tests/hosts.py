"""Several hosts on one machine, as network namespaces, and a Dask cluster on any hosts.

The namespaces need Linux, root and iproute2. They have no route to anything but each other.
"""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

HUB_IP = "10.77.0.1"
_HUB = "GBDTLAUNCH_EXPERIMENT_HUB"


def _run(line: str) -> None:
    subprocess.run(line.split(), check=True)


@contextmanager
def _namespace(name: str) -> Iterator[None]:
    _run(f"ip netns add {name}")
    try:
        _run(f"ip -n {name} link set lo up")
        yield
    finally:
        _run(f"ip netns delete {name}")


def enter_hub() -> None:
    """Start this script again in a namespace of its own, which holds the hosts' bridge."""
    if _HUB in os.environ:
        return
    with _namespace(hub := f"gbdt{os.getpid()}"):
        _run(f"ip -n {hub} link add hub type bridge")
        _run(f"ip -n {hub} address add {HUB_IP}/24 dev hub")
        _run(f"ip -n {hub} link set hub address 02:00:00:00:77:01 up")
        command = ["ip", "netns", "exec", hub, sys.executable, "-u", *sys.orig_argv[1:]]
        status = subprocess.run(command, env=os.environ | {_HUB: hub}).returncode
    sys.exit(status)


@dataclass(frozen=True)
class Host:
    ip: str = "127.0.0.1"
    namespace: str | None = None
    port: str | None = None  # its link's end on the bridge

    def command(self, *words: str) -> list[str]:
        return [*(["ip", "netns", "exec", self.namespace] if self.namespace else []), *words]

    def limit(self, gbit: float) -> None:
        """What it sends. The bucket holds a millisecond of it, and at least two segments."""
        bucket = max(round(gbit * 125_000), 140_000)
        rule = f"root tbf rate {gbit * 1000:.0f}mbit burst {bucket} latency 50ms"
        _run(f"tc -n {self.namespace} qdisc replace dev eth0 {rule}")

    def connect(self, is_on: bool) -> None:
        """Packets vanish, as when a switch fails: neither end is told."""
        _run(f"ip link set {self.port} {'master hub' if is_on else 'nomaster'}")


@contextmanager
def hosts(count: int) -> Iterator[list[Host]]:
    with ExitStack() as made:
        found = [
            Host(f"10.77.0.{number + 2}", f"{os.environ[_HUB]}-{number}", f"port{number}")
            for number in range(count)
        ]
        for host in found:
            made.enter_context(_namespace(host.namespace))
            _run(f"ip link add {host.port} type veth peer name eth0 netns {host.namespace}")
            made.callback(_run, f"ip link delete {host.port}")
            _run(f"ip link set {host.port} master hub up")
            _run(f"ip -n {host.namespace} address add {host.ip}/24 dev eth0")
            _run(f"ip -n {host.namespace} link set eth0 up")
        yield found


def free_port(ip: str = "127.0.0.1") -> int:
    with socket.create_server((ip, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def dask_cluster(
    workers: Sequence[Host], ip: str = "127.0.0.1", **environment: str
) -> Iterator[str]:
    """`dask scheduler`, and a `dask worker` on each host. Gives the scheduler's address."""
    from distributed import Client

    port = free_port(ip)
    address = f"tcp://{ip}:{port}"
    with ExitStack() as running:
        folder = running.enter_context(tempfile.TemporaryDirectory())

        def start(host: Host, *words: str) -> None:
            addresses = ["--host", host.ip, "--no-dashboard", "--dashboard-address", f"{host.ip}:0"]
            process = subprocess.Popen(
                host.command(sys.executable, "-m", "dask", *words, *addresses),
                stderr=subprocess.DEVNULL,
                cwd=folder,
                env=os.environ | environment,
            )
            running.callback(process.wait)
            running.callback(process.kill)

        start(Host(ip), "scheduler", "--port", str(port))
        for host in workers:
            start(
                host, "worker", address, "--nthreads=1", "--no-nanny", f"--local-directory={folder}"
            )
        with Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=90)
        yield address
