"""A model with derived columns, a calendar, a calibration and a threshold. Never edit it.

It derives `total`, `night` and `plan`, drops `price`, and reads `time` on the clock of New York.
The answers are plain XGBoost's, on features that pandas made. They span a change of the clocks.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

import gbdtlaunch
from gbdtlaunch.models.serving import handler

MODEL, ANSWERS = (Path(__file__).with_name("features") / n for n in ("model.ubj", "answers.csv"))
STORED = pd.read_csv(ANSWERS)
RAW = STORED[["time", "price", "quantity", "plan"]]


def of_a_table():
    return gbdtlaunch.predict(MODEL, ANSWERS).to_dicts()


def of_single_rows():
    model = gbdtlaunch.load(MODEL)
    return [model.predict(row).to_dicts()[0] for row in RAW.to_dict("records")]


def of_the_handler():
    predictor = handler.Predictor(gbdtlaunch.load(MODEL).booster)
    body, _ = handler.transform_fn(
        predictor, RAW.to_csv(index=False), "text/csv", "application/json"
    )
    return json.loads(body)["predictions"]


@pytest.mark.parametrize("answers", [of_a_table, of_single_rows, of_the_handler])
def test_it_gives_its_stored_answers(answers):
    found = pd.DataFrame(answers())
    assert list(found["probability_1"]) == pytest.approx(list(STORED["p"]), rel=1e-4)
    assert list(found["prediction"]) == list(STORED["flagged"])
    assert found["prediction"][found["probability_1"] < 0.5].any()


def test_it_makes_its_features_on_its_own_clock():
    features = gbdtlaunch.load(MODEL).transform(ANSWERS)
    clock = pd.to_datetime(RAW["time"]).dt.tz_convert("America/New_York").dt
    assert list(features["night"]) == list(clock.hour < 6)
    assert list(features["time_weekday"]) == list(clock.day_of_week)
    assert list(features["time_yearday"]) == list(clock.day_of_year)


def test_evaluate_scores_it_at_its_threshold():
    recall = STORED["flagged"][STORED["fraud"] == 1].mean()
    assert gbdtlaunch.evaluate(MODEL, ANSWERS).scores["recall"] == pytest.approx(recall)
