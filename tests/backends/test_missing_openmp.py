"""An XGBoost whose native library the system's loader refuses."""

import platform
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest
import xgboost
from numpy.random import _sfc64 as small_extension

from gbdtlaunch import RunFailed, advise, plan, predict, train
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, refusal

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it edits an ELF file")


@pytest.fixture
def library(monkeypatch):
    """As on a Mac without libomp: XGBoost's library is linked against one that is not there."""
    path = Path("site/xgboost/lib/libxgboost.dylib").absolute()
    path.parent.mkdir(parents=True)
    donor = Path(small_extension.__file__).read_bytes()
    path.write_bytes(donor.replace(b"libc.so.6\0", b"libomp.99\0"))
    (path.parents[1] / "VERSION").write_text(xgboost.__version__)
    spec = ModuleSpec("xgboost", None, origin=str(path.parents[1] / "__init__.py"))
    monkeypatch.setattr(xgboost, "__spec__", spec)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    return path


@pytest.mark.usefixtures("library")
@pytest.mark.parametrize("backend", ["local", "dask"])
def test_training_is_refused_before_the_table_is_read(backend):
    assert "`brew install libomp`" in refusal(plan, "unread.csv", backend=backend).remedy


@pytest.mark.usefixtures("library")
def test_advice_and_predictions_are_refused():
    assert "`brew install libomp`" in refusal(predict, "model.ubj", "unread.csv").remedy
    assert "`brew install libomp`" in refusal(advise, dataset_for()).remedy


def test_another_fault_is_not_blamed_on_openmp(library):
    library.write_text("half a download")
    refused = refusal(plan, "unread.csv")
    assert "OpenMP" not in refused.cause
    assert "reinstall" in refused.remedy


def test_a_model_on_s3_is_fetched_once_xgboost_is_mended(aws, library):
    job = {"backend": "sagemaker", "stack": STACK, "rounds": 2, "detach": True, "yes": True}
    run = train(dataset_for(), **job)
    with pytest.raises(RunFailed, match="`brew install libomp`"):
        run.wait()
    library.unlink()
    assert run.wait().to_dict()["state"] == "completed"
