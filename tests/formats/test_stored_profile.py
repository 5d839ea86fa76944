"""A model's profile and its Dataset's sample, as first stored. Never edit one; add another."""

from pathlib import Path

import xgboost

import gbdtlaunch
from gbdtlaunch.runtime.profile.fitting import profile_of
from gbdtlaunch.runtime.profile.sample import Sample
from tests.drift import moved, payments, times_100

SAMPLE = Path(__file__).with_name("profile")


def test_a_stored_profile_tells_a_fresh_table_from_a_corrupted_one():
    model, table = gbdtlaunch.load(SAMPLE / "model.ubj"), payments(500, 1, first_day=5, days=1)
    assert not model.predict(table).drifted
    assert moved(model.predict(times_100(table))) == ["amount"]


def test_a_stored_sample_gives_a_profile():
    sample = Sample.unpack((SAMPLE / "sample.npz").read_bytes())
    profile = profile_of(xgboost.Booster(model_file=SAMPLE / "model.ubj"), sample)
    assert [each.column for each in profile.features] == ["time", "age", "amount", "code", "user"]
    assert profile.training_rows == 300
