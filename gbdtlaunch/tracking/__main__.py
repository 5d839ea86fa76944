"""`python -m gbdtlaunch.tracking LOCATION REGION` waits for a run to end, and logs it."""

import sys
import time

from ..common.errors import Error, as_notice
from ..runs.ending import open_store
from ..runs.run import Run
from ..runs.tracking import MlflowRecord
from ..store.layout import MLFLOW_LOCK, MLFLOW_RECORD, STUDY_RECORD
from ..store.run_store import RunFiles
from ..studies.search.search import Search
from ..studies.sweep.study import Study
from .entries import Entry, run_entry, search_entry, sweep_entry
from .server import Server

_RETRY_SECONDS = 2.0
_MAX_REASON = 300  # a proxy may answer with a whole page


def main(location: str, region: str) -> None:
    """The location is that of a run or a sweep. A point of a sweep is logged with the sweep."""
    files = open_store({"config": [], "region": region or None}).at(location)
    subject: Run | Study
    if files.record_name == STUDY_RECORD:
        subject = Study(files)
    else:
        (subject := Run(files)).follow()  # before the lease, which makes `clean` keep the run
        if sweep := subject.record.sweep:
            subject = Study(files.follow(sweep))
    with subject.files.lease(MLFLOW_LOCK):
        try:
            _send(subject)
        except Exception as error:  # MLflow passes on the errors of requests, boto3 and plugins
            _record_failure(files, error)
    for run in subject.runs if isinstance(subject, Study) else [subject]:
        run.update_index(run.status())  # or the next listing would have to open it


def _send(subject: Run | Study) -> None:
    """A server that does not answer at all gets one attempt. One that falters gets a second."""
    entry = _entry(subject)
    if MlflowRecord.of(subject.files).ending == entry.ending:
        return
    cluster = subject.tracking if isinstance(subject, Study) else subject.record.cluster
    assert cluster.mlflow
    server = Server(cluster.mlflow, cluster.experiment)
    try:
        server.log(entry)
    except Exception:
        time.sleep(_RETRY_SECONDS)
        server.log(entry)


def _entry(subject: Run | Study) -> Entry:
    if isinstance(subject, Study):
        return sweep_entry(subject)
    status = subject.follow()  # it may have been resumed meanwhile
    if subject.record.study:
        return search_entry(Search.of(subject), status)
    return run_entry(subject, status)


def _record_failure(files: RunFiles, error: Exception) -> None:
    files.save(MLFLOW_RECORD, MlflowRecord.of(files).model_copy(update={"error": _reason(error)}))


def _reason(error: BaseException) -> str:
    """One line. For a network fault it is the socket's error, without the layers around it."""
    if isinstance(error, Error):
        return as_notice(error)
    root = error
    while root.__context__:
        root = root.__context__
    shown = root if isinstance(root, OSError) else error
    return " ".join(str(shown).split())[:_MAX_REASON].rstrip(".") + "."


if __name__ == "__main__":
    main(*sys.argv[1:])
