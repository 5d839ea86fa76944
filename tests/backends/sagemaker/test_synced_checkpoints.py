"""Checkpoints in the folder that SageMaker mirrors to S3."""

import io
import os
import zipfile
from pathlib import Path

import pytest

from gbdtlaunch import train
from gbdtlaunch.runtime.supervise.synced_directory import SyncedDirectory
from gbdtlaunch.runtime.util.files import write_atomically
from tests.backends.sagemaker.fake.checkpoint_sync import CheckpointSync
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import role_policy
from tests.support import dataset_for, eventually

SAVED = "runs/run-1/checkpoints/"


def checkpoint(number):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("model.ubj"), f"model {number}")
    return content.getvalue()


def new_host(aws, name):
    """It starts with what is on S3, and has the rights of the stack's role."""
    policy = role_policy(aws.clients["iam"], aws.role)
    sync = CheckpointSync(aws.s3, f"{aws.root}/{SAVED}", Path(name), policy)
    return sync, SyncedDirectory(f"{name}-scratch", Path(name))


def restored(aws, name):
    return new_host(aws, name)[1].checkpoint.read_bytes()


@pytest.mark.slow
@pytest.mark.usefixtures("eager_checkpoints")
def test_a_checkpoint_survives_an_upload_that_lasts_until_the_next(aws):
    aws.fake.faults = Faults(interrupted=True)
    job = {"backend": "sagemaker", "stack": STACK, "mode": "script", "spot": True}
    run = train(dataset_for(), rounds=10**6, detach=True, yes=True, **job)

    def log_after_interruption():
        logs = run.logs()
        is_training = "round " in logs.rpartition("waiting for")[2]
        return logs.count("waiting for") == 2 and is_training and logs

    logs = eventually(log_after_interruption)
    run.stop()
    assert "going on from the checkpoint" in logs


def test_a_temporary_file_is_not_uploaded(aws, monkeypatch):
    sync = CheckpointSync(aws.s3, f"{aws.root}/saved/", Path("host"))
    during_write = []

    def sync_now(_):
        sync.drain()
        during_write.append(aws.keys("saved/"))

    monkeypatch.setattr(os, "fsync", sync_now)
    write_atomically(Path("host/file"), b"whole", durable=True)
    sync.drain()
    assert (during_write, aws.keys("saved/")) == ([[]], ["saved/file"])


def test_s3_keeps_a_whole_checkpoint_however_far_uploads_fall_behind(aws):
    sync, store = new_host(aws, "first")
    store.save_checkpoint(checkpoint(1))
    sync.drain()
    store.save_checkpoint(checkpoint(2))
    sync.begin_upload()
    for number in range(3, 20):
        store.save_checkpoint(checkpoint(number))
    sync.mirror_deletions()
    assert len(list(Path("first").glob("*.zip"))) == 4
    assert restored(aws, "second") == checkpoint(1)

    sync.finish_upload()
    assert restored(aws, "third") == checkpoint(2)

    sync.drain()
    store.save_checkpoint(checkpoint(20))
    sync.drain()
    assert len(aws.keys(SAVED)) == 2
    assert restored(aws, "fourth") == checkpoint(20)


def test_the_restored_checkpoint_stays_until_a_newer_one_is_on_s3(aws):
    aws.put(f"{SAVED}checkpoint.zip", checkpoint(0))  # the name that earlier releases gave it
    aws.put(f"{SAVED}checkpoint-000007.zip", checkpoint(7)[:-30])
    sync, store = new_host(aws, "first")
    assert store.checkpoint.read_bytes() == checkpoint(0)
    for number in range(1, 6):
        store.save_checkpoint(checkpoint(number))
    sync.mirror_deletions()
    assert restored(aws, "second") == checkpoint(0)
    sync.drain()
    assert restored(aws, "third") == checkpoint(5)
