"""Every backend leaves the profile in the model file."""

import json
import shutil

import pytest

import gbdtlaunch
from tests.drift import IDS, moved, payments, times_100

SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in ("dask", "builtin", "script")]


def profile_of(run):
    return json.loads(gbdtlaunch.load(run).booster.attr("gbdtlaunch_profile"))


@pytest.mark.parametrize("backend", ["local", *SLOW], indirect=True)
def test_a_detached_run_is_profiled_without_its_launcher(backend):
    dataset = gbdtlaunch.shard(payments(2_000, 0), validation=0.2, shards=2, **IDS)
    consent = {"yes": True} if backend["backend"] == "sagemaker" else {}
    launched = gbdtlaunch.train(dataset, rounds=5, detach=True, **backend, **consent)
    if consent:  # the job reads its own copy
        shutil.rmtree(dataset.location)

    run = gbdtlaunch.Run(launched.id).wait()

    day = payments(500, 1, first_day=28, days=1)
    assert not gbdtlaunch.predict(run, day, fail_on_drift=True).drifted
    corrupted = gbdtlaunch.predict(run, times_100(day))
    assert moved(corrupted) == ["amount"]
    assert corrupted.prediction_drift["drifted"]
    assert consent or not (run.folder / "sample.npz").exists()


@pytest.mark.slow
def test_a_continued_model_has_the_new_rows_and_its_parents_days():
    parent = gbdtlaunch.train(payments(2_000, 0), rounds=3, **IDS)
    day = times_100(payments(500, 1, first_day=28, days=1))
    child = gbdtlaunch.train(day, from_=parent, rounds=2)
    assert profile_of(child)["timed_rows"] == profile_of(parent)["timed_rows"] == 2_000
    assert profile_of(child)["training_rows"] == 500
    assert not gbdtlaunch.predict(child, times_100(payments(500, 2, 29, 1))).drifted


@pytest.mark.slow
def test_scoring_on_dask_gives_the_same_drift(scheduler):
    run = gbdtlaunch.train(payments(2_000, 0), rounds=3, **IDS)
    times_100(payments(9_000, 1)).write_parquet("days.parquet", row_group_size=3_000)
    here = gbdtlaunch.predict(run, "days.parquet")
    there = gbdtlaunch.predict(run, "days.parquet", out="parts/", on="dask", scheduler=scheduler)
    assert moved(here) == ["amount"]
    assert (there.drift, there.prediction_drift) == (here.drift, here.prediction_drift)
