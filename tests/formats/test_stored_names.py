from pathlib import Path

import gbdtlaunch
from gbdtlaunch.store.folder import Folder
from gbdtlaunch.store.owners import recorded_owner

SAMPLE = Path(__file__).with_name("named")


def test_a_stored_name_means_the_version_that_was_not_rolled_back():
    [churn] = gbdtlaunch.models(to=SAMPLE)
    assert (churn.name, churn.version) == ("churn", 1)
    assert [each["rolled_back_by"] for each in churn.history] == [None, "nightly"]
    models = [gbdtlaunch.load(each["model"]) for each in churn.history]
    assert [model.booster.num_boosted_rounds() for model in models] == [1, 2]


def test_a_stored_dataset_names_its_owner():
    [dataset] = SAMPLE.glob("datasets/*")
    assert recorded_owner(Folder(dataset)) == "nightly"
