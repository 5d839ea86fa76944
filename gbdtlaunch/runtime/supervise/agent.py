"""The agent: runs one worker for a supervisor on another machine, and sends back its files.

The supervisor calls `exchange` several times a second, over the backend's own transport.
The messages are plain JSON and carry every file, so workers need no shared storage.
"""

import base64
import os
import tempfile
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import BinaryIO

from ..job import Job
from ..run_directory import WORKER_OUTPUTS, RunDirectory, read_json, write_json
from ..util.files import write_atomically
from .link import Message
from .process import WorkerProcess

_CHUNK_BYTES = 2**21  # a large model must not hold up the heartbeats
_AGENTS: dict[str, "_Agent"] = {}


def start_message(job: Job, rank: int, directory: RunDirectory) -> Message:
    """The job, rank and files with which `run` starts a worker."""
    files = {
        name: base64.b64encode(path.read_bytes()).decode()
        for name, path in _starting_files(directory).items()
        if path.exists() and (rank == 0 or path != directory.sample)
    }
    return {"job": job.to_dict(), "rank": rank, **files}


def _starting_files(directory: RunDirectory) -> dict[str, Path]:
    names = ("checkpoint", "parent", "restarts", "sample")
    return {name: getattr(directory, name) for name in names}


def run(key: str, start: Message, scratch: str | None = None) -> None:
    """Run a worker until the supervisor terminates it, or is silent for too long."""
    with tempfile.TemporaryDirectory(prefix="gbdtlaunch-", dir=scratch) as folder:
        job, directory = replace(Job.from_dict(start["job"]), storage=folder), RunDirectory(folder)
        write_json(directory.job, job.to_dict())
        for name, path in _starting_files(directory).items():
            if start.get(name):
                write_atomically(path, base64.b64decode(start[name]))
        _AGENTS[key] = agent = _Agent(job, start["rank"], directory)
        try:
            while not agent.terminated.wait(0.2):
                if time.monotonic() - agent.last_contact > 2 * job.silence_seconds:
                    break
        finally:
            del _AGENTS[key]
            agent.close()


def exchange(key: str, message: Message) -> Message | None:
    """Answer the supervisor's poll. None if no worker with that key runs here."""
    agent = _AGENTS.get(key)
    return agent.exchange(message) if agent else None


class _Agent:
    def __init__(self, job: Job, rank: int, directory: RunDirectory) -> None:
        self._rank, self._directory = rank, directory
        outputs = (directory.folder / name for name in WORKER_OUTPUTS)
        self._sent = {path: _file_version(path) for path in outputs}
        self._sending: BinaryIO | None = None
        self._process = WorkerProcess(job, rank, directory)
        self._log = directory.log(rank).open("rb")
        self._lock = threading.Lock()
        self.terminated, self.last_contact = threading.Event(), time.monotonic()

    def exchange(self, message: Message) -> Message | None:
        with self._lock:
            if self._log.closed:
                return None
            self.last_contact = time.monotonic()
            if message.get("tracker") and not self._directory.tracker.exists():
                write_json(self._directory.tracker, message["tracker"])
            if message.get("end"):
                self._process.terminate()
                self.terminated.set()
            exited = self._process.poll()  # first, so that the worker's last writes are read below
            # Read these before the checkpoint, so that it has every trial that they mention.
            report, log = read_json(self._directory.report(self._rank)), self._log.read()
            chunk = self._next_chunk()
            return {
                "now": time.time(),
                "report": report,
                "tracker": read_json(self._directory.tracker),
                "log": log.decode(errors="replace"),
                "chunk": chunk,
                "exit": asdict(exited) if exited and (exited.fault or not chunk) else None,
            }

    def _next_chunk(self) -> Message | None:
        """The next part of a new model or checkpoint. An open file is never rewritten in place."""
        for path, sent in self._sent.items():
            if not self._sending and (current := _file_version(path)) != sent:
                self._sending, self._sent[path] = path.open("rb"), current
        if not (file := self._sending):
            return None
        content = file.read(_CHUNK_BYTES)
        if is_last := file.tell() == os.fstat(file.fileno()).st_size:
            file.close()
            self._sending = None
        name = Path(file.name).name
        return {"of": name, "bytes": base64.b64encode(content).decode(), "is_last": is_last}

    def close(self) -> None:
        with self._lock:
            self._process.terminate()
            for file in filter(None, (self._log, self._sending)):
                file.close()


def _file_version(path: Path) -> tuple[int, int] | None:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    return stat.st_ino, stat.st_mtime_ns
