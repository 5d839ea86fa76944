"""What every strategy must provide, and that a new one needs nothing but the interface."""

from typing import get_args

import pytest

from gbdtlaunch import plan
from gbdtlaunch.common.errors import Problem
from gbdtlaunch.config.spec import Distribution
from gbdtlaunch.jobs.strategies import DISTRIBUTIONS, Strategy
from gbdtlaunch.jobs.strategies.base import Share, Traffic
from gbdtlaunch.jobs.strategies.experts import Experts
from gbdtlaunch.jobs.strategies.trials import Trials
from gbdtlaunch.runtime.training.registry import TRAINERS
from tests.support import dataset_for, refusal


def test_every_distribution_has_a_strategy_and_every_strategy_a_trainer():
    assert set(DISTRIBUTIONS) == set(get_args(Distribution))
    strategies = [*DISTRIBUTIONS.values(), Experts(2, "learned"), Trials()]
    assert {strategy.trainer for strategy in strategies} == set(TRAINERS)


class Hoarding(Strategy):
    """Stands in for a new strategy, under an existing value of --distribution."""

    distribution = "classes"
    trainer = "hoarding"
    reads_all_rows = True
    exchanges_histograms = False
    label = "hoarding"

    def problems(self, params, instances):
        if instances > 3:
            yield Problem("hoarding takes up to 3 instances", "--instances", "Use fewer.")

    def share(self, work, instances):
        return Share(work.rows * 1000, work.validation_rows)

    def traffic(self, work, instances, histograms):
        return Traffic(0, 0, 0)

    def facts(self, work, instances):
        return {"Hoards": f"on {instances} instances"}

    def notices(self):
        yield "It hoards."


@pytest.fixture
def dataset(monkeypatch):
    monkeypatch.setitem(DISTRIBUTIONS, "classes", Hoarding())
    return dataset_for(rows=400)


def test_a_plan_follows_a_new_strategy(dataset):
    planned = plan(
        dataset, distribution="classes", instances=3, preset="xgboost"
    )  # which 8 shards do not suit
    assert planned.request["trainer"] == "hoarding"
    assert planned.request["train"]["assignment"] == [list(range(8))] * 3
    assert planned.facts()["Hoards"] == "on 3 instances"
    assert "It hoards." in planned.notices
    assert planned.peak_memory_bytes > plan(dataset, preset="xgboost").peak_memory_bytes + 20e6


def test_a_new_strategy_gives_its_own_refusals(dataset):
    assert "up to 3" in refusal(plan, dataset, distribution="classes", instances=4).cause
