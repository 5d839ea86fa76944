"""A search's best config is written once, when its end is first stored."""

from pathlib import Path

import yaml

import gbdtlaunch
from gbdtlaunch import Run
from tests.support import dataset_for, eventually


def test_a_detached_search_gets_its_best_config_once_and_later_reads_change_nothing():
    dataset = dataset_for(rows=200, validation=0.3, shards=1)
    search = gbdtlaunch.tune(dataset, trials=2, rounds=3, instances=1, refit=False, detach=True)
    run = search.run
    eventually(lambda: run.files.exists("outcome.json") and not run.files.is_leased())

    config = Path(Run(run.id).to_dict()["config"])
    best = yaml.safe_load(config.read_text())
    assert not best.get("tune")
    assert best["model"]["rounds"] == search.trials[search.to_dict()["best_trial"]]["rounds"]

    config.write_text(edited := "tune: {trials: 5}\n")
    assert (Run(run.id).state, search.state) == ("completed", "completed")
    assert config.read_text() == edited
