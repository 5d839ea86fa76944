"""A comparison never goes unchecked, wherever the model was trained."""

import re
import shutil

import numpy as np
import polars as pl
import pytest

import gbdtlaunch
from gbdtlaunch import evaluate
from gbdtlaunch.data.datasets.lineage.row_sketch import RowSketch
from gbdtlaunch.data.datasets.lineage.sketching import sketch_dataset
from tests.support import refusal


def events(rows, seed):
    draw = np.random.default_rng(seed)
    return pl.DataFrame({"label": draw.integers(2, size=rows), "x": draw.random(rows).round(6)})


TRAINING, NEW = events(200_000, 0), events(600, 1)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """It has @production, from a workspace that no test sees."""
    folder = tmp_path_factory.mktemp("elsewhere")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run = gbdtlaunch.train(TRAINING, rounds=1, shards=2, to=str(folder / "store"))
        gbdtlaunch.promote(run, "production", to=str(folder / "store"))
    return str(folder / "store")


@pytest.fixture
def model(store):
    """The file alone, with no Dataset."""
    return shutil.copy(gbdtlaunch.models(to=store)[0].model, "model.ubj")


@pytest.mark.parametrize("first", [1000, 77_000, 199_400])
def test_the_model_alone_recognises_any_one_stretch_of_its_rows(model, first):
    assert "was trained on" in refusal(evaluate, model, TRAINING[first:][:600], against=model).cause


def test_new_rows_pass_with_the_model_alone(model):
    found = evaluate(model, NEW, against=model)
    assert (found.overlap, found.notices) == (0, [])


def test_too_few_rows_to_check_are_refused_with_a_number_that_will_do(model):
    remedy = refusal(evaluate, model, NEW[:50], against=model).remedy
    enough = int(re.search(r"at least (\d+) rows", remedy)[1])
    assert evaluate(model, NEW[:enough], against=model).overlap == 0
    assert evaluate(model, NEW[:50]).overlap is None


def test_the_dataset_in_the_store_settles_a_small_table(model, store):
    assert evaluate(model, NEW[:50], against="@production", to=store).overlap == 0
    seen = refusal(evaluate, model, TRAINING[5000:5050], against="@production", to=store)
    assert "was trained on" in seen.cause


def test_a_fine_sketch_of_the_child_does_not_vouch_for_its_parent(model):
    child = gbdtlaunch.train(events(300, 2), from_=model, rounds=1)
    assert "too thin" in refusal(evaluate, child, NEW[:50], against=child).cause


@pytest.mark.parametrize("order", ["mixed", "keep"])
def test_a_share_of_a_dataset_covers_its_last_rows_too(order):
    dataset = gbdtlaunch.shard(TRAINING[:8000], shards=8, order=order)
    last = RowSketch.unpack(gbdtlaunch.shard(TRAINING[7500:8000]).manifest.training_rows)
    assert sketch_dataset(dataset, 0.2).share_of(last) > 0.7


def test_a_thinned_dataset_counts_as_a_sample_of_its_table():
    table = TRAINING[:20_000].with_columns(label=pl.int_range(20_000) % 500 // 499)
    thinned = sketch_dataset(gbdtlaunch.shard(table, sample_negatives=0.005), 1)
    assert thinned.coverage == pytest.approx(0.007, rel=0.01)
    assert thinned.share_of(sketch_dataset(gbdtlaunch.shard(table), 1)) > 0.7
