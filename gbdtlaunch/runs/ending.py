"""What happens once when a run ends, and the workspace's RunStore, which has that as its hook."""

import errno
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..jobs.record import RunRecord, read_record
from ..jobs.status import ENDED, Status
from ..store import workspace
from ..store.run_store import RunFiles, RunStore
from ..store.workspace_store import WorkspaceStore
from .access import access_of
from .best import save_best_config
from .tracking import track

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def open_store(options: Mapping[str, Any] | None = None) -> RunStore:
    """The workspace's store. Only a verb, or a handle opened by its id, calls this.

    It also finds what is under the root that `to` or `stack` names, in `options` or the config.
    """
    return WorkspaceStore(workspace.home(), on_end, partial(access_of, options or {}))


def on_end(files: RunFiles, status: Status) -> None:
    """The hook. It must be safe to repeat, as a process can die before its success is stored."""
    fetch_model(files, status)
    if status.state == "completed" and status.trials:
        save_best_config(files, status)
    if isinstance(record := read_record(files), RunRecord):
        track(files, record)


def fetch_model(files: RunFiles, status: Status) -> None:
    """Make sure that the path in a status can be opened, as the workspace may be only a cache."""
    if path := status.model or status.artifact:
        files.local_file(Path(path).name)


def record_if_ended(files: RunFiles, record: RunRecord, status: Status) -> bool:
    """Tell the store of a final status, as any process may. Returns whether this was the first."""
    # On SageMaker, a search's last trial and its history can arrive after the job has completed.
    awaits_trials = record.study and status.state == "completed" and not status.history
    if status.state not in ENDED or awaits_trials:
        return False
    try:
        is_first = files.record_end(record.launches, status.state, status)
    except OSError as error:
        if error.errno not in _READ_ONLY:  # a read-only workspace must still give its statuses
            raise
        return False
    if status.state == "completed":
        files.settle()
    return is_first
