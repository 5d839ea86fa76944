import os
import platform
import signal

import psutil
import pytest

from gbdtlaunch import RunFailed, advise, plan, train
from gbdtlaunch.backends.dask import tasks
from gbdtlaunch.backends.dask.backend import _resources
from gbdtlaunch.backends.dask.cluster import Node, gpu_slots
from gbdtlaunch.config.spec import ClusterSpec
from tests.hosts import Host, dask_cluster
from tests.support import dataset_for, eventually, is_alive, pids_once_training, refusal


def test_without_an_address_a_cluster_is_started_and_ended():
    run = train(dataset_for(), backend="dask", instances=2, rounds=10**6, detach=True)
    parent, *workers = pids_once_training(run)
    family = [parent, psutil.Process(parent).ppid(), *workers]
    run.stop()
    eventually(lambda: not any(map(is_alive, family)))


def test_each_rank_has_a_dask_worker_of_its_own_which_never_loads_xgboost(scheduler):
    job = {"backend": "dask", "scheduler": scheduler, "instances": 4, "rounds": 10**6}
    run = train(dataset_for(), detach=True, **job)
    hosts = {psutil.Process(pid).parent() for pid in pids_once_training(run)[1:]}
    assert len(hosts) == 4
    assert not any("libxgboost" in each.path for host in hosts for each in host.memory_maps())


def test_workers_read_their_shards_from_s3_and_the_model_is_copied_there(scheduler, aws):
    job = {"backend": "dask", "scheduler": scheduler, "instances": 2, "rounds": 2}
    planned = plan(dataset_for(), to=aws.root, **job)
    assert not aws.writes()
    assert planned.request["train"]["shards"][0]["uri"].startswith(aws.root)
    run = planned.submit().wait()
    assert eventually(lambda: aws.keys(f"runs/{run.id}/model.ubj"))
    assert not [
        name for _, name, given in aws.calls if name == "GetObject" and ".csv" in given["Key"]
    ]


def test_too_few_workers_and_other_versions_are_refused(scheduler, monkeypatch):
    job = {"backend": "dask", "scheduler": scheduler}
    dataset = dataset_for()
    assert "has 4 workers, and the job needs 8" in refusal(plan, dataset, instances=8, **job).cause
    assert [option["instances"] for option in advise(rounds=2, **job).options] == [1, 2, 4]
    monkeypatch.setattr(tasks, "versions", lambda: {"xgboost": "2.0.0"})
    assert "this machine 2.0.0" in refusal(plan, dataset, **job).cause
    monkeypatch.setattr(platform, "python_version_tuple", lambda: ("3", "99", "0"))
    assert "it has Python 3." in refusal(plan, dataset, **job).cause


def test_an_absent_scheduler_is_refused():
    refused = refusal(plan, "unread.csv", backend="dask", scheduler="nonsense://127.0.0.1:9")
    assert "cannot be reached" in refused.cause


@pytest.mark.slow
def test_a_dataset_that_workers_cannot_read_is_refused_and_a_lost_one_is_named(aws):
    """These workers are pointed at a server that is not S3."""
    with dask_cluster([Host()] * 2, AWS_ENDPOINT_URL=aws.fake.url) as address:
        job = {"backend": "dask", "scheduler": address, "instances": 2}
        assert "cannot read" in refusal(plan, dataset_for(to=aws.root), **job).cause

        run = train(dataset_for(), rounds=10**6, heartbeat_timeout=6, detach=True, **job)
        host, *workers = pids_once_training(run)
        os.kill(host, signal.SIGKILL)
        with pytest.raises(RunFailed, match=r"worker 0 .* on tcp://127.0.0.1"):
            run.wait()
        eventually(lambda: not any(map(is_alive, workers)))


def test_containers_on_one_machine_keep_their_own_limits():
    def node(name):
        return Node(name, name, 4, "m", 64, name, 4, 2**33, 2**33, 1, name)

    pods = [node("a"), node("b")]
    resources = _resources(ClusterSpec(scheduler="s"), pods, None)
    assert (resources.cores, resources.memory_bytes, resources.shared_cores) == (4, 2**33, False)
    assert gpu_slots([*pods, node("a")]) == [0, 0, 1]
    assert _resources(ClusterSpec(scheduler="s"), [node("a")] * 2, None).memory_bytes == 2**32
