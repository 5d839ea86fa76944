"""A training job's life: it deals the objects, runs the hosts, and publishes what they leave."""

import io
import json
import random
import secrets
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from botocore.exceptions import ClientError
from xgboost.tracker import RabitTracker

from ..policy import grants, role_policy
from . import entry_point_host, script_host
from .checkpoint_sync import CheckpointSync

NAMESPACE = "/aws/sagemaker/TrainingJobs"
ARN_PREFIX = "arn:aws:sagemaker:us-east-1:123456789012:training-job/"
LATE_SECONDS = 8
BILLABLE_SECONDS_ADDED = 90  # as pulling the image would

# botocore makes a client's exception classes on first use, and two threads can each get their own.
_delivering = threading.Lock()


@dataclass
class Faults:
    no_capacity: bool = False
    never_starts: bool = False
    times_out: bool = False
    interrupted: bool = False
    dropped_host: int | None = None  # gets no validation file
    crashing_host: int | None = None
    late_host: int | None = None  # starts seconds after the others
    while_late: Callable | None = None  # is given the job, and takes the place of those seconds
    absent_host: int | None = None  # in script mode, never gets as far as our code
    lagging_host: int | None = None  # keeps its peers waiting in the first round
    lost_object: bool = False
    pull_seconds: float = 0
    late_logs: bool = False
    no_metrics: bool = False
    archive: bytes | None = None  # in place of the real one


def split_uri(uri):
    return uri.removeprefix("s3://").split("/", 1)


def packed(paths):
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as members:
        for path in paths:
            members.add(path, path.name)
    return archive.getvalue()


class Job(threading.Thread):
    def __init__(self, request, clients, faults):
        super().__init__(daemon=True)
        self.request, self.faults, self.clients = request, faults, clients
        self.job_name = request["TrainingJobName"]
        self.hosts = [f"algo-{n + 1}" for n in range(request["ResourceConfig"]["InstanceCount"])]
        self.is_script = "sagemaker_program" in request.get("HyperParameters", {})
        self.has_entry_point = "ContainerEntrypoint" in request["AlgorithmSpecification"]
        self.is_ours = self.is_script or self.has_entry_point  # rather than the built-in algorithm
        self.stopping = threading.Event()
        self.held_logs = []
        self.described = {"CreationTime": time.time(), "TrainingJobStatus": "InProgress"}
        self.steps = []
        self._enter("Starting")

    @property
    def is_active(self):
        return self.described["TrainingJobStatus"] in ("InProgress", "Stopping")

    def describe(self):
        request = {key: value for key, value in self.request.items() if key != "Tags"}
        return {
            **request,
            **self.described,
            "TrainingJobArn": ARN_PREFIX + self.job_name,
            "SecondaryStatus": self.steps[-1]["Status"],
            "SecondaryStatusTransitions": [dict(step) for step in self.steps],
        }

    def stop(self):
        self.described["TrainingJobStatus"] = "Stopping"
        self.stopping.set()

    def _enter(self, status):
        if self.steps:
            self.steps[-1]["EndTime"] = time.time()
        self.steps.append({"Status": status, "StartTime": time.time()})

    def _end(self, primary, secondary=None, **more):
        self._enter(secondary or primary)
        if started := self.described.get("TrainingStartTime"):
            seconds = round(time.time() - started) + BILLABLE_SECONDS_ADDED
            billable = seconds // 3 if self.request.get("EnableManagedSpotTraining") else seconds
            more |= {"TrainingTimeInSeconds": seconds, "BillableTimeInSeconds": billable}
            more["TrainingEndTime"] = time.time()
        self.described |= {**more, "LastModifiedTime": time.time(), "TrainingJobStatus": primary}

    def run(self):
        if self.faults.no_capacity:
            reason = "CapacityError: Unable to provision requested ML compute capacity."
            return self._end("Failed", FailureReason=reason)
        if self.faults.never_starts:
            self._enter("Pending")
            self.stopping.wait()
            return self._end("Stopped")
        self.described["TrainingStartTime"] = time.time()
        try:
            with tempfile.TemporaryDirectory() as folder:
                if self.faults.interrupted:
                    self._attempt(Path(folder, "first"), epoch=1)
                    self._enter("Interrupted")
                    self._enter("Starting")
                return self._finish(*self._attempt(Path(folder, "last"), epoch=2))
        except Exception as error:
            self._end("Failed", FailureReason=f"InternalServerError: {error!r}")
            raise

    def _attempt(self, folder, epoch):
        self._enter("Downloading")
        for channel in self.request["InputDataConfig"]:
            self._download(channel, folder)
        # The pull has no step of its own: it replaces the message of the download's.
        self.steps[-1]["StatusMessage"] = "Downloading the training image"
        time.sleep(self.faults.pull_seconds)
        self._enter("Training")
        tracker = None if self.is_ours else self._tracker()
        syncs = self._checkpoint_syncs(folder) if self.is_script else []
        if self.is_ours:
            processes = self._start_scripts(folder)
        else:
            processes = [self._start(folder, n, tracker) for n in range(len(self.hosts))]
        readers = [
            threading.Thread(target=self._publish_log, args=(host, epoch, process))
            for host, process in zip(self.hosts, processes, strict=True)
        ]
        for reader in readers:
            reader.start()
        taken_back = False
        while any(process.poll() is None for process in processes):
            for sync in syncs if not taken_back else []:
                sync.step()
            self._enforce_disk_space(folder, epoch, processes)
            failed = self.is_ours and any(process.returncode for process in processes)
            taken_back = epoch == 1 and any(sync.uploads for sync in syncs)
            if self.stopping.wait(0.02) or failed or taken_back:
                for process in processes:
                    process.kill()
        for process in processes if self.has_entry_point else []:
            entry_point_host.remove(process)
        for reader in readers:
            reader.join()
        if tracker:
            with suppress(Exception):
                tracker.free()
        for sync in syncs if not taken_back else []:
            sync.drain()
        return folder, [process.returncode for process in processes]

    def _tracker(self):
        idle = {self.faults.dropped_host, self.faults.crashing_host} - {None}
        if (workers := len(self.hosts) - len(idle)) < 2:
            return None
        tracker = RabitTracker(workers, "127.0.0.1", sortby="task")
        tracker.start()
        return tracker

    def _start_scripts(self, folder):
        network = f"127.{secrets.randbelow(250) + 1}.{secrets.randbelow(250)}"
        self.addresses = [f"{network}.{number + 1}" for number in range(len(self.hosts))]
        processes = {}
        for number in sorted(range(len(self.hosts)), key=lambda n: n == self.faults.late_host):
            if number == self.faults.late_host:
                (self.faults.while_late or (lambda _: time.sleep(LATE_SECONDS)))(self)
            hangs = number == self.faults.absent_host
            host = self.request, folder / self.hosts[number], self.addresses, number
            if self.has_entry_point:
                processes[number] = entry_point_host.start(*host, self.clients["iam"])
            else:
                processes[number] = script_host.start(*host, hangs)
        return [processes[number] for number in sorted(processes)]

    def _policy(self):
        with suppress(ClientError, ValueError):  # the role is not a stack's
            return role_policy(self.clients["iam"], self.request["RoleArn"])
        return None

    def _checkpoint_syncs(self, folder):
        s3, uri = self.clients["s3"], self.request["CheckpointConfig"]["S3Uri"]
        policy = self._policy()
        folders = [folder / host / "checkpoints" for host in self.hosts]
        return [CheckpointSync(s3, uri, each, policy) for each in folders]

    def _enforce_disk_space(self, folder, epoch, processes):
        for host, process in zip(self.hosts, processes, strict=True):
            if process.poll() is None and script_host.is_out_of_space(folder / host):
                self.log(f"{self.job_name}/{host}-{epoch}", [script_host.NO_SPACE])
                process.kill()

    def _download(self, channel, folder):
        source = channel["DataSource"]["S3DataSource"]
        bucket, prefix = split_uri(source["S3Uri"])
        listing = self.clients["s3"].get_paginator("list_objects_v2")
        keys = list(listing.paginate(Bucket=bucket, Prefix=prefix).search("Contents[].Key"))
        random.Random(self.job_name).shuffle(keys)  # AWS does not say which host gets which
        if self.faults.lost_object and channel["ChannelName"] == "train":
            keys.pop()
        sharded = source.get("S3DataDistributionType") == "ShardedByS3Key"
        for number, host in enumerate(self.hosts):
            (target := folder / host / channel["ChannelName"]).mkdir(parents=True)
            if (number, channel["ChannelName"]) != (self.faults.dropped_host, "validation"):
                for key in keys[number :: len(self.hosts)] if sharded else keys:
                    body = self.clients["s3"].get_object(Bucket=bucket, Key=key)["Body"]
                    path = target / key.removeprefix(prefix.rpartition("/")[0] + "/")
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(body.read())

    def _start(self, folder, number, tracker):
        config = {
            "image": self.request["AlgorithmSpecification"]["TrainingImage"],
            "hyperparameters": self.request.get("HyperParameters", {}),
            "channels": [channel["ChannelName"] for channel in self.request["InputDataConfig"]],
            "content_type": self.request["InputDataConfig"][0].get("ContentType"),  # of all
            "hosts": self.hosts,
            "tracker": tracker and tracker.worker_args(),
            "lagging": self.faults.lagging_host,
            "crash": number == self.faults.crashing_host and "label must be in [0, num_class)",
        }
        host = folder / self.hosts[number]
        (host / "config.json").write_text(json.dumps(config))
        command = [sys.executable, "-P", Path(__file__).with_name("container.py"), host]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    def _publish_log(self, host, epoch, process):
        stream, unfinished = f"{self.job_name}/{host}-{epoch}", b""
        while chunk := process.stdout.read1(2**16):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            self.log(stream, [line.decode().replace("\t", "#011") for line in lines if line])
        process.stdout.close()
        if self.faults.crashing_host is not None and process.wait() == 0:
            self.log(stream, ["xgboost.core.XGBoostError: Ring allreduce failed"])

    def log(self, stream, lines):
        """Lines keep the time of their writing, however late they arrive."""
        now = int(time.time() * 1000) - len(lines)
        self._deliver(stream, [{"timestamp": now + n, "message": m} for n, m in enumerate(lines)])

    def _deliver(self, stream, events):
        if self.faults.late_logs:
            self.held_logs.append((stream, events))
        elif events:
            logs, names = self.clients["logs"], {"logGroupName": NAMESPACE, "logStreamName": stream}
            with _delivering:
                with suppress(logs.exceptions.ResourceAlreadyExistsException):
                    logs.create_log_group(logGroupName=NAMESPACE)
                with suppress(logs.exceptions.ResourceAlreadyExistsException):
                    logs.create_log_stream(**names)
                logs.put_log_events(**names, logEvents=events)

    def release_logs(self):
        self.faults.late_logs = False
        for held in self.held_logs:
            self._deliver(*held)

    def _finish(self, folder, exit_codes):
        if self.stopping.is_set():
            return self._end("Stopped")
        if any(exit_codes):
            reason = 'AlgorithmError: ExecuteUserScriptError: Command "python -m entry"'
            if not self.is_script:
                written = next(filter(Path.exists, folder.glob("*/failure")), None)
                reason = f"AlgorithmError: {written.read_text() if written else ''}, exit code: 1"
            return self._end("Failed", FailureReason=reason[:1024])
        self._enter("Uploading")
        output = self.request["OutputDataConfig"]["S3OutputPath"]
        uri = f"{output}/{self.job_name}/output/model.tar.gz"
        models = [*folder.glob("*/xgboost-model"), *folder.glob("*/model/*")]
        bucket, key = split_uri(uri)
        policy = self._policy()
        if policy and not grants(policy, "s3:PutObject", f"arn:aws:s3:::{bucket}/{key}"):
            return self._end("Failed", FailureReason=f"ClientError: AccessDenied on {uri}")
        put = partial(self.clients["s3"].put_object, Bucket=bucket)
        put(Key=key, Body=self.faults.archive or packed(models))
        if outputs := list(folder.glob("*/output/*")):
            put(Key=key.replace("model.tar", "output.tar"), Body=packed(outputs))
        if not self.faults.no_metrics:
            self._publish_metrics()
        artifacts = {"ModelArtifacts": {"S3ModelArtifacts": uri}}
        if self.faults.times_out:
            return self._end("Stopped", "MaxRuntimeExceeded", **artifacts)
        return self._end("Completed", **artifacts)

    def _publish_metrics(self):
        """Made-up samples: host n uses 10n% of memory at most, and 150% of a core on average."""
        data = [
            {
                "MetricName": name,
                "Dimensions": [{"Name": "Host", "Value": f"{self.job_name}/{host}"}],
                "Timestamp": time.time() - age,
                "Value": value,
                "Unit": "Percent",
            }
            for number, host in enumerate(self.hosts, 1)
            for name, values in [
                ("MemoryUtilization", (1, 10 * number)),
                ("CPUUtilization", (100, 200)),
            ]
            for age, value in zip((0, 61), values, strict=True)
        ]
        self.clients["cloudwatch"].put_metric_data(Namespace=NAMESPACE, MetricData=data)
