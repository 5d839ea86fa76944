import atexit
import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = [
    "tests.backends.sagemaker.fixtures",
    "tests.minio",
    "tests.mlflow_server",
    "tests.postgres",
]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Set before any test or library reads them, so that nothing can reach a real account.
for name in [name for name in os.environ if name.startswith(("AWS_", "MLFLOW_"))]:
    del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    SAGEMAKER_USER_CONFIG_OVERRIDE=str(
        Path(__file__).parent / "backends/sagemaker/no_telemetry.yaml"
    ),
)
# MLflow would otherwise send telemetry, fetch a catalogue of models, and start a queue of jobs.
os.environ.update(
    MLFLOW_DISABLE_TELEMETRY="true",
    MLFLOW_MODEL_CATALOG_URI="",
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
)
# Tests share the cores, so idle threads must sleep and not spin.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")
# An idle Dask process would otherwise wake a hundred times a second to measure itself.
os.environ.update(
    DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL="1s",
    DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL="5s",
    DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL="2s",
    DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED="False",
)
# With moto, Dask and MLflow in one process, a full garbage collection takes about a second.
gc.set_threshold(20_000, 10, 50)
atexit.register(gc.freeze)


def pytest_collection_finish():
    """The modules and tests live to the end, so the garbage collector need not look at them."""
    gc.freeze()


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test runs in an empty folder of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GBDTLAUNCH_HOME", raising=False)
    return tmp_path / ".gbdtlaunch"


@pytest.fixture
def small_splits(monkeypatch):
    """A table of a few thousand rows is then read in several splits and batches."""
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 500)
    monkeypatch.setattr("gbdtlaunch.data.readers.base.batch_rows", lambda columns: 300)
