"""Ids become their count or their cross-fitted mean label, and rare categories share one."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

import gbdtlaunch
from gbdtlaunch.data.datasets.fitting import id_sums
from gbdtlaunch.data.preprocess import ids
from tests.data.preprocess.support import categories, floats, in_order, noted, replayed
from tests.support import refusal, write

TARGET = {"types": {"user": "target"}}


def clicks(rows=600, users=40, effect=2.0, seed=0):
    """`row` tells which row of a shard is which."""
    random = np.random.default_rng(seed)
    user = (users * random.random(rows) ** 2).astype(int)
    margin = np.random.default_rng(0).normal(scale=effect, size=users)[user]
    label = (random.logistic(size=rows) < margin).astype(int)
    return pl.DataFrame({"label": label, "user": 2**60 + user, "row": np.arange(rows) / 2})


def table_of(dataset, name="user"):
    return ids.unpack(dataset.id_tables())[name]


def looked_up(dataset, users):
    keys = ids.keys(pl.Series(users).to_arrow(), dataset.manifest.encoding.markers)
    return table_of(dataset).look_up(keys)


def files(dataset):
    return {f.path: Path(dataset.location, f.path).read_bytes() for f in dataset.manifest.files}


def smoothing_of(dataset):
    [notice] = [each for each in dataset.notices if "smoothed by" in each]
    return int(notice.split("smoothed by ")[1].split()[0].replace(",", ""))


def test_a_count_is_of_the_training_rows_and_missing_is_an_id():
    train = write("label,user\n0,a\n1,a\n0,007\n1,7\n0,7.0\n1,\n0,NA\n1,null\n")
    test = write("label,user\n0,a\n1,new\n0,\n1,007\n0,a\n", "test.csv")
    dataset = in_order(train, validation=test, types={"user": "count"})
    assert floats(dataset)[:, 1].tolist() == [2, 2, 1, 2, 2, 3, 3, 3]
    assert floats(dataset, "validation")[:, 1].tolist() == [2, 0, 3, 1, 2]
    assert noted(dataset, "'user' has 4 ids in the training rows")


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
def test_a_target_is_the_weighted_mean_label_drawn_towards_the_prior(task):
    frame, random = clicks(), np.random.default_rng(1)
    extra = {"binary": 0, "multiclass": frame["user"] % 2, "regression": random.normal(-9, 1, 600)}
    weights = random.integers(0, 5, 600) * 1e-6
    frame = frame.with_columns(label=frame["label"] + extra[task], w=weights)
    dataset = in_order(frame, task=task, weight="w", **TARGET)

    labels = frame["label"].to_numpy()
    labels = np.eye(3)[labels] if task == "multiclass" else labels[:, None]
    weights = (weights / weights[weights > 0].mean())[:, None]
    prior, smoothing = (weights * labels).sum(axis=0) / weights.sum(), smoothing_of(dataset)
    users = frame["user"].unique().to_list()
    expected = [
        ((weights * labels)[its].sum(axis=0) + smoothing * prior) / (weights[its].sum() + smoothing)
        for its in (frame["user"].to_numpy() == user for user in users)
    ]
    assert looked_up(dataset, [*users, 1]) == pytest.approx(np.array([*expected, prior]), rel=1e-6)
    names = ["user_0", "user_1", "user_2"] if task == "multiclass" else ["user"]
    assert dataset.features == [*names, "row"]
    assert dataset.manifest.encoding.inputs[0].features == names


def test_a_training_row_sees_other_labels_of_its_id_and_never_its_own():
    frame = clicks()
    # Two rows trade labels, so that the prior stays as it is.
    common = frame["user"] == 2**60
    one = int((common & (frame["label"] == 1)).arg_max())
    other = int((~common & (frame["label"] == 0)).arg_max())
    traded = frame.with_columns(frame["label"].clone().scatter([one, other], [0, 1]))
    before, after = (floats(in_order(each, **TARGET))[:, 1] for each in (frame, traded))
    assert before[[one, other]].tolist() == after[[one, other]].tolist()
    assert 0.6 < (before != after)[common.to_numpy()].mean() < 0.95


def test_ids_of_one_row_all_get_one_prior_however_rare_the_class():
    frame = pl.DataFrame({"label": np.arange(500) % 167 == 0, "user": np.arange(500)})
    dataset = in_order(frame, validation=0.2, **TARGET)
    both = np.vstack([floats(dataset), floats(dataset, "validation")])
    assert np.unique(both[:, 1]) == pytest.approx([floats(dataset)[:, 0].mean()])
    assert noted(dataset, "No id of 'user' occurs in two folds")


def test_skewed_ids_of_pure_noise_gain_nothing_and_real_ones_do():
    def aucs(effect):
        frame = clicks(20_000, 6_000, effect).drop("row")
        dataset = in_order(frame, validation=0.3, shard_format="binary", **TARGET)
        channels = floats(dataset), floats(dataset, "validation")
        matrix = xgboost.DMatrix(channels[0][:, 1:], channels[0][:, 0])
        model = xgboost.train(
            {"objective": "binary:logistic", "nthread": 1, "max_depth": 3}, matrix
        )
        return [roc_auc_score(rows[:, 0], model.inplace_predict(rows[:, 1:])) for rows in channels]

    assert aucs(effect=0) == pytest.approx([0.5, 0.5], abs=0.04)
    train, validation = aucs(effect=2)
    assert validation > 0.7
    assert train == pytest.approx(validation, abs=0.03)


@pytest.mark.parametrize(
    "holding",
    [
        {"validation": 0.25},
        {"validation": 0.25, "split_by": "row"},
        {"validation": 0.25, "split_group": "row"},
        {"validation_where": "row > 200", "where": "row > 9"},
    ],
)
def test_held_out_rows_are_not_fitted_on_and_are_encoded_as_predict_would(holding):
    frame = clicks().with_columns(pl.col("label") + pl.col("row") / 100, twin="user", shop="user")
    options = {"types": {"user": "target", "twin": "count", "shop": "text"}, "min_count": 12}
    dataset = in_order(frame, keep="row", **holding, **options)
    train, held = floats(dataset), floats(dataset, "validation")
    if "split_group" not in holding:  # which also decides the folds
        alone = in_order(frame.filter(pl.col("row").is_in(train[:, 2].tolist())), **options)
        assert dataset.id_tables() == alone.id_tables()
        assert train.tolist() == floats(alone).tolist()
    assert table_of(dataset, "twin").values.sum() == len(train)
    later = frame.filter(pl.col("row").is_in(held[:, 2].tolist()))
    assert replayed(dataset, later)[0] == held[:, 1:].tolist()


@pytest.mark.parametrize("option", ["group", "split_group"])
def test_rows_learn_nothing_from_a_group_that_validation_would_hold_out_whole(option):
    frame = clicks().with_columns(account=pl.col("user") % 1000)
    dataset = in_order(frame, validation=0.3, **{option: "account"}, **TARGET)
    position = len(dataset.manifest.encoding.leading)
    assert len(np.unique(floats(dataset)[:, position])) == 1


def test_the_shards_are_the_same_however_the_table_is_split(request):
    random = np.random.default_rng(2)
    frame = clicks().with_columns(
        label=random.normal(size=600) * 1e3, w=random.random(600), twin="user", shop="user"
    )
    options = {"types": {"user": "target", "twin": "count", "shop": "text"}, "min_count": 9}
    options |= {"weight": "w", "validation": 0.2, "shards": 2, "bad_rows": "skip"}
    frame = frame.with_columns(row=pl.col("row").cast(str).replace("7.0", "seven"))
    whole = files(gbdtlaunch.shard(write(frame.write_csv()), **options))
    request.getfixturevalue("small_splits")
    parts = [write(part.write_csv(), f"{n}.csv") for n, part in enumerate(frame.iter_slices(170))]
    assert files(gbdtlaunch.shard(parts, **options)) == whole


def test_text_and_parquet_give_the_same_tables_with_or_without_steps():
    frame = clicks().with_columns(pl.col("user").replace(2**60 + 1, None))
    frame.write_parquet("data.parquet")
    frame.write_ndjson("data.jsonl")
    sources = [write(frame.write_csv()), "data.parquet", "data.jsonl"]
    datasets = [in_order(s, **TARGET, **more) for s in sources for more in ({}, {"dedup": True})]
    assert len({dataset.id_tables() for dataset in datasets}) == 1
    assert len(table_of(datasets[0]).keys) == frame["user"].n_unique()


def test_rows_that_are_set_aside_change_nothing(small_splits):
    lines = clicks().write_csv().splitlines(keepends=True)
    faulty = [f"{line}1,2\n1,{2**60},inf\n" if 0 < n < 50 else line for n, line in enumerate(lines)]
    options = {"bad_rows": "skip", "validation": 0.2, **TARGET}
    expected = files(in_order(write("".join(lines)), **options))
    assert files(in_order(write("".join(faulty)), **options)) == expected


def test_a_float_that_has_lost_digits_of_its_id_is_a_fault():
    frame = clicks().with_columns(pl.col("user").cast(pl.Float64))
    assert "Store ids as integers or as text" in str(refusal(in_order, frame, **TARGET))


def test_copies_that_a_step_makes_get_a_notice():
    dataset = in_order(clicks(), steps=[lambda rows: pl.concat([rows, rows])], **TARGET)
    assert noted(dataset, "A step added rows")


@pytest.mark.parametrize("options", [TARGET, {"types": {"user": "count"}}, {"min_count": 2}])
def test_more_ids_than_the_limit_are_refused(options, monkeypatch):
    frame = clicks().with_columns(pl.col("user").cast(str))
    monkeypatch.setattr(id_sums, "MAX_VALUES", frame["user"].n_unique() - 1)
    assert "limit of 39 distinct values" in refusal(in_order, frame, **options).cause
    monkeypatch.setattr(id_sums, "MAX_VALUES", frame["user"].n_unique())
    assert in_order(frame, **options).features == ["user", "row"]


@pytest.mark.parametrize("option", ["label", "weight", "group", "categorical"])
def test_an_id_has_no_other_part(option):
    assert "two roles" in refusal(in_order, clicks(), **{option: "user"}, **TARGET).cause


def test_the_manifest_does_not_grow_with_the_ids_and_damage_to_their_file_is_found():
    dataset = in_order(clicks(5_000, 100_000), **TARGET)
    assert Path(dataset.location, "manifest.json").stat().st_size < 4_000
    table = table_of(dataset)
    assert dataset.manifest.id_tables.bytes - len(table.rows) < 17 * len(table.keys)
    assert len(table.rows) < 50_000
    path = Path(dataset.location, "id-tables.json")
    path.write_bytes(path.read_bytes().swapcase())
    assert refusal(dataset.verify).place == refusal(dataset.id_tables).place == str(path)
    in_order(clicks(5_000, 100_000), **TARGET).verify()


def test_rare_and_new_categories_share_one():
    cells = ["b", "a", "(rare)", "b", "a", "", "c", "b"]
    text = "label,shop,kind\n" + "".join(f"{n % 2},{cell},k\n" for n, cell in enumerate(cells))
    dataset = in_order(write(text), min_count=2)
    assert categories(dataset) == {"shop": ["a", "b", "((rare))"], "kind": ["k"]}
    assert np.nan_to_num(floats(dataset)[:, 1], nan=-1).tolist() == [1, 0, 2, 1, 0, -1, 2, 1]
    assert noted(dataset, "In 'shop', 2 of 4 values have fewer than 2 training rows")
    new = write("shop,kind\nz,z\nNA,k\na,k\n", "new.csv")
    assert replayed(dataset, new)[0] == [[2, None], [None, 0], [0, 0]]


def test_min_count_keeps_the_frequent_values_of_a_column_that_has_too_many():
    rows = np.arange(12_000)
    sites = [f"s{n}" if n % 20 else f"big {n % 3}" for n in rows]
    frame = pl.DataFrame({"label": rows % 2, "site": sites, "x": rows % 7})
    frame = frame.with_columns(uuid=pl.Series(rows).cast(str))
    [notice] = [each for each in in_order(frame).notices if "'site'" in each]
    assert all(word in notice for word in ("--type site=count", "site=target", "--min-count"))
    dataset = in_order(frame, min_count=5)
    assert categories(dataset) == {"site": ["big 0", "big 1", "big 2", "(rare)"]}
    assert noted(dataset, "Every value of 'uuid' has fewer than 5 training rows")
