import pytest

from experiments.hosts import Host, dask_cluster
from gbdtlaunch import Run
from gbdtlaunch.worker.job import Job
from tests.aws.fixtures import STACK


@pytest.fixture(scope="module")
def scheduler(_servers):
    with dask_cluster([Host()] * 4, **_servers[0]) as address:
        yield address


def options_of(name, request):
    if name == "local":
        return {"backend": "local"}
    if name == "dask":
        return {"backend": "dask", "scheduler": request.getfixturevalue("scheduler")}
    request.getfixturevalue("aws")
    return {"backend": "sagemaker", "stack": STACK, "mode": name}


@pytest.fixture(params=["local", "dask", "builtin", "script"])
def backend(request):
    return options_of(request.param, request)


@pytest.fixture(
    params=["local", *(pytest.param(n, marks=pytest.mark.slow) for n in ("dask", "script"))]
)
def our_worker(request):
    return options_of(request.param, request)


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(Job, "checkpoint_seconds", 0.02)


@pytest.fixture(autouse=True)
def _stop_what_is_left(workspace):
    yield
    for job in workspace.glob("runs/*/job.json"):
        Run(job.parent).stop()
