"""What a backend must do."""

from pathlib import Path
from typing import Any, Protocol

from ..runs.record import RunRecord
from ..runs.status import Status
from ..worker.job import Job


class Capabilities(Protocol):
    """What the planner asks, so that it can refuse what a backend cannot do."""

    tracker_host: str

    def default_threads(self, instances: int) -> int: ...

    def shares_cores(self, instances: int, threads: int) -> bool: ...

    def lacks_gpus(self, instances: int) -> str | None:
        """Why these instances would not each have a GPU, or None if they would."""


class Backend(Capabilities, Protocol):
    """Holds no state: `folder` and the record in it are enough for any process."""

    def request(self, job: Job) -> dict[str, Any]:
        """The JSON that `submit` will act on. Building it has no effect."""

    def submit(self, folder: Path, record: RunRecord) -> None: ...

    def status(self, folder: Path, record: RunRecord) -> Status: ...

    def logs(self, folder: Path, record: RunRecord) -> str: ...

    def stop(self, folder: Path, record: RunRecord) -> None:
        """Ask for a stop. `status` tells when it has happened."""
