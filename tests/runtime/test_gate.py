"""The learned gate, and the grafting of experts into one model."""

import numpy as np
import pytest
import xgboost

from gbdtlaunch.runtime.model_file.grafting import extract_expert, graft
from gbdtlaunch.runtime.training.experts.gate import Branch, Sample, Split, learn_gate, route

ROWS, SAMPLED = 20_000, 4096
RANDOM = np.random.default_rng(0)
# Features, and how many categories each has.
TABLES = {
    "numbers": (RANDOM.lognormal(size=(ROWS, 3)), 0),
    "mostly missing": (
        np.where(RANDOM.random((ROWS, 8)) < 0.7, np.nan, RANDOM.random((ROWS, 8))),
        0,
    ),
    "flags": (RANDOM.random((ROWS, 12)) < 0.2, 0),
    "one-hot": (np.eye(60)[RANDOM.integers(60, size=ROWS)], 0),
    "categories": (RANDOM.integers(30, size=(ROWS, 2)), 30),
    "ids": (RANDOM.integers(9000, size=(ROWS, 1)), 9000),
}


def sample_of(x, labels, classes=0):
    x, labels = np.float32(x[:SAMPLED]), np.float32(labels[:SAMPLED])
    return Sample(x, labels, np.ones_like(labels), classes)


@pytest.mark.parametrize("experts", [2, 3, 7])
@pytest.mark.parametrize("table", TABLES)
def test_shares_are_balanced_beyond_the_sample(table, experts):
    x, categories = TABLES[table]
    labels = np.random.default_rng(1).random(ROWS) < 0.1
    gate = learn_gate(sample_of(x, labels), experts, [categories] * x.shape[1])
    rows = np.bincount(route(gate, np.float32(x)), minlength=experts)
    assert rows.min() > 0
    assert rows.max() <= 1.25 * ROWS / experts


@pytest.mark.parametrize("classes", [0, 3])
def test_the_gate_splits_on_what_explains_the_label_unless_that_is_excluded(classes):
    x = np.random.default_rng(1).normal(size=(SAMPLED, 5))
    sample = sample_of(x, np.digitize(3 * x[:, 3] + x[:, 1], [-1, 1]), classes)
    assert learn_gate(sample, 2, [0] * 5).split.feature == 3
    assert learn_gate(sample, 2, [0] * 5, excluded={3}).split.feature == 1


def test_rows_that_no_feature_tells_apart_go_to_one_expert():
    x = np.column_stack([np.ones(50), np.full(50, np.nan)])
    assert learn_gate(sample_of(x, np.arange(50)), 4, [0, 0]) in range(4)


# Expert 0 has two leaves.
GATE = Branch(Split(2, 0.0, False, [1, 4]), Branch(Split(0, 0.1, True), 2, 0), 0)


@pytest.mark.parametrize("gate", [GATE, None], ids=["learned", "uniform"])
@pytest.mark.parametrize(
    "params",
    [
        {"objective": "binary:logistic"},
        {"objective": "multi:softprob", "num_class": 3, "num_parallel_tree": 2},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.2, 0.8]},
    ],
    ids=lambda params: params["objective"],
)
def test_a_grafted_model_scores_as_its_experts_do_and_gives_them_back(gate, params):
    random = np.random.default_rng(2)
    x = np.float32(np.c_[random.normal(size=(600, 2)), random.integers(6, size=600)])
    labels = (x[:, 1] > 0) ^ (x[:, 2] % 3 == 1)
    x[random.random(x.shape) < 0.1] = np.nan
    matrix = xgboost.DMatrix(x, labels, feature_types=list("qqc"), enable_categorical=True)
    params |= {"base_score": 0.3, "max_depth": 3, "nthread": 1}
    experts = {k: xgboost.train(params, matrix.slice(range(k, 600, 3)), 4) for k in range(3)}
    saved = {number: expert.save_raw("ubj") for number, expert in experts.items()}
    model = xgboost.Booster(model_file=graft(saved, gate))
    model.set_param("nthread", 1)

    for rounds in (2, 4):
        scoring = {"output_margin": True, "iteration_range": (0, rounds)}
        own = np.array([expert.predict(matrix, **scoring) for expert in experts.values()])
        expected = own[route(gate, x), np.arange(600)] if gate else own.mean(axis=0)
        np.testing.assert_allclose(model.predict(matrix, **scoring), expected, atol=1e-6)
    contributions = model.predict(matrix, pred_contribs=True)
    np.testing.assert_allclose(contributions.sum(axis=-1), expected, atol=1e-5)
    for number in (0, 2):
        assert extract_expert(model, number).get_dump() == experts[number].get_dump()
