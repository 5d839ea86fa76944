from pathlib import Path

import pytest

import gbdtlaunch

SAMPLE = Path(__file__).with_name("decision")


def test_a_stored_model_keeps_its_calibration_and_its_threshold():
    found = gbdtlaunch.predict(SAMPLE / "model.ubj", SAMPLE / "answers.csv", carry="p,flagged")
    rows = found.to_pandas().astype(float)
    assert list(rows["probability_1"]) == pytest.approx(list(rows["p"]), rel=1e-5)
    assert list(rows["prediction"]) == list(rows["flagged"])
    assert 0 < rows["flagged"].sum() < len(rows)
    assert rows["p"].max() < 0.5
