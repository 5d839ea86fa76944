"""The hosts of a job in script mode: how they meet, and where they keep their files."""

import json
import socket
import struct
from contextlib import ExitStack, suppress

import pytest

from gbdtlaunch import RunFailed, plan, train
from gbdtlaunch.backends.sagemaker.training import script
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, eventually, slow_except

SCRIPT = {"backend": "sagemaker", "stack": STACK, "mode": "script", "rounds": 2}
PORT = 9099


def connection_to(leader):
    with suppress(ConnectionRefusedError):
        return socket.create_connection((leader, PORT))
    return None


def test_connections_that_are_not_peers_are_ignored(aws):
    planned = plan(dataset_for(), instances=2, **SCRIPT)
    token, peer = {"token": planned.id}, {"rank": 1, "files": {"train": []}, "folders": {}}
    greetings = [
        [[]],
        [peer],
        [{"token": "another"}, peer],
        [token],
        [token, []],
        [token, peer | {"rank": 2}],
        [token, peer | {"rank": [1]}],
        [token, {"rank": 1}],
    ]
    strays = [
        b"",  # stays open and silent
        b"GET / HTTP/1.1\r\nHost: algo-1\r\n\r\n",
        b"\x16\x03\x01\x02\x00\xff\n",
        b"[" * 50_000 + b"\n",
        *("".join(f"{json.dumps(line)}\n" for line in lines).encode() for lines in greetings),
    ]

    with ExitStack() as kept_open:

        def connect_strays(job):
            eventually(lambda: connection_to(job.addresses[0])).close()
            with socket.create_connection((job.addresses[0], PORT)) as reset:
                reset.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            for content in strays:
                with suppress(ConnectionError):
                    stray = socket.create_connection((job.addresses[0], PORT))
                    kept_open.enter_context(stray).sendall(content)

        aws.fake.faults = Faults(late_host=1, while_late=connect_strays)
        run = planned.submit(yes=True).wait()
    assert [use["rows"] for use in run.to_dict()["workers"]] == [1000, 1000]


@pytest.mark.parametrize("absent", slow_except([0, 1], 1))
def test_the_wait_for_a_host_ends_and_names_it(aws, monkeypatch, absent):
    monkeypatch.setattr(script, "_peer_wait_seconds", lambda order: 2)
    aws.fake.faults = Faults(absent_host=absent)
    with pytest.raises(RunFailed, match=r"within 2 s.*\n.*gbdtlaunch resume") as failure:
        train(dataset_for(), instances=2, yes=True, **SCRIPT)
    assert f"{aws.job.addresses[absent]} did not" in str(failure.value)


def test_the_wait_allows_for_a_slow_start_and_for_the_download(aws, monkeypatch):
    dataset = dataset_for()

    def wait(**options):
        environment = plan(dataset, instances=2, **options, **SCRIPT).request["Environment"]
        return int(environment["GBDTLAUNCH_PEER_WAIT_SECONDS"])

    assert wait() == 15 * 60
    assert wait(heartbeat_timeout="40m") == 40 * 60
    monkeypatch.setattr(script, "_SLOW_DOWNLOAD_BYTES_PER_SECOND", 1000)
    seconds = sum(shard["bytes"] for shard in dataset.to_dict()["train"]) / 1000
    assert wait() == pytest.approx(15 * 60 + seconds / 2, abs=2)
    assert wait(distribution="replicated") == pytest.approx(15 * 60 + seconds, abs=2)


def test_scratch_files_go_to_the_volume_and_not_the_system_disk(aws):
    run = train(dataset_for(), external_memory=True, yes=True, **SCRIPT)
    assert run.to_dict()["state"] == "completed"
