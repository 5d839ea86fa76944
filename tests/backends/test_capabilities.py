import subprocess
import sys

import pytest

from gbdtlaunch.backends import capabilities
from gbdtlaunch.config.spec import ClusterSpec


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
