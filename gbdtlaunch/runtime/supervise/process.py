"""Starting a worker as a subprocess, and explaining how it exited."""

import math
import os
import re
import signal
import subprocess
import sys
from dataclasses import dataclass

from ..job import Job
from ..run_directory import RunDirectory
from ..util import memory

_NO_MEMORY = re.compile(r"MemoryError|bad_alloc|bad_malloc|out of memory|annot allocate memory")
# Errors that a worker raises because a peer has failed.
PEER_FAILURE = re.compile(r"(?i)allreduce|allgather|broken pipe|connection reset|failed to connect")
_STACK_TRACE = re.compile(r"\s*($|\[bt\]|Stack trace:)")
_TAIL_BYTES, _TAIL_LINES, _LINE_CHARACTERS = 8000, 3, 200


@dataclass(frozen=True)
class WorkerExit:
    fault: str | None = None  # None after success
    # Sort key for the root cause: None sorts first; inf means that a peer caused the fault.
    failed_at: float | None = None
    exhausted_bytes: int | None = None


class WorkerProcess:
    place = ""
    progress = 0

    def __init__(self, job: Job, rank: int, directory: RunDirectory) -> None:
        self._rank, self._directory, self._oom_kills = rank, directory, memory.oom_kills()
        self._exit: WorkerExit | None = None
        python = [sys.executable, "-u", "-m", str(__package__).rpartition(".")[0]]
        directory.log(rank).parent.mkdir(exist_ok=True)
        with directory.log(rank).open("ab") as log:
            self._process = subprocess.Popen(
                [*python, directory.job, str(rank), "--lifeline"],
                stdin=subprocess.PIPE,  # closes if this process is killed
                stdout=log,
                stderr=log,
                env=worker_environment(job) | gpu_environment(job, rank),
                cwd=directory.folder,
            )

    def poll(self) -> WorkerExit | None:
        if (code := self._process.poll()) is None:
            return None
        self._exit = self._exit or (self._explain(code) if code else WorkerExit())
        return self._exit

    def _explain(self, code: int) -> WorkerExit:
        report = self._directory.read_report(self._rank)
        error = report.error if report else None
        oom_killed = code == -signal.SIGKILL and memory.oom_kills() > self._oom_kills
        if oom_killed or _NO_MEMORY.search(error or log_tail(self._directory, self._rank)):
            return WorkerExit("ran out of memory", None, memory.process_bytes())
        if code < 0:
            return WorkerExit(f"was killed by {signal.Signals(-code).name}")
        if report and error:
            failed_at = report.events.get("failed", report.heartbeat)
            return WorkerExit(
                f"failed: {error}", math.inf if PEER_FAILURE.search(error) else failed_at
            )
        # XGBoost exits like this when it is told of a peer's failure.
        return WorkerExit(f"exited with status {code}", math.inf)

    def terminate(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()


def worker_environment(job: Job) -> dict[str, str]:
    inherited = dict(os.environ)
    # Dask sets this for its own workers. It makes each block of rows fault in its pages anew.
    inherited.pop("MALLOC_TRIM_THRESHOLD_", None)
    if "OMP_WAIT_POLICY" not in inherited:
        # OpenMP's idle threads spin for milliseconds. On a busy machine they keep the thread that
        # they wait for off the core, and training takes ten times as long.
        inherited.setdefault("GOMP_SPINCOUNT", "3000")
    return inherited | {"OMP_NUM_THREADS": str(job.threads), "OPENBLAS_NUM_THREADS": "1"}


def gpu_environment(job: Job, rank: int) -> dict[str, str]:
    """Show each worker on a host a different GPU, as XGBoost takes the first that it sees."""
    if not job.gpu_slots or job.params.get("device") != "cuda":
        return {}
    slot, visible = job.gpu_slots[rank], os.environ.get("CUDA_VISIBLE_DEVICES")
    return {"CUDA_VISIBLE_DEVICES": visible.split(",")[slot] if visible else str(slot)}


def log_tail(directory: RunDirectory, rank: int) -> str:
    try:
        with directory.log(rank).open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            lines = log.read().decode(errors="replace").splitlines()
    except FileNotFoundError:
        return ""
    messages = [line.strip()[:_LINE_CHARACTERS] for line in lines if not _STACK_TRACE.match(line)]
    return " | ".join(messages[-_TAIL_LINES:])
