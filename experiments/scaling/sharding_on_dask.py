"""Measure `shard --on dask`: `python -m experiments.scaling.sharding_on_dask launcher|speed`.

`launcher` needs MinIO and s5cmd, and counts what the launcher and the workers use.
`speed` needs two idle cores, and times one worker, two, and dask.dataframe.
"""

import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from experiments.harness.minio_server import BUCKET, minio
from experiments.harness.timing import MB, OUT, SCRATCH, judge, measure, race, script, tall
from tests.hosts import Host, dask_cluster

ROWS = (750_000, 3_000_000)
SHARD = [sys.executable, "-m", "gbdtlaunch", "shard", "--json"]
ONE_THREAD = {"POLARS_MAX_THREADS": "1", "OMP_NUM_THREADS": "1"}


@contextmanager
def counted(address: str) -> Iterator[tuple[str, list[int]]]:
    """A proxy for scheme://host:port. Gives its address, and the sizes of all that passed."""
    scheme, _, place = address.partition("://")
    host, _, port = place.partition(":")
    sizes: list[int] = []

    def copy(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(2**20):
                sizes.append(len(data))
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((host, int(port))) as server:
                threading.Thread(target=copy, args=(self.request, server), daemon=True).start()
                copy(server, self.request)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield f"{scheme}://127.0.0.1:{proxy.server_address[1]}", sizes
        finally:
            proxy.shutdown()


def used(command: list[str], **environment: str) -> tuple[str, str]:
    """The Dataset's id, and the command's CPU time and peak memory."""
    timed = script("scaling.sharding_on_dask", "usage", *command)
    done = measure(["env", *(f"{name}={value}" for name, value in environment.items()), *timed])
    result, _, usage = done.output.rstrip().rpartition("\n")
    return json.loads(result)["id"], usage


def usage(*command: str) -> None:
    """From a small process, as Linux counts a parent's peak memory in its child's."""
    _, status, its = os.wait4(subprocess.Popen(command).pid, 0)
    print(f"{its.ru_utime + its.ru_stime:.1f} s of CPU, {its.ru_maxrss * 1024 / MB:.0f} MB")
    sys.exit(bool(status))


def worker_peak(address: str) -> float:
    from distributed import Client

    def peak() -> int:
        with open("/proc/self/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))

    with Client(address) as client:
        return 1024 * max(client.run(peak).values())


def launcher() -> None:
    with minio() as (endpoint, empty_bucket):
        for rows in ROWS:
            table, source = tall(rows), f"{BUCKET}/raw.csv"
            measure(["s5cmd", "--endpoint-url", endpoint, "cp", table, source])
            print(f"{rows:,} rows, {table.stat().st_size / MB:.0f} MB", flush=True)
            with (
                dask_cluster([Host()] * 2, **ONE_THREAD) as address,
                counted(address) as (scheduler, to_dask),
                counted(endpoint) as (s3, to_s3),
            ):
                options = ["--to", f"{BUCKET}/dask", "--on", "dask", "--scheduler", scheduler]
                there, cost = used([*SHARD, source, *options], AWS_ENDPOINT_URL=s3)
                print(f"  launcher: {cost}; S3 {sum(to_s3):,} bytes, Dask {sum(to_dask):,} bytes")
                print(f"  largest worker: {worker_peak(address) / MB:.0f} MB", flush=True)
            here, cost = used([*SHARD, source, "--to", f"{BUCKET}/local"])
            print(f"  local run: {cost}; the same id: {here == there}", flush=True)
            empty_bucket()


def dataframe(address: str, table: str) -> None:
    """It only reads and writes: it neither checks the cells nor balances the classes."""
    import dask.dataframe
    from distributed import Client

    with Client(address):
        dask.dataframe.read_csv(table, header=None).to_csv(
            f"{OUT}/*.csv", index=False, header=False
        )


def speed() -> None:
    table = tall(ROWS[-1])
    with dask_cluster([Host()] * 2, **ONE_THREAD) as address:
        on_dask = ["--on", "dask", "--scheduler", address]
        measure([*SHARD, tall(ROWS[0]), *on_dask])  # the workers import their libraries
        commands = {
            "local": [*SHARD, table],
            "one worker": [*SHARD, table, *on_dask, "--workers", 1],
            "two workers": [*SHARD, table, *on_dask],
        }
        times = race(commands)
        judge("two workers against one", times["two workers"] / times["one worker"], 0.65)
        small = tall(ROWS[0])  # pandas takes minutes to print the large one
        print(f"{ROWS[0]:,} rows, with two workers")
        peer = script("scaling.sharding_on_dask", "dataframe", address, small)
        race({"gbdtlaunch": [*SHARD, small, *on_dask], "dask.dataframe": peer}, 1)


if __name__ == "__main__":
    SCRATCH.mkdir(exist_ok=True)
    parts = {each.__name__: each for each in (launcher, speed, usage, dataframe)}
    parts[sys.argv[1]](*sys.argv[2:])
