"""Constraints land on the features that they name, wherever encoding has put them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost

import gbdtlaunch
from gbdtlaunch import plan, shard, train
from tests.backends.sagemaker.fixtures import STACK
from tests.support import cli, refusal, write

FEATURES = ["when", "when_time", "colour", "age", "price"]
BUILT_IN = {"backend": "sagemaker", "stack": STACK, "mode": "builtin"}


def orders(rows=600):
    """The label goes against the constraints that the tests set, so that they have to bind."""
    random = np.random.default_rng(0)
    age, price = random.uniform(0, 10, (2, rows)).round(2)
    minutes = pd.to_timedelta(random.integers(0, 10**5, rows), unit="min")
    return pd.DataFrame(
        {
            "note": random.integers(0, 9, rows),
            "when": pd.Timestamp("2024-01-01") + minutes,
            "y": 3 * np.sin(age) - age + 3 * np.sin(price) + price + age * price / 50,
            "colour": random.choice(["red", "green", "blue"], rows),
            "age": age,
            "price": price,
        }
    )


@pytest.fixture
def dataset():
    orders().to_csv("data.csv", index=False)
    return shard("data.csv", drop="note", shards=2, types={"when": "date"})


def monotone(dataset, given, **params):
    return plan(dataset, preset="xgboost", params={"monotone_constraints": given, **params})


def steps_along(run, feature):
    """How the prediction changes as one feature rises and the others stay."""
    rows = np.tile(np.float32([19750, 40000, 1, 5, 5]), (200, 1))
    rows[:, FEATURES.index(feature)] = np.linspace(0, 10, 200)
    return np.diff(xgboost.Booster(model_file=run.model).inplace_predict(rows))


@pytest.mark.parametrize(
    "given",
    [
        "age:-1,price:1",
        " price : +1 , AGE:-1,colour:0",
        "{age: -1, price: 1}",
        '{"age": -1, "price": 1}',
        {"age": -1, "price": 1},
        pd.Series({"price": 1, "age": -1}),
        pd.Series([0, 0, 0, -1, 1]),
        {3: -1, "price": 1},
        "(0,0,0,-1,1)",
        np.array([0, 0, 0, -1, 1]),
    ],
)
def test_names_and_positions_give_the_same_plan_which_names_the_features(dataset, given):
    planned = monotone(dataset, given)
    assert planned.params["monotone_constraints"] == [0, 0, 0, -1, 1]
    assert planned.to_dict()["constraints"]["monotone"] == {"age": -1, "price": 1}
    assert "'age' decreasing, 'price' increasing" in str(planned)


@pytest.mark.parametrize(
    "given",
    [
        "[[when, age], [colour,price]]",
        "[['when','age'],['colour',4]]",
        "[[when,3],[2,price]]",
        [("when", "when_time", "age"), pd.Index(["colour", "price"])],
        "[[0,1,3],[2,4]]",
    ],
)
def test_a_column_brings_all_its_features_into_a_group(dataset, given):
    planned = plan(dataset, params={"interaction_constraints": given})
    assert planned.params["interaction_constraints"] == [[0, 1, 3], [2, 4]]
    assert "['when', 'when_time', 'age'], ['colour', 'price']" in str(planned)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"monotone_constraints": "agee:1"}, "Did you mean 'age'?"),
        ({"monotone_constraints": "zzz:1"}, "The features are 'when', 'when_time', 'colour'"),
        ({"monotone_constraints": "note:1"}, "'note' was left out"),
        ({"monotone_constraints": "y:1"}, "'y' is the label"),
        ({"monotone_constraints": "colour:1"}, "categories, which have no order"),
        ({"monotone_constraints": "age:1,AGE:-1"}, "two directions"),
        ({"monotone_constraints": "age:1,age:-1"}, "Name each column once"),
        ({"monotone_constraints": "age:2"}, "each -1, 0 or 1"),
        ({"monotone_constraints": "age"}, "as in age:-1"),
        ({"monotone_constraints": "age:1,price"}, "as in age:-1"),
        ({"monotone_constraints": "agee:1,note:1"}, "2 problems"),
        ({"interaction_constraints": "[[age,prize]]"}, "Did you mean 'price'?"),
        ({"interaction_constraints": [["age", "note"]]}, "'note' was left out"),
        ({"interaction_constraints": "age,price"}, "a list of groups"),
        ({"interaction_constraints": ["age", "price"]}, "a list of groups"),
        ({"interaction_constraints": "[[age,price]"}, "a list of groups"),
        ({"interaction_constraints": [[]]}, "a list of groups"),
    ],
)
def test_a_constraint_that_cannot_be_placed_is_refused(dataset, params, words):
    assert words in str(refusal(plan, dataset, params=params))


def test_a_constraint_that_may_not_do_what_it_seems_to_gets_a_notice(dataset):
    def notices(given, data=dataset, **params):
        return " ".join(monotone(data, given, **params).notices[len(data.notices) :])

    assert notices("age:1") == ""
    assert "2 is 'colour'" not in notices("(0,0,1)")  # it is the third column but the label, too
    assert "'colour', whose categories have no order" in notices("(0,0,1)")
    assert "1 is 'when_time'" in notices("(0,1)")
    assert "'when_time' stays free" in notices("when:1")
    assert monotone(dataset, "when:1").params["monotone_constraints"] == [1, 0, 0, 0, 0]
    classes = shard(write("y,a\n" + "x,1\ny,2\nz,4\n" * 9, "classes.csv"), shards=1)
    assert "not its probability" in notices("a:1", classes)
    derive = {"b": "a * a", "c": "1 / b"}
    derived = shard(
        write("y,a\n" + "1.5,1\n2.5,2\n4.5,4\n" * 9, "derived.csv"), shards=1, derive=derive
    )
    assert "in 'a', as what is derived from it has no constraint: 'c'" in notices(
        "a:1,b:1", derived
    )
    assert notices("a:1,b:1,c:-1", derived) == ""


def test_names_may_hold_digits_and_punctuation():
    rows = "".join(f"{n / 3},{n % 3},{n % 5},{n % 7},{n % 4}\n" for n in range(40))
    odd = shard(write('y,2019,0,"a,b[m]",t:x\n' + rows), header=True, shards=1)
    assert monotone(odd, "0:1,t:x:-1").params["monotone_constraints"] == [0, 1, 0, -1]
    assert monotone(odd, "{'a,b[m]': 1}").params["monotone_constraints"] == [0, 0, 1, 0]
    groups = {"interaction_constraints": "[['2019','a,b[m]'],[0]]"}
    assert plan(odd, params=groups).params["interaction_constraints"] == [[0, 2], [0]]
    assert "in quotes" in refusal(plan, odd, params={"interaction_constraints": [[2019]]}).remedy


def test_the_command_line_and_a_config_take_names(dataset):
    write("model: {params: {interaction_constraints: [[age, price]]}}", "gbdtlaunch.yaml")
    printed = cli("train", "--dry-run", "-p", "monotone_constraints=age:-1,price:1").stdout
    assert "'age' decreasing, 'price' increasing" in printed
    assert "only within ['age', 'price']" in printed


def test_the_model_obeys_and_a_replay_follows_columns_that_have_moved(dataset):
    params = {"monotone_constraints": {"age": -1}, "interaction_constraints": [["age", "colour"]]}
    run = train(dataset, instances=2, rounds=10, params=params)
    assert steps_along(run, "age").max() <= 0 > steps_along(run, "age").min()
    assert steps_along(run, "price").min() < 0 < steps_along(run, "price").max()
    trees = xgboost.Booster(model_file=run.model).get_dump()
    assert not [tree for tree in trees if "[age<" in tree and "[price<" in tree]

    orders().iloc[:, ::-1].to_csv("moved.csv", index=False)
    again = gbdtlaunch.replay(run, "moved.csv", instances=1, rounds=1)
    job = json.loads((Path(again.model).parent / "job.json").read_text())
    assert job["params"]["monotone_constraints"] == [0, -1, 0, 0, 0]


@pytest.mark.slow
def test_the_built_in_algorithm_gets_positions_and_its_model_obeys(aws, dataset):
    params = {"monotone_constraints": "age:-1,price:1"}
    run = train(dataset, rounds=10, params=params, yes=True, **BUILT_IN)
    assert aws.job.request["HyperParameters"]["monotone_constraints"] == "(0,0,0,-1,1)"
    assert steps_along(run, "age").max() <= 0 > steps_along(run, "age").min()
    assert steps_along(run, "price").min() >= 0 < steps_along(run, "price").max()

    groups = {"interaction_constraints": "[[age,price]]"}
    assert "--mode script" in refusal(plan, dataset, params=groups, **BUILT_IN).remedy
    script = plan(dataset, params=groups, **BUILT_IN | {"mode": "script"})
    assert script.params["interaction_constraints"] == [[3, 4]]
