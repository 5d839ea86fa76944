"""A search's default space, and the settings that it starts from."""

import pytest

from gbdtlaunch.config.hyperparameters import read_params
from gbdtlaunch.config.portfolio import default_search
from gbdtlaunch.config.preset import Shape, choose
from gbdtlaunch.config.space import read_space, spelled


def shape(rows=5000, categories=(3, 40), hessian_ratio=1, rounds=1000, **params):
    params = {"objective": "binary:logistic", "tree_method": "hist", **params}
    return Shape(rows, 10, categories, 2, hessian_ratio, params, rounds, stops_early=True)


@pytest.mark.parametrize(
    "table",
    [
        shape(),
        shape(rows=50, categories=()),
        shape(rows=10**7, objective="reg:squarederror"),
        shape(rounds=10, hessian_ratio=1e-4),
        shape(max_leaves=31, colsample_bytree=0.1),
    ],
)
def test_the_space_holds_the_portfolio_and_survives_a_config(table):
    space, portfolio = default_search(table)
    assert read_space({name: spelled(each) for name, each in space.items()}) == space
    for values in portfolio:
        assert read_params(values) == values
        for name, dimension in space.items():
            if "choices" in dimension:
                assert values[name] in dimension["choices"]
            else:
                assert dimension["low"] <= values[name] <= dimension["high"]


def test_the_preset_comes_first_and_the_rest_differ_in_depth_and_in_category_splits():
    _, (first, *others) = default_search(shape())
    assert first | choose(shape()).params == first
    assert {1, 3, 6, 10} <= {values["max_depth"] for values in others}
    assert {values["max_cat_to_onehot"] for values in others} == {4, 41}


@pytest.mark.parametrize(
    ("table", "searched", "fixed"),
    [
        (shape(max_leaves=31), "max_leaves", "max_depth"),
        (shape(tree_method="exact", categories=()), "colsample_bytree", "colsample_bynode"),
        (shape(colsample_bytree=0.9), "colsample_bytree", "colsample_bynode"),
        (shape(max_cat_to_onehot=6, eta=0.1), "eta", "max_cat_to_onehot"),
        (shape(categories=(3,)), "eta", "max_cat_to_onehot"),
    ],
)
def test_the_space_follows_the_users_parameters_and_the_table(table, searched, fixed):
    space, _ = default_search(table)
    assert (searched in space, fixed in space) == (True, False)
