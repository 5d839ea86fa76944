"""The supervisor's handle on a worker on another machine. `agent.py` is the other end."""

import base64
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from ..run_directory import CHECKPOINT, MODEL, RunDirectory, read_json, write_json
from ..util.files import write_atomically
from .link import Message
from .process import WorkerExit

_STARTING_SECONDS, _RUNNING_SECONDS = 0.05, 0.25
_TERMINATE_SECONDS = 3.0
_QUEUE_SECONDS = 600


class RemoteWorker:
    """A thread mirrors the worker's files here, so a dead link never blocks the supervisor."""

    def __init__(
        self,
        rank: int,
        directory: RunDirectory,
        address: str,
        call: Callable[[Message], Message | None],
    ) -> None:
        self.place, self.progress = f" on {address}", 0
        self._rank, self._directory, self._call = rank, directory, call
        self._exit: WorkerExit | None = None
        self._clock_offset: float | None = None
        self._chunks = bytearray()
        self._terminating, self._abandoned = threading.Event(), False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._poll_agent, daemon=True)
        self._thread.start()

    def poll(self) -> WorkerExit | None:
        return self._exit

    def terminate(self) -> None:
        """Ask the agent to kill the worker. If unreachable, it does so after its own timeout."""
        self._terminating.set()
        self._thread.join(_TERMINATE_SECONDS)
        with self._lock:
            self._abandoned = True  # a late answer must not reach the next attempt's files

    def _poll_agent(self) -> None:
        start = time.monotonic()
        try:
            while not self._abandoned:
                is_last = self._terminating.is_set()
                reply = self._call({"tracker": read_json(self._directory.tracker), "end": is_last})
                if reply:
                    with self._lock:
                        if not self._abandoned:
                            self._mirror(reply)
                elif self._clock_offset is not None:
                    raise ConnectionError("its host no longer runs it")
                elif time.monotonic() - start > _QUEUE_SECONDS:
                    raise TimeoutError(f"its host was busy for {_QUEUE_SECONDS} s")
                else:
                    self.progress += 1
                if is_last:
                    return
                self._terminating.wait(_poll_interval(reply))
        except Exception as error:
            self._exit = self._exit or WorkerExit(f"was lost ({type(error).__name__}: {error})")

    def _mirror(self, reply: Message) -> None:
        directory, rank = self._directory, self._rank
        # The fastest reply gives the best estimate of the offset between the two clocks.
        lag = time.time() - reply["now"]
        self._clock_offset = offset = min(lag, self._clock_offset or lag)
        if report := reply["report"]:
            events = {name: moment + offset for name, moment in report["events"].items()}
            write_json(directory.report(rank), report | {"events": events})
        if reply["log"]:
            directory.log(rank).parent.mkdir(exist_ok=True)
            with directory.log(rank).open("a") as log:
                log.write(reply["log"])
        if rank == 0 and reply["tracker"] and not directory.tracker.exists():
            write_json(directory.tracker, reply["tracker"])
        if chunk := reply["chunk"]:
            self.progress += 1
            self._chunks += base64.b64decode(chunk["bytes"])
            if chunk["is_last"]:
                if chunk["of"] == CHECKPOINT:
                    directory.save_checkpoint(self._chunks)
                else:
                    path = directory.model if chunk["of"] == MODEL else directory.before_refit
                    write_atomically(path, self._chunks, durable=True)
                self._chunks = bytearray()
        if reply["exit"]:
            exited = WorkerExit(**reply["exit"])
            self._exit = replace(exited, failed_at=exited.failed_at and exited.failed_at + offset)


def _poll_interval(reply: Message | None) -> float:
    if reply and reply["chunk"] and not reply["chunk"]["is_last"]:
        return 0
    events = reply["report"]["events"] if reply and reply["report"] else {}
    return _RUNNING_SECONDS if "joined" in events and "trained" not in events else _STARTING_SECONDS
