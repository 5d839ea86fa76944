import subprocess
import sys

import pytest

import gbdtlaunch
from gbdtlaunch.backends import capabilities, local
from gbdtlaunch.backends.base import Backend, Capabilities
from gbdtlaunch.config.spec import ClusterSpec
from tests.support import refusal, write


@pytest.mark.parametrize(
    ("options", "formats"),
    [
        ({"backend": "local"}, ("csv", "binary")),
        ({"backend": "dask"}, ("csv", "binary")),
        ({"backend": "sagemaker", "mode": "script"}, ("csv", "binary")),
        ({"backend": "sagemaker", "mode": "builtin"}, ("csv",)),
    ],
)
def test_only_the_built_in_algorithm_is_limited_to_csv(options, formats):
    assert capabilities(ClusterSpec(**options)).shard_formats == formats


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"backend": "local"}, ["--spot", "--scheduler"]),
        ({"backend": "dask"}, ["--spot"]),
        ({"backend": "sagemaker", "mode": "script"}, ["--scheduler"]),
        ({"backend": "sagemaker"}, ["--scheduler"]),
        ({"backend": "sagemaker", "mode": "builtin"}, ["--retries", "--scheduler"]),
    ],
)
def test_a_backend_names_the_options_that_it_cannot_honour(options, refused):
    cluster = ClusterSpec(**options, spot=True, retries=1, scheduler="tcp://127.0.0.1:1")
    assert [problem.place for problem in capabilities(cluster).problems(cluster)] == refused


def test_the_registry_imports_no_backend_until_it_is_used():
    code = "import sys, gbdtlaunch.backends; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    loaded = [name for name in modules if name.startswith("gbdtlaunch.backends.")]
    assert loaded == ["gbdtlaunch.backends.base"]


@pytest.mark.parametrize(
    ("declared", "options", "place"),
    [
        ({"unsupported": {"retries": ("no", "No.")}}, {"retries": 1}, "--retries"),
        ({"no_model_changes": ("no", "No.")}, {"experts": 2}, "--experts"),
        ({"unsupported_roles": {"weight": ("no", "No.")}}, {"weight": "w"}, "--weight"),
    ],
)
def test_declaring_a_capability_is_enough_to_refuse_a_job(monkeypatch, declared, options, place):
    class Limited(local.LocalScheduler):
        capabilities = staticmethod(lambda cluster: Capabilities(**declared))

    table = write("label,x,w\n" + "".join(f"{n % 2},{n},{n % 3 + 1}\n" for n in range(400)))
    assert gbdtlaunch.plan(table, **options).request
    monkeypatch.setattr(local, "BACKEND", Backend(Limited, local.LocalPlanner))
    assert refusal(gbdtlaunch.plan, table, **options).place.startswith(place)
