"""`--like` and `--from` never show a row a target encoding that has seen its label."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy.sparse import csr_matrix

import gbdtlaunch
from gbdtlaunch import plan, shard
from gbdtlaunch.data.datasets.lineage.row_sketch import RowSketch, row_hashes
from gbdtlaunch.data.preprocess import ids
from gbdtlaunch.data.preprocess.schema import Column, Schema
from gbdtlaunch.runtime.util.hashing import hash64
from tests.data.preprocess.support import floats, in_order, noted
from tests.release.restored import restore
from tests.release.samples_4f1ee39 import SAMPLES
from tests.support import refusal, write

TARGET = {"types": {"user": "target"}}


def events(rows, seed=0, users=300, levels=10**6):
    random = np.random.default_rng(seed)
    user, x = random.integers(0, users, rows), random.integers(0, levels, rows) / 8
    label = (random.normal(size=rows) < np.sin(user)).astype(int)
    return pl.DataFrame({"label": label, "user": user, "x": x})


def sketch(rows):
    return RowSketch.of(hash64(rows), 4096)


@pytest.mark.parametrize("seed", range(20))
def test_only_overlap_beyond_chance_counts(seed):
    random = np.random.default_rng(seed)
    kinds, (old, new) = int(10 ** random.uniform(1, 7)), random.integers(500, 20_000, 2)

    def draw(rows):
        return (kinds * random.random(rows) ** 2).astype(int)

    parent = draw(old)
    assert sketch(parent).share_of(sketch(draw(new))) < 0.01
    if kinds > 10 * old:
        shared = min(old, new) // 2
        window = np.append(parent[:shared], draw(new - shared))
        assert sketch(parent).share_of(sketch(window)) == pytest.approx(shared / new, abs=0.07)


def test_a_sketch_does_not_depend_on_how_the_rows_are_split():
    hashes = hash64(np.random.default_rng(0).integers(0, 900, 2000))
    whole = RowSketch()
    for part in np.array_split(hashes, 7):
        whole = whole.joined(RowSketch.of(part, 64), 64)
    assert RowSketch.unpack(whole.pack()).pack() == RowSketch.of(hashes, 64).pack()


def test_a_row_has_one_hash_dense_or_sparse_and_in_every_release():
    schema = Schema(header=True, columns=[], label="y", inputs=[Column("a"), Column("b")])
    dense = np.array([[1.5, np.nan], [np.nan, np.nan], [2, 3]], np.float32)
    hashes = row_hashes(schema, [0, 1, 1], dense)
    assert (hashes == row_hashes(schema, [0, 1, 1], csr_matrix(np.nan_to_num(dense)))).all()
    assert hashes[2] == 12897584309682279648


@pytest.mark.parametrize("steps", [{}, {"where": "x >= 0"}])
def test_a_sliding_window_is_refused_from_any_file_and_for_every_descendant(steps):
    log = events(1500)
    parent = shard(write(log[:1000].write_csv()), **TARGET)
    child = shard(log[1000:], like=parent)
    assert not noted(child, "could not be checked")
    for earlier in (parent, child):
        cause = refusal(shard, log[500:].reverse(), like=earlier, **steps).cause
        assert "about 50% of the training rows overlap" in cause
    assert "validation rows" in refusal(shard, log[1000:], validation=log[:99], like=parent).cause
    assert shard(log[1000:], like=child, **steps).rows == 500
    assert shard(log[500:], like=shard(log[:1000], types={"user": "count"})).rows == 1000


@pytest.mark.parametrize("dedup", [None, True])
def test_fresh_rows_that_equal_old_ones_by_chance_are_taken(dedup):
    old, new = (events(2000, seed, levels=4) for seed in (0, 1))
    assert len(new.join(old, on=old.columns, how="semi")) > 1000
    parent = shard(old, dedup=dedup, **TARGET)
    assert shard(new, like=parent, dedup=dedup).id_tables() == parent.id_tables()


def test_the_parents_own_rows_are_cross_fitted_again_wherever_the_dataset_goes():
    table = write(events(600).write_csv())
    parent = gbdtlaunch.train(table, validation=0.2, rounds=1, **TARGET)
    own = gbdtlaunch.Dataset(parent.to_dict()["dataset"])
    again = plan(table, from_=parent, validation=0.2, to="elsewhere").dataset
    assert again.manifest.files == own.manifest.files
    assert plan(own, from_=parent).dataset.id == own.id
    model = shutil.copy(parent.model, "model.ubj")
    shutil.rmtree(".gbdtlaunch")
    assert "overlap" in refusal(plan, table, from_=model, validation=0.2, seed=1).cause


def test_the_table_of_a_parent_that_set_rows_aside_is_taken_again():
    table = write(events(600).write_csv())
    parent = gbdtlaunch.train(table, preset="auto", rounds=1, **TARGET)
    own = gbdtlaunch.Dataset(parent.to_dict()["dataset"])
    for options in ({"from_": parent}, {"like": parent, "rounds": 2}):
        again = plan(table, **options)
        assert again.dataset.manifest.files == own.manifest.files
        assert again.to_dict()["refit"]  # so no row is lost
    assert noted(shard(table, like=parent), "the same rows are set aside")
    assert "overlap" in refusal(shard, events(600)[1:], like=parent).cause


def test_a_model_knows_the_rows_of_its_parents_too():
    days = [events(300, seed) for seed in range(3)]
    parent = gbdtlaunch.train(days[0], rounds=1)
    model = gbdtlaunch.load(gbdtlaunch.train(days[1], from_=parent, rounds=1))
    stored = json.loads(model.booster.attr("gbdtlaunch"))["training_rows"]
    theirs = [RowSketch.unpack(shard(day).manifest.training_rows) for day in days]
    shares = [[RowSketch.unpack(ours).share_of(each) for each in theirs] for ours in stored]
    assert shares == [[1, 0, 0], [0, 1, 0]]


def test_a_released_parent_is_checked_by_its_dataset_or_said_not_to_be(tmp_path, monkeypatch):
    parent = restore(SAMPLES, tmp_path, monkeypatch)["runs"]["ids"]["model"]
    part = write(pl.read_csv("tables/visits.csv")[:-50].write_csv(), "part.csv")
    assert "overlap" in refusal(plan, part, from_=parent).cause
    child = plan("tables/visits-new.csv", from_=parent).dataset
    assert not noted(child, "could not be checked")
    shutil.rmtree("workspace/datasets")
    assert noted(plan(part, from_=parent).dataset, "could not be checked")


def test_copies_that_a_step_makes_share_a_fold():
    table = events(300).with_columns(user=pl.int_range(300))
    dataset = in_order(table, steps=[lambda rows: pl.concat([rows] * 3)], **TARGET)
    assert len(set(floats(dataset)[:, 1])) == 1
    assert len(ids.unpack(dataset.id_tables())["user"].keys) == 300


@pytest.mark.parametrize("split", [{}, {"split_by": "at", "validation": 0.1}])
def test_a_time_that_is_no_feature_tells_rows_that_recur_from_rows_that_are_old(split):
    start = np.datetime64("2024-03-01T00:00", "ms")
    monday, tuesday = (
        events(400).with_columns(at=start + (24 * 60 * day + np.arange(400)) * 60_000)
        for day in (0, 1)
    )
    parent = shard(write(monday.write_csv()), drop="at", **split, **TARGET)
    assert shard(tuesday, like=parent).rows == 400
    assert "overlap" in refusal(shard, pl.concat([monday[200:], tuesday]), like=parent).cause
    assert "overlap" in refusal(shard, monday[200:].drop("at"), like=parent).cause


def test_the_time_of_an_export_does_not_make_old_rows_new():
    parent = shard(events(400).with_columns(at=pl.date(2024, 3, 1)), drop="at", **TARGET)
    again = events(400)[100:].with_columns(at=pl.date(2024, 3, 2))
    assert "overlap" in refusal(shard, again, like=parent).cause
