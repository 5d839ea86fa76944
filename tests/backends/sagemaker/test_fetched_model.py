"""A model from SageMaker is as usable as a local one, and stays in its image's format."""

import tarfile

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch.backends.sagemaker.monitoring import artifact
from gbdtlaunch.runtime.util import ubjson
from tests.backends.sagemaker.fixtures import STACK

TOWNS = ["Rome", "Oslo", "Bergen", "Alta"]


def towns():
    random = np.random.default_rng(0)
    codes, amounts = random.integers(4, size=300), random.normal(size=300).round(2)
    columns = {"town": np.array(TOWNS)[codes], "amount": amounts}
    return pd.DataFrame(columns | {"label": codes**2 % 5 + amounts})


@pytest.mark.parametrize("mode", ["builtin", pytest.param("script", marks=pytest.mark.slow)])
def test_it_is_loaded_recodes_frames_and_is_exported_to_an_image_older_than_our_xgboost(
    aws, monkeypatch, mode
):
    unpack = artifact.read_member

    def from_an_older_image(archive, uri, name):
        content = unpack(archive, uri, name)
        if name != artifact.ARTIFACT:
            return content
        return ubjson.dumps(ubjson.loads(content) | {"version": [3, 0, 5]})

    monkeypatch.setattr(artifact, "read_member", from_an_older_image)
    table, cloud = towns(), {"backend": "sagemaker", "stack": STACK, "mode": mode, "yes": True}
    run = gbdtlaunch.train(table, instances=1, shards=2, rounds=4, **cloud)

    model = gbdtlaunch.load(run)
    result = model.predict(table, contributions=True)
    assert result.scores["rmse"] == pytest.approx(run.metrics["train-rmse"], abs=1e-4)
    found = result.to_pandas()
    np.testing.assert_allclose(found.iloc[:, 1:].sum(axis=1), found["prediction"], atol=1e-4)
    frame = table.drop(columns="label").assign(town=pd.Categorical(table["town"], TOWNS))
    plain = xgboost.Booster(model_file=run.model)
    np.testing.assert_array_equal(plain.inplace_predict(frame), found["prediction"])

    exported = gbdtlaunch.export(run, "model.tar.gz", image_version="3.0-5", role=aws.role)
    with tarfile.open(exported.archive) as archive:
        assert ubjson.loads(archive.extractfile("xgboost-model").read())["version"] == [3, 0, 5]
