"""The worker's entry point."""

import argparse
import ctypes
import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from .job import Job
from .run_directory import RunDirectory
from .supervise.reporter import Reporter, describe_error
from .util.startup import fast_imports

_PR_SET_PDEATHSIG = 1


def _die_with_parent() -> None:
    """Exit when the parent dies and stdin closes. On Linux, a frozen worker is killed too."""

    def watch_stdin() -> None:
        while os.read(0, 1):
            pass
        os._exit(1)

    threading.Thread(target=watch_stdin, daemon=True).start()
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train one instance's share of a job.")
    parser.add_argument("job", type=Path)
    parser.add_argument("rank", type=int)
    parser.add_argument("--lifeline", action="store_true", help="exit when standard input closes")
    arguments = parser.parse_args()
    if arguments.lifeline:
        _die_with_parent()

    job = Job.from_json(arguments.job.read_bytes())
    directory = RunDirectory(job.storage)
    reporter = Reporter(directory, arguments.rank)
    status = 1
    try:
        reporter.event("started")
        with fast_imports():  # late, so that a broken XGBoost is reported too
            from .training.worker import run_worker

        run_worker(job, arguments.rank, directory, reporter)
        reporter.event("finished")
        status = 0
    except Exception as error:
        traceback.print_exc()
        with reporter.editing() as report:
            report.error = describe_error(error)
        reporter.event("failed")
    finally:
        reporter.close()
        print(end="", flush=True)
        # XGBoost's destructors would wait for peers that may be gone.
        os._exit(status)


if __name__ == "__main__":
    main()
