import numpy as np
import pytest

from gbdtlaunch.config.hyperparameters import READERS
from gbdtlaunch.config.space import (
    SEARCHABLE,
    combinations,
    read_space,
    spelled,
)
from tests.support import refusal


def test_ranges_and_choices_take_their_parameters_type_and_spell_themselves():
    given = {
        "learning_rate": "1e-5:0.3:log",
        "max_depth": "3 : 8",
        "lambda": "1:5",
        "grow_policy": "depthwise, lossguide",
        "max_bin": [16, "64", 16],
        "one_drop": "true,false",
        "gamma": 2,
    }
    space = read_space(given)
    assert space == {
        "eta": {"low": 1e-5, "high": 0.3, "log": True},
        "max_depth": {"low": 3, "high": 8, "log": False},
        "lambda": {"low": 1, "high": 5, "log": False},
        "grow_policy": {"choices": ["depthwise", "lossguide"]},
        "max_bin": {"choices": [16, 64]},
        "one_drop": {"choices": [True, False]},
        "gamma": {"choices": [2]},
    }
    assert [type(space[name]["low"]) for name in ("max_depth", "lambda")] == [int, float]
    assert read_space({name: spelled(dimension) for name, dimension in space.items()}) == space
    assert combinations({name: space[name] for name in ("max_depth", "max_bin")}) == 12


@pytest.mark.parametrize(
    ("key", "values", "words"),
    [
        ("max_dept", "3:8", "Did you mean 'max_depth'"),
        ("eta", "0.3:0.1", "must rise"),
        ("eta", "0:1:log", "cannot reach 0"),
        ("eta", "0.1:7", "must be a number in [0, 1]"),
        ("eta", "0.1:0.2:linear", "not a range"),
        ("eta", "0.1:log", "not a range"),
        ("eta", "nan:1", "must be a number"),
        ("eta", "", "must be a number"),
        ("eta", [], "nothing to choose from"),
        ("eta", (0.1, 0.3), "a range, or choices"),
        ("max_depth", "2.5:8", "whole number"),
        ("grow_policy", "depthwise:lossguide", "has no range"),
        ("objective", "reg:gamma,reg:tweedie", "the same objective"),
        ("n_estimators", "10:100", "--rounds"),
    ],
)
def test_a_bad_space_is_refused(key, values, words):
    refused = refusal(read_space, {key: values})
    assert words in str(refused)
    assert refused.place.startswith(f"--space {key}=")


def test_choices_may_come_from_numpy():
    assert read_space({"max_depth": np.arange(2, 4)}) == {"max_depth": {"choices": [2, 3]}}


def test_every_fault_is_listed():
    refused = refusal(read_space, {"eta": "0.1:0.2", "learning_rate": "0.1", "depth": "1:2"})
    assert len(refused.problems) == 2


def test_the_defaults_are_values_that_the_parameters_take():
    assert all(value is None or READERS[name](value) == value for name, value in SEARCHABLE.items())
