"""A supervisor that gets its lease late must not train a run that has gone on without it."""

import pytest

import gbdtlaunch
from gbdtlaunch.backends.local import LocalScheduler
from gbdtlaunch.runtime.run_directory import OUTCOME
from gbdtlaunch.store.layout import SUPERVISOR_LOCK
from tests.support import dataset_for, eventually


@pytest.mark.parametrize("meanwhile", ["ended", "resumed"])
def test_a_late_supervisor_starts_no_worker(minio, monkeypatch, meanwhile):
    with monkeypatch.context() as patch:
        patch.setattr(LocalScheduler, "submit", lambda self: None)
        run = gbdtlaunch.train(dataset_for(rows=100), to=minio.root, rounds=1, detach=True)
        late = run.scheduler
        if meanwhile == "resumed":
            gbdtlaunch.resume(run.id, detach=True)
        else:
            run.files.write(OUTCOME, b'{"state": "stopped"}')
    before = minio.keys("runs/")
    late.submit()
    eventually(lambda: not run.files.exists(SUPERVISOR_LOCK))
    assert minio.keys("runs/") == before
