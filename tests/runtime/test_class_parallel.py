"""Workers that divide the classes train the model of one worker."""

import json

import numpy as np
import pytest
import xgboost

from gbdtlaunch.runtime.training.classes.boosters import ClassParallelBooster
from gbdtlaunch.runtime.util import ubjson

CLASSES = 5


def five_classes(rows=1500):
    """Features with missing values, the first of them a category; labels; and weights."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows, 8)).astype(np.float32)
    x[:, 0] = random.integers(7, size=rows)
    scores = x[:, 1:] @ random.normal(size=(7, CLASSES)) + random.normal(size=(rows, CLASSES))
    scores[:, 0] += 2 * (x[:, 0] % 2)
    x[random.random(x.shape) < 0.05] = np.nan
    return x, scores.argmax(axis=1), random.random(rows)


def matrices():
    x, labels, weights = five_classes()
    options = {"feature_types": ["c"] + ["q"] * 7, "enable_categorical": True}
    return {
        name: xgboost.DMatrix(x[rows], labels[rows], weight=weights[rows], **options)
        for name, rows in {"train": slice(1200), "validation": slice(1200, None)}.items()
    }


def params_with(**changes):
    scoring = {"objective": "multi:softprob", "eval_metric": ["mlogloss", "merror", "auc"]}
    return scoring | {"num_class": CLASSES, "nthread": 1} | changes


def boosted_alone(params, rounds, earlier=None):
    data = matrices()
    start = {} if earlier else {"base_score": 0}
    model = xgboost.Booster(params | start, list(data.values()), earlier)
    booster = ClassParallelBooster(model, params, data, lambda call, *arguments: call(*arguments))
    for iteration in rounds:
        booster.update(iteration)
    return booster


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"objective": "multi:softmax", "num_parallel_tree": 2},
        {"tree_method": "approx", "max_bin": 16},
        {"monotone_constraints": "(0,1,-1)"},  # here some rows have no positive margin
    ],
    ids=str,
)
def test_trees_and_scores_are_xgboosts_own_to_the_last_bit(changes):
    params, data = params_with(**changes), matrices()
    plain = xgboost.Booster(params | {"base_score": 0}, list(data.values()))
    for iteration in range(12):
        plain.update(data["train"], iteration)
    ours = boosted_alone(params, range(6, 12), boosted_alone(params, range(6)).save_raw())
    assert xgboost.Booster(model_file=ours.save_raw()).save_raw() == plain.save_raw()
    assert ours.evaluate(11) == plain.eval_set([(m, name) for name, m in data.items()], 11)


def test_samples_differ_by_round_class_and_seed_but_not_by_restart():
    params = params_with(colsample_bytree=0.125, max_depth=1, seed_per_iteration=True)
    whole = boosted_alone(params, range(6)).save_raw()
    half = boosted_alone(params, range(3)).save_raw()
    assert boosted_alone(params, range(3, 6), half).save_raw() == whole
    assert boosted_alone(params | {"seed": 1}, range(6)).save_raw() != whole
    trees = xgboost.Booster(model_file=whole).get_dump(dump_format="json")
    features = np.reshape([json.loads(tree).get("split", "") for tree in trees], (6, CLASSES))
    assert all(len(set(line)) > 1 for line in [*features, *features.T])


def test_a_model_passes_through_ubjson_unchanged():
    model = xgboost.train(params_with(), matrices()["train"], 2)
    model.set_attr(note="größe")
    rewritten = bytearray(ubjson.dumps(ubjson.loads(model.save_raw())))
    assert xgboost.Booster(model_file=rewritten).save_raw() == model.save_raw()
