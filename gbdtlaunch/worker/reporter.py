"""Keeps a worker's report up to date."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import usage
from .store import Event, Report, Store, write_json

HEARTBEAT_SECONDS = 0.5


class Reporter:
    def __init__(self, store: Store, rank: int) -> None:
        self._path = store.report(rank)
        self._report = Report(rank, os.getpid())
        self._lock = threading.Lock()
        threading.Thread(target=self._beat, daemon=True).start()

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

    def silence(self) -> None:
        """Wait for a heartbeat that is being written, and allow no more."""
        self._lock.acquire()

    def _beat(self) -> None:
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            with suppress(OSError):  # a full disk may pass; the next event fails if it does not
                self._save()

    def _save(self) -> None:
        with self.editing() as report:
            report.heartbeat = time.time()
            report.peak_memory_bytes = usage.peak_memory_bytes()
            report.cpu_seconds = time.process_time()
            write_json(self._path, vars(report))
