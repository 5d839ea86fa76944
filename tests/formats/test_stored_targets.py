from pathlib import Path

import pandas as pd

import gbdtlaunch

SAMPLE = Path(__file__).with_name("targets")


def test_a_stored_model_of_several_labels_gives_its_stored_answers():
    stored = pd.read_csv(SAMPLE / "answers.csv")
    found = gbdtlaunch.predict(SAMPLE / "model.ubj", stored[["x"]]).to_pandas()
    pd.testing.assert_frame_equal(found, stored.drop(columns="x"), check_dtype=False)


def test_a_stored_dataset_of_several_labels_is_one_that_its_model_continues_on():
    dataset = gbdtlaunch.Dataset(SAMPLE / "dataset")
    assert (dataset.label, dataset.classes) == (["churn", "late"], [["stayed", "gone"], [0, 1]])
    assert gbdtlaunch.plan(dataset, from_=SAMPLE / "model.ubj").params["num_target"] == 2
