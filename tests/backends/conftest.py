import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

import pytest

from gbdtlaunch import Run
from gbdtlaunch.config.spec import BackendName
from gbdtlaunch.runtime.job import Job
from tests.backends.sagemaker.fake import script_host
from tests.backends.sagemaker.fixtures import STACK
from tests.hosts import Host, dask_cluster

SAGEMAKER_MODES = ("builtin", "script")
# A new backend joins the contract tests by its name alone. SageMaker does so once for each mode.
BACKENDS = (*(name for name in get_args(BackendName) if name != "sagemaker"), *SAGEMAKER_MODES)


@pytest.fixture(scope="session")
def _gate(tmp_path_factory):
    return shutil.copytree(Path(__file__).with_name("gate"), tmp_path_factory.mktemp("gate") / "on")


def python_path(first):
    return os.pathsep.join(filter(None, [str(first), os.environ.get("PYTHONPATH")]))


@pytest.fixture
def held_after(_gate, monkeypatch):
    """Inside `with held_after(n)` no worker gets past round n, so a test cannot miss a run."""
    monkeypatch.setenv("PYTHONPATH", python_path(_gate))
    start = script_host.start

    def start_with_gate(request, *rest):
        environment = request["Environment"] | {"PYTHONPATH": str(_gate)}
        return start(request | {"Environment": environment}, *rest)

    @contextmanager
    def hold(rounds, from_rank=0, of="round"):
        (_gate / "closed").write_text(json.dumps([rounds, from_rank, of]))
        try:
            yield
        finally:
            (_gate / "closed").unlink()

    monkeypatch.setattr(script_host, "start", start_with_gate)
    return hold


@pytest.fixture(scope="module")
def scheduler(_servers, _gate):
    with dask_cluster([Host()] * 4, **_servers[0], PYTHONPATH=python_path(_gate)) as address:
        yield address


def options_of(name, request):
    if name in SAGEMAKER_MODES:
        request.getfixturevalue("aws")
        return {"backend": "sagemaker", "stack": STACK, "mode": name}
    if name == "dask":
        return {"backend": "dask", "scheduler": request.getfixturevalue("scheduler")}
    return {"backend": name}


@pytest.fixture(params=BACKENDS)
def backend(request):
    return options_of(request.param, request)


@pytest.fixture(
    params=[
        pytest.param(name, marks=() if name == "local" else pytest.mark.slow)
        for name in BACKENDS
        if name != "builtin"
    ]
)
def our_worker(request):
    return options_of(request.param, request)


@pytest.fixture
def eager_checkpoints(monkeypatch):
    monkeypatch.setattr(Job, "checkpoint_seconds", 0)


@pytest.fixture(autouse=True)
def _stop_what_is_left(workspace):
    yield
    for job in workspace.glob("runs/*/job.json"):
        Run(job.parent).stop()
