"""What happens once when a run ends, and the workspace's RunStore, which has that as its hook."""

import errno

from ..jobs.record import RunRecord
from ..jobs.status import ENDED, Status
from ..store import workspace
from ..store.folder_run_store import FolderRunStore
from ..store.run_store import RunFiles, RunStore
from .best import save_best_config

_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


def open_store() -> RunStore:
    """The workspace's store. Only a verb, or a handle opened by its id, calls this."""
    return FolderRunStore(workspace.home(), on_end)


def on_end(files: RunFiles, status: Status) -> None:
    """The hook. It must be safe to repeat, as a process can die before its success is stored."""
    if status.state == "completed" and status.trials:
        save_best_config(files, status)


def record_if_ended(files: RunFiles, record: RunRecord, status: Status) -> None:
    """Tell the store of a final status. Any process may do so, any number of times."""
    # On SageMaker, a search's last trial and its history can arrive after the job has completed.
    awaits_trials = record.study and status.state == "completed" and not status.history
    if status.state not in ENDED or awaits_trials:
        return
    try:
        files.record_end(record.launches, status.state, status)
    except OSError as error:
        if error.errno not in _READ_ONLY:  # a read-only workspace must still give its statuses
            raise
