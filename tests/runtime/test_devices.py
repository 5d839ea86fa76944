"""A job that asks for a GPU never trains on the CPU."""

import pytest

import gbdtlaunch
from gbdtlaunch.common import machine
from tests.support import dataset_for, refusal


@pytest.fixture
def driver_sees_a_gpu(monkeypatch):
    """As with a driver that is too old for XGBoost's CUDA."""
    monkeypatch.setattr(machine, "gpus", lambda: 1)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


def test_a_worker_that_would_fall_back_to_the_cpu_fails(driver_sees_a_gpu, monkeypatch):
    monkeypatch.setattr(machine, "xgboost_has_cuda", lambda: True)
    with pytest.raises(gbdtlaunch.RunFailed, match=r"device=cuda was asked for.*would use cpu"):
        gbdtlaunch.train(dataset_for(rows=100), rounds=1, params={"device": "cuda"})


def test_a_build_without_cuda_is_refused_when_planning(driver_sees_a_gpu, monkeypatch):
    monkeypatch.setattr("xgboost.build_info", lambda: {"USE_CUDA": False})
    error = refusal(gbdtlaunch.plan, dataset_for(rows=100), params={"device": "cuda"})
    assert "xgboost-cpu" in error.remedy
