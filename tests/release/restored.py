"""Put a release's samples back in place, and compare today's results with what it recorded."""

import json
import os
import shutil
from pathlib import Path

import pandas as pd
import xgboost

from tests.release.support import losses, walk


def restore(samples, folder, monkeypatch):
    """Copy the samples, with their paths, as though the release had run in this folder."""
    shutil.copytree(samples, folder, dirs_exist_ok=True)
    for path in [*folder.rglob("*.json"), *folder.rglob("*.yaml"), *folder.rglob("last-*")]:
        path.write_bytes(path.read_bytes().replace(b"/example/", os.fsencode(f"{folder}/")))
    monkeypatch.setenv("GBDTLAUNCH_HOME", "workspace")
    return json.loads(Path(folder, "documents.json").read_text())


def assert_same_values(before, now):
    """Compare the values under each path, such as `.workers[].rank`. Notices may be reworded."""

    def values(document):
        found = {}
        for path, value in walk(document):
            if not isinstance(value, dict | list):
                found.setdefault(path, []).append(value)
        return {path: None if set(each) == {None} else each for path, each in found.items()}

    assert not losses(values(before), values(now))


def trees(model):
    booster = xgboost.Booster(model_file=model)
    booster.feature_names = None  # a checkpoint has none
    return booster.get_dump()


def assert_predicted_as_before(result, table):
    result, expected = pd.read_csv(result), pd.read_csv(f"predictions/{table}.csv")
    pd.testing.assert_frame_equal(result, expected, check_exact=False, rtol=1e-5, atol=1e-6)
