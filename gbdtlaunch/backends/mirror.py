"""Keeps a bucket up to date with a run whose supervisor and workers write to a local folder.

The folder is a temporary one, so the run goes on if the workspace is deleted. The supervisor holds
a lease in the bucket, by which any machine can tell that it is alive.
"""

import json
import os
import runpy
import shutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..common.aws import Account, AwsError
from ..runtime.run_directory import (
    BEFORE_REFIT,
    CHECKPOINT,
    ID_TABLES,
    MODEL,
    OUTCOME,
    PARENT,
    RESTARTS,
    SAMPLE,
    STOP,
)
from ..runtime.util.retrying import retry
from ..runtime.util.startup import collect_garbage_rarely
from ..store import leases
from ..store.folder import Folder
from ..store.layout import RUN_RECORD, SUPERVISOR_LOCK, SUPERVISOR_LOG
from ..store.locks import Busy
from ..store.run_cache import CacheRecord
from ..store.s3 import S3Prefix

OUTAGE_SECONDS = 900.0  # how long the results of an ended run wait for S3

_SYNC_SECONDS = (0.25, 5.0)  # the shortest and longest wait between uploads
# The workers' logs are inputs too, as they go on growing.
_INPUTS = (RUN_RECORD, ID_TABLES, SAMPLE, PARENT, CHECKPOINT, "workers/")
_OUTPUTS = (CHECKPOINT, RESTARTS, "workers/", SUPERVISOR_LOG)


class _Mirror:
    def __init__(self, folder: Folder, bucket: S3Prefix, renew: Callable[[], None]) -> None:
        self._folder, self._bucket, self._renew = folder, bucket, renew
        self._sent: dict[str, str] = {}  # the stamp of each local file when it was last uploaded

    def is_superseded(self, launch: int) -> bool:
        """Whether the run has been resumed, has ended or is gone since this launch began.

        A supervisor that an outage delays is taken for dead, and gets the lease after another.
        """
        record = self._bucket.read(RUN_RECORD)
        return (
            not record or json.loads(record)["launches"] != launch or self._bucket.exists(OUTCOME)
        )

    def download_inputs(self) -> None:
        for name in self._bucket.listing(""):
            if name.startswith(_INPUTS) and ".." not in name:
                self._bucket.download(name, self._folder.path / name)
        self._sent = {name: file.stamp for name, file in self._folder.listing("").items()}

    def upload(self, *prefixes: str) -> None:
        """Send the files that have changed. Raises Busy if the run is no longer ours."""
        files = {n: file for prefix in prefixes for n, file in self._folder.listing(prefix).items()}
        changed = [n for n in files if files[n].stamp != self._sent.get(n) and "/." not in n]
        if changed:
            self._renew()
        for name in changed:
            with suppress(FileNotFoundError):  # a new attempt deletes the reports of the last
                self._bucket.write(name, (self._folder.path / name).read_bytes())
                self._sent[name] = files[name].stamp

    def follow(self, done: threading.Event) -> None:
        """Upload progress, and pass on a request to stop. Training goes on through an outage."""
        began, (shortest, longest) = time.monotonic(), _SYNC_SECONDS
        while not done.wait(min(max((time.monotonic() - began) / 50, shortest), longest)):
            try:
                if (reason := self._bucket.read(STOP)) is not None:
                    self._folder.write(STOP, reason)
                self._bucket.account.renewing(lambda: self.upload(*_OUTPUTS))
            except AwsError as error:
                print(f"the bucket is not up to date: {error.cause}", file=sys.stderr)
            except Busy:
                self._folder.write(STOP, b"its lease in the bucket lapsed")
                return

    def run(self, supervise: Callable[[], object]) -> None:
        done = threading.Event()
        follower = threading.Thread(target=self.follow, args=(done,))
        follower.start()
        try:
            supervise()
        finally:
            done.set()
            follower.join()
            results = partial(self._bucket.account.renewing, self.upload_results)
            retry(results, AwsError, seconds=OUTAGE_SECONDS, pause=1.0)

    def upload_results(self) -> None:
        """The outcome goes last, so a run that has completed always has its model."""
        self.upload(*_OUTPUTS, BEFORE_REFIT, MODEL)
        self.upload(OUTCOME)
        if self._folder.exists(MODEL) and not self._folder.exists(CHECKPOINT):
            self._bucket.delete([CHECKPOINT, ID_TABLES, SAMPLE])


def _tell_launcher() -> None:
    """Standard output is a pipe to the launcher, which may have died. From here it is the log."""
    with suppress(BrokenPipeError):
        os.write(1, b"the lease is held\n")
    os.dup2(2, 1)


def main(supervisor: str, target: str, launch: str, job_file: str) -> None:
    """Do what `python -m SUPERVISOR JOB_FILE` does, for a launch of the run at `target`."""
    access, folder = CacheRecord.model_validate_json(target), Path(job_file).parent
    bucket = S3Prefix(access.location, Account(access.profile, access.region), access.kms_key)
    sys.argv[1:] = [job_file]
    # Once the lease is lost another launch may own the run, so nothing more is written.
    with suppress(Busy), leases.wait_for(bucket, SUPERVISOR_LOCK) as renew:
        mirror = _Mirror(Folder(folder), bucket, renew)
        if is_wanted := not mirror.is_superseded(int(launch)):
            mirror.download_inputs()
        _tell_launcher()
        if is_wanted:
            mirror.run(lambda: runpy.run_module(supervisor, run_name="__main__"))
    shutil.rmtree(folder)


if __name__ == "__main__":
    collect_garbage_rarely()
    main(*sys.argv[1:])
