"""The supervisor of a run on Dask. Reports, checkpoints and the model reach it; rows never do."""

import re
import secrets
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...common.errors import Refused
from ...jobs.record import RunRecord
from ...runtime.job import Job
from ...runtime.run_directory import RunDirectory
from ...runtime.supervise import agent
from ...runtime.supervise.link import Message
from ...runtime.supervise.remote import RemoteWorker
from ...runtime.supervise.supervisor import CannotStart, WorkerHandle, serve
from ...runtime.util.retrying import retry
from ...runtime.util.startup import collect_garbage_rarely
from ...store.layout import RUN_RECORD
from . import cluster, tasks


class _WorkerStarter:
    def __init__(self, record: RunRecord, stack: ExitStack) -> None:
        self._scheduler, self._stack = record.cluster.scheduler, stack
        self._futures: list[Any] = []
        self._planned: list[str] = record.context["workers"]  # these have been checked
        self._client: Any = None

    def __call__(self, job: Job, directory: RunDirectory) -> Iterator[WorkerHandle]:
        self._futures.clear()  # which lets Dask forget them
        try:
            nodes = self._select_workers(job, directory)
        except Refused as refusal:
            raise CannotStart(f"{refusal.place}: {refusal.cause}") from None
        job = replace(job, tracker_host=nodes[0].ip, gpu_slots=cluster.gpu_slots(nodes))
        for rank, address in enumerate(node.address for node in nodes):
            key = f"gbdtlaunch-{job.run}-{rank}-{secrets.token_hex(4)}"
            self._futures.append(
                cluster.submit_agent(
                    self._client, address, key, agent.start_message(job, rank, directory)
                )
            )
            yield RemoteWorker(
                rank, directory, address, partial(self._exchange, address, key, self._futures[-1])
            )

    def _exchange(self, address: str, key: str, future: Any, message: Message) -> Any:
        if future.status == "error":
            future.result()
        return cluster.run_on_worker(self._client, address, tasks.exchange, key, message)

    def _select_workers(self, job: Job, directory: RunDirectory) -> list[cluster.Node]:
        """After a failure, a worker that Dask is restarting gets time to come back."""
        if not self._scheduler:
            folder = self._stack.enter_context(
                TemporaryDirectory(prefix=".dask-", dir=directory.folder)
            )
            self._scheduler = self._stack.enter_context(cluster.own_cluster(job.instances, folder))
        if not self._client or self._client.status != "running":
            self._client = self._stack.enter_context(cluster.connected(self._scheduler))
        failed_workers = re.findall(
            r"(?m)^worker \d+.*? on (\w+://\S+)", "\n".join(directory.read_restarts())
        )
        return retry(
            partial(
                cluster.select_workers, self._client, job.instances, self._planned, failed_workers
            ),
            Refused,
            seconds=2 * job.silence_seconds,
            pause=0.5,
            when=lambda _: not directory.stop_request.exists(),
        )


def main(job_file: Path) -> None:
    record = RunRecord.load(job_file.with_name(RUN_RECORD))
    with ExitStack() as stack:
        serve(str(job_file), _WorkerStarter(record, stack))


if __name__ == "__main__":
    collect_garbage_rarely()
    main(Path(sys.argv[1]))
