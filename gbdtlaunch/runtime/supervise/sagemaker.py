"""What each host of a SageMaker job runs in script mode.

Every host runs an agent that connects to the leader, the first host. The leader waits for all
of them and then supervises their workers.
"""

import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..job import Channel, Job, SearchSettings
from ..run_directory import REPORT_VERSION, Outcome, RunDirectory, read_json, write_json
from ..util.files import write_atomically
from . import agent, rendezvous
from .link import Link, Message
from .remote import RemoteWorker
from .rendezvous import Host, HostMissing
from .supervisor import CannotStart, WorkerHandle, supervise
from .synced_directory import SyncedDirectory

MODEL_FILE, STATUS_FILE = "xgboost-model", "account.json"
STATUS_PREFIX = "gbdtlaunch-account "  # starts a log line for the launcher to read
PEER_WAIT_VARIABLE = "GBDTLAUNCH_PEER_WAIT_SECONDS"
LIBRARIES = "libraries.zip"  # beside the job file, if the job imports what the image lacks


def main(job_file: Path) -> None:
    # Workers start in folders of their own, and must find this package from there.
    shipped = [job_file.parent, *job_file.parent.glob(LIBRARIES)]
    code = [*map(str, shipped), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ["PYTHONPATH"] = os.pathsep.join(code)
    job = Job.from_json(job_file.read_bytes())
    hosts = sorted(json.loads(os.environ["SM_HOSTS"]), key=lambda name: (len(name), name))
    rank = hosts.index(os.environ["SM_CURRENT_HOST"])
    wait_seconds = float(os.environ[PEER_WAIT_VARIABLE])

    def run_leaders_agent() -> None:
        with suppress(HostMissing):  # the main thread reports it
            _run_agent(job, rank, hosts[0], wait_seconds)

    try:
        if rank:
            _run_agent(job, rank, hosts[0], wait_seconds)
        else:
            threading.Thread(target=run_leaders_agent, daemon=True).start()
            sys.exit(_run_leader(job, hosts, wait_seconds, RunDirectory(job_file.parent)).reason)
    except HostMissing as error:
        # The image overwrites the failure file, so the launcher looks for an error in the log.
        sys.exit(f"TimeoutError: {error}")


def fold_channel(number: int) -> str:
    """The channel that brings a fold's whole Dataset to every host."""
    return f"fold{number}"


def _channel_dir(channel: str) -> Path:
    return Path(os.environ[f"SM_CHANNEL_{channel.upper()}"])


def _channels(job: Job) -> dict[str, Channel]:
    return {"train": job.train} | ({"validation": job.validation} if job.validation else {})


def _run_agent(job: Job, rank: int, leader: str, wait_seconds: float) -> None:
    print(f"waiting for {leader} and the other hosts, for up to {wait_seconds:g} s", flush=True)
    files = {name: [path.name for path in _channel_dir(name).glob("*")] for name in _channels(job)}
    folds = map(fold_channel, range(len(job.search.folds) if job.search else 0))
    folders = {name: str(_channel_dir(name)) for name in [*files, *folds]}
    link = rendezvous.join(job.run, leader, Host(rank, files, folders), wait_seconds)
    # Time out in case the leader freezes. Its first message waits until all hosts have arrived.
    timeout = wait_seconds + 4 * job.silence_seconds
    while True:
        try:
            message = link.receive(timeout)
        except ConnectionError:  # the leader's exit status tells how the job ended
            return
        except TimeoutError:
            raise HostMissing([leader], "answer", timeout) from None
        timeout = 4 * job.silence_seconds
        if start_message := message.get("start"):
            threading.Thread(
                target=agent.run, args=(message["key"], start_message), daemon=True
            ).start()
            link.send(None)
        else:
            reply = agent.exchange(message["key"], message)
            print(reply["log"] if reply else "", end="", flush=True)
            link.send(reply)


def _run_leader(job: Job, names: list[str], wait_seconds: float, shipped: RunDirectory) -> Outcome:
    hosts, links = zip(*rendezvous.gather(job.run, names, wait_seconds), strict=True)
    threads = job.threads or int(os.environ["SM_NUM_CPUS"])
    job = replace(job, threads=threads, tracker_host=links[0].connection.getsockname()[0])

    def start(job: Job, directory: RunDirectory) -> Iterator[WorkerHandle]:
        key = str(len(directory.read_restarts()))
        for rank, name in enumerate(names):
            own_job = _with_received_shards(job, hosts, rank)
            pending = [{"start": agent.start_message(own_job, rank, directory)}]
            yield RemoteWorker(rank, directory, name, partial(_call, links[rank], key, pending))

    with tempfile.TemporaryDirectory() as folder:
        directory = SyncedDirectory(folder, _checkpoint_folder())
        if job.parent_categories:
            directory.parent.symlink_to(shipped.parent)
        threading.Thread(target=_print_phase_changes, args=(job, directory), daemon=True).start()
        outcome = supervise(job, directory, start)
        if outcome.state == "completed":
            write_atomically(
                Path(os.environ["SM_MODEL_DIR"], MODEL_FILE), directory.model.read_bytes()
            )
        status, output = _status(job, directory, outcome), Path(os.environ["SM_OUTPUT_DATA_DIR"])
        # This model stays out of model.tar.gz, as an endpoint would load every file there.
        if (before := directory.before_refit).exists():
            write_atomically(output / before.name, before.read_bytes())
        write_json(output / STATUS_FILE, status)
        _print_status(status)
    return outcome


def _call(link: Link, key: str, pending: list[Message], message: Message) -> Any:
    """Poll a host's agent. The first poll starts the worker, so a dead link blocks no other."""
    request = pending.pop() if pending and not message["end"] else message
    return link.call({"key": key, **request})


def _with_received_shards(job: Job, hosts: Sequence[Host], rank: int) -> Job:
    """The job with the shards that each host reported: SageMaker chooses which gets which."""
    channels: dict[str, Any] = {}
    for name, planned in _channels(job).items():
        files = [Path(shard.uri).name for shard in planned.shards]
        received = [
            [number for number, file in enumerate(files) if file in host.files[name]]
            for host in hosts
        ]
        if not all(received) or _all_shards(received) != _all_shards(planned.assignment):
            counts = ", ".join(str(len(shards)) for shards in received)
            raise CannotStart(f"the hosts got {counts} {name} shards, which is not the plan")
        folder = hosts[rank].folders[name]
        shards = [replace(s, uri=f"{folder}/{Path(s.uri).name}") for s in planned.shards]
        channels[name] = replace(planned, shards=shards, assignment=received)
    search = job.search and _with_received_folds(job.search, hosts[rank].folders)
    return replace(job, search=search, **channels)


def _with_received_folds(search: SearchSettings, folders: dict[str, str]) -> SearchSettings:
    def within(number: int, channel: Channel) -> Channel:
        folder = folders[fold_channel(number)]
        return replace(
            channel, shards=[replace(s, uri=f"{folder}/{s.uri}") for s in channel.shards]
        )

    folds = [
        replace(fold, train=within(number, fold.train), validation=within(number, fold.validation))
        for number, fold in enumerate(search.folds)
    ]
    return replace(search, folds=folds)


def _all_shards(assignment: list[list[int]]) -> list[int]:
    return sorted(shard for shards in assignment for shard in shards)


def _checkpoint_folder() -> Path:
    """The folder that SageMaker syncs to S3, and restores after an interruption."""
    config = read_json(Path(os.environ.get("SM_CHECKPOINT_CONFIG_FILE", "/nonexistent"))) or {}
    return Path(config.get("LocalPath", "/opt/ml/checkpoints"))


def _status(job: Job, directory: RunDirectory, outcome: Outcome | None = None) -> Message:
    return {
        "version": REPORT_VERSION,
        "reports": [read_json(directory.report(rank)) for rank in range(job.instances)],
        "restarts": directory.read_restarts(),
        "outcome": outcome and vars(outcome),
    }


def _print_status(status: Message) -> None:
    reports = [report and report | {"history": {}, "trials": []} for report in status["reports"]]
    print(f"\n{STATUS_PREFIX}{json.dumps(status | {'reports': reports})}\n", end="", flush=True)


def _print_phase_changes(job: Job, directory: RunDirectory) -> None:
    """Print the status whenever a worker reaches another phase."""
    printed = None
    while directory.folder.exists():
        status = _status(job, directory)
        phases = [report and list(report["events"]) for report in status["reports"]]
        if phases != printed and any(phases):
            _print_status(status)
        printed = phases
        time.sleep(0.5)
