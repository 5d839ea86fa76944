"""Keeps a worker's report up to date."""

import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..run_directory import Event, Report, RunDirectory, write_json
from ..util import usage

HEARTBEAT_SECONDS = 0.5
_IDLE_CPU_SECONDS = 0.02 * HEARTBEAT_SECONDS
# XGBoost puts a time and a source line before its messages, and a stack trace after them.
_XGBOOST_DECORATION = re.compile(r"\[\d\d:\d\d:\d\d\] \S+:\d+: |\s*Stack trace:.*", re.DOTALL)


def describe_error(error: Exception) -> str:
    return " ".join([f"{type(error).__name__}:", *_XGBOOST_DECORATION.sub("", str(error)).split()])


class Reporter:
    def __init__(self, directory: RunDirectory, rank: int) -> None:
        self._path = directory.report(rank)
        self._report = Report(rank, os.getpid())
        self._lock = threading.Lock()
        threading.Thread(target=self._send_heartbeats, daemon=True).start()

    @contextmanager
    def editing(self) -> Iterator[Report]:
        """Change the report. The next heartbeat or event stores it."""
        with self._lock:
            yield self._report

    def event(self, name: Event) -> None:
        print(name)
        with self.editing() as report:
            report.events[name] = time.time()
        self._save()

    def close(self) -> None:
        """Wait for a heartbeat that is being written, and allow no more."""
        self._lock.acquire()

    def _send_heartbeats(self) -> None:
        cpu_before, moved_before = 0.0, 0
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            cpu, moved = time.process_time() - time.thread_time(), usage.moved_bytes()
            with self.editing() as report:
                report.busy_beats += cpu - cpu_before > _IDLE_CPU_SECONDS or moved != moved_before
            cpu_before, moved_before = cpu, moved
            with suppress(OSError):  # a full disk may pass; the next event fails if it does not
                self._save()

    def _save(self) -> None:
        with self.editing() as report:
            report.heartbeat = time.time()
            report.peak_memory_bytes = usage.peak_memory_bytes()
            report.cpu_seconds = time.process_time()
            write_json(self._path, vars(report))
