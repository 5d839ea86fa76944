"""Check that XGBoost really trains on the device that the job asks for."""

import json

import xgboost


class DeviceUnavailable(Exception):
    """The job asks for a GPU that XGBoost cannot use."""


def require_device(wanted: str) -> None:
    """XGBoost only warns when it falls back to the CPU, or to another GPU than the one named."""
    if wanted == "cpu":
        return
    booster = xgboost.Booster({"device": wanted, "num_feature": 1})
    used = json.loads(booster.save_config())["learner"]["generic_param"]["device"]
    if wanted in (used, used.partition(":")[0]):
        return
    if not xgboost.build_info()["USE_CUDA"]:
        why = "it was built without CUDA. Install xgboost in place of xgboost-cpu"
    elif used == "cpu":
        why = "it finds no GPU, or the driver is older than its CUDA. Check nvidia-smi"
    else:
        why = "there is no GPU of that number. Use device=cuda"
    raise DeviceUnavailable(
        f"device={wanted} was asked for, and XGBoost {xgboost.__version__} would use {used}: {why}"
    )
