"""Which rows are held out: by time, by entity, by a condition, and in folds."""

import numpy as np
import polars as pl
import pytest

from gbdtlaunch import Refused, plan, shard
from gbdtlaunch.common.aws import Account
from gbdtlaunch.common.executor import Threads
from gbdtlaunch.config.spec import DataSpec
from gbdtlaunch.data.datasets.holdout.quantiles import quantile_cuts
from gbdtlaunch.data.datasets.inputs import obtain_folds
from gbdtlaunch.store import open_storage
from tests.data.preprocess.support import floats, manifest
from tests.support import write

ROWS = 600


@pytest.fixture
def log():
    """In no order of time, which has ties. `row` tells the rows apart in a shard."""
    random = np.random.default_rng(0)
    hours = random.integers(0, 200, ROWS)
    return pl.DataFrame(
        {
            "label": (random.random(ROWS) < 0.2 + hours / 500).astype(int),
            "row": random.permutation(ROWS),
            "hour": hours,
            "time": np.datetime64("2024-03-01", "us") + hours * np.timedelta64(1, "h"),
            "user": [f"u{number}" for number in random.integers(0, 80, ROWS)],
            "query": random.integers(0, 40, ROWS),
        }
    )


def stored(frame):
    return write(frame.write_csv())


def sides(dataset, frame):
    """The table's rows that are in each channel."""
    column = len(dataset.manifest.encoding.leading) + dataset.features.index("row")
    found = [floats(dataset, channel)[:, column].astype(int) for channel in ("train", "validation")]
    assert len(np.unique(np.concatenate(found))) == sum(map(len, found))
    return [frame.filter(pl.col("row").is_in(rows.tolist())) for rows in found]


def folds_of(source, folds, **options):
    spec, root = DataSpec(source=str(source), shards=2, **options), open_storage("root", Account())
    return obtain_folds(spec, folds, [1], None, root, Account())


@pytest.mark.parametrize("column", ["hour", "time"])
@pytest.mark.parametrize("store", [stored, lambda frame: frame], ids=["text", "typed"])
def test_the_latest_rows_are_held_out_and_ties_stay_together(log, column, store):
    dataset = shard(store(log), validation=0.25, split_by=column, shards=4)
    train, held = sides(dataset, log)
    assert train[column].max() < held[column].min()
    assert len(train) + len(held) == ROWS
    possible = log.group_by("hour").len().sort("hour", descending=True)["len"].cum_sum()
    assert abs(len(held) - ROWS / 4) == min(abs(rows - ROWS / 4) for rows in possible)
    assert column in dataset.features

    summary = manifest(dataset)["hold_out"]
    assert summary["train"]["last"] == str(train[column].max())
    assert summary["validation"]["first"] == str(held[column].min())
    assert summary["train"]["label_mean"] == pytest.approx(train["label"].mean())
    assert summary["validation"]["label_mean"] == pytest.approx(held["label"].mean())


def test_a_cut_in_epoch_nanoseconds_is_spelled_in_digits():
    frame = pl.DataFrame({"label": [0, 1] * 5, "at": [(1_700 + n) * 10**15 for n in range(10)]})
    dataset = shard(frame, validation=0.2, split_by="at", shards=1)
    assert "from 1708000000000000000 to 1709000000000000000" in dataset.manifest.hold_out.cut


def test_each_class_is_still_spread_evenly_over_the_shards(log):
    dataset = shard(stored(log), validation=0.25, split_by="time", shards=4)
    for channel in ("train", "validation"):
        files = [each["uri"] for each in dataset.to_dict()[channel]]
        counts = [np.bincount(np.loadtxt(f, delimiter=",", usecols=0).astype(int)) for f in files]
        assert np.ptp(counts, axis=0).max() <= 1


def test_the_plan_says_where_the_cut_fell(log):
    planned = plan(stored(log), validation=0.25, split_by="time")
    train, held = sides(planned.dataset, log)
    for said in (str(planned), str(planned.dataset), " ".join(planned.notices)):
        assert f"from {held['time'].min()}" in said
        assert f"{train['label'].mean():.4g} in training" in said


@pytest.mark.parametrize("steps", [{}, {"dedup": True}, {"steps": [lambda frame: frame]}])
@pytest.mark.parametrize(
    "choice",
    [
        {"validation": 0.3, "split_by": "time"},
        {"validation": 0.3, "split_group": "user"},
        {"validation_where": "time >= '2024-03-07' AND \"user\" <> 'u1'"},
    ],
)
def test_a_dropped_column_still_chooses_the_same_rows(log, choice, steps):
    dropped = shard(stored(log), drop="time,user", shards=1, **choice, **steps)
    assert dropped.features == ["row", "hour", "query"]
    assert sides(dropped, log)[1].equals(sides(shard(log, shards=1, **choice), log)[1])


def test_dates_that_are_stored_as_strings_or_kept_as_categories_are_in_order_of_time(log):
    log = log.with_columns(day=pl.col("time").dt.offset_by("25d").dt.strftime("%d/%m/%Y"))
    for options in ({}, {"categorical": "day"}):
        train, held = sides(shard(log, validation=0.3, split_by="day", shards=1, **options), log)
        assert train["hour"].max() < held["hour"].min()


def test_whole_entities_are_held_out_as_the_seed_decides(log):
    drawn = []
    for seed in (0, 1):
        dataset = shard(stored(log), validation=0.3, split_group="user", seed=seed, shards=2)
        train, held = sides(dataset, log)
        assert not set(train["user"]) & set(held["user"])
        assert len(train) + len(held) == ROWS
        assert abs(len(held) - 0.3 * ROWS) <= log["user"].value_counts()["count"].max() / 2
        drawn.append(set(held["user"]))
    assert drawn[0] != drawn[1]


@pytest.mark.parametrize(
    "choice", [{"validation": 0.3, "split_group": "user"}, {"validation_where": "\"user\" < 'u3'"}]
)
def test_an_encoded_id_that_is_held_out_whole_is_unseen_in_validation(log, choice):
    dataset = shard(stored(log), types={"user": "target"}, shards=1, **choice)
    train, held = sides(dataset, log)
    assert not set(train["user"]) & set(held["user"])
    encoded = floats(dataset, "validation")[:, 1 + dataset.features.index("user")]
    assert encoded == pytest.approx(train["label"].mean())


def test_a_condition_holds_out_the_rows_that_meet_it_after_the_steps(log):
    def late(frame):
        return frame.with_columns(late=pl.col("hour") > 150)

    dataset = shard(stored(log), steps=[late], where="query > 5", validation_where="late")
    train, held = sides(dataset, log)
    assert held.equals(log.filter(pl.col("query") > 5, pl.col("hour") > 150))
    assert train.equals(log.filter(pl.col("query") > 5, pl.col("hour") <= 150))


@pytest.mark.parametrize("option", ["split_by", "split_group"])
def test_rows_without_a_value_train_and_are_counted(log, option):
    log = log.with_columns(hour=pl.when(pl.col("row") >= 50).then("hour"))
    dataset = shard(stored(log), validation=0.3, shards=1, **{option: "hour"})
    assert sides(dataset, log)[0]["hour"].null_count() == 50
    assert any("50 rows with no 'hour' kept for training" in each for each in dataset.notices)


def test_an_unreadable_time_is_a_fault_of_its_row_even_if_the_column_is_dropped(log):
    hours = (
        pl.when(pl.int_range(ROWS) == 7).then(pl.lit("soon")).otherwise(pl.col("hour").cast(str))
    )
    path = stored(log.with_columns(hour=hours))
    options = {"validation": 0.2, "split_by": "hour", "drop": "hour", "shards": 1}
    with pytest.raises(Refused, match="'soon' is not a number") as refused:
        shard(path, **options)
    assert "line 9" in str(refused.value)
    assert str(refused.value).count("soon") == 1
    train, held = sides(shard(path, bad_rows="skip", **options), log)
    assert len(train) + len(held) == ROWS - 1
    assert train["hour"].max() < held["hour"].min()


def test_a_ranking_group_goes_whole_with_its_latest_row(log):
    log = log.with_columns(hour=pl.col("query") * 10 + pl.col("hour") % 25)
    dataset = shard(stored(log), group="query", validation=0.2, split_by="hour", shards=2)
    train, held = sides(dataset, log)
    assert not set(train["query"]) & set(held["query"])
    assert len(train) + len(held) == ROWS
    assert train["hour"].max() < held.group_by("query").max()["hour"].min()
    assert dataset.manifest.hold_out.validation.rows == len(held)
    assert any("each goes with its latest row" in each for each in dataset.notices)


def test_many_classes_are_compared_by_the_share_that_moves_most_and_a_later_table_may_lack_one():
    frame = pl.DataFrame({"label": list("aabbcc" + "accc"), "time": range(10, 0, -1)}).reverse()
    dataset = shard(frame, validation_where="time < 5", shards=1)
    assert "Share of 'c': 0.3333 in training, 0.75 in validation" in " ".join(dataset.notices)
    later = shard(frame.filter(pl.col("label") != "b"), like=dataset, validation_where="time < 5")
    assert later.manifest.hold_out.train.class_rows == {"a": 2, "b": 0, "c": 2}


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"split_by": "time"}, "Give --validation a fraction"),
        ({"split_by": "time", "split_group": "user", "validation": 0.2}, "each choose"),
        ({"validation_where": "hour > 5", "validation": 0.2}, "each choose"),
        ({"split_by": "tme", "validation": 0.2}, "Did you mean 'time'"),
        ({"split_by": "user", "validation": 0.2}, "neither dates nor numbers"),
        ({"split_by": "hour", "validation": 0.2, "where": "hour = 5"}, "fewer than 2 distinct"),
        ({"split_group": "user", "validation": 0.2, "group": "query"}, "ranking group differ"),
        ({"validation_where": "hour > 999"}, "no row is held out"),
        ({"validation_where": "hour >= 0"}, "every row is held out"),
        ({"validation_where": "label = 1"}, "no training row is of class 1"),
        ({"validation_where": "hour > avg(hour)"}, "depend on other rows"),
        ({"validation_where": "hour + 1"}, "not a condition"),
        ({"validation_where": "hour >"}, "Write a condition in SQL"),
        ({"validation_where": "true"}, "names no column"),
    ],
)
def test_what_cannot_be_divided_is_refused(log, options, said):
    with pytest.raises(Refused, match=said):
        shard(stored(log), **{"task": None if "group" in options else "binary"} | options)


@pytest.mark.parametrize(
    "options", [{"validation": 0.2, "split_by": "time"}, {"validation": 0.2, "split_group": "user"}]
)
def test_the_shards_do_not_depend_on_how_the_table_is_split(log, options, monkeypatch):
    whole = shard(stored(log), shards=3, to="whole", **options).manifest
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 2000)
    in_parts = shard(stored(log), shards=3, to="parts", **options).manifest
    assert (whole.shards, whole.hold_out) == (in_parts.shards, in_parts.hold_out)


@pytest.mark.parametrize("bits", [3, 20, 40, 64])
def test_quantiles_are_exact_however_close_the_keys_lie(bits, tmp_path):
    keys = np.random.default_rng(bits).integers(0, 2**bits, 5000, np.uint64)
    shares, parts = np.array([0.1, 0.5, 0.8]), np.array_split(keys, 3)
    cuts = quantile_cuts(lambda part: [part], parts, shares, Threads(tmp_path))
    distinct = np.unique(keys)
    below = np.searchsorted(np.sort(keys), distinct)
    nearest = [distinct[abs(below - share * len(keys)).argmin()] for share in shares]
    assert np.searchsorted(distinct, cuts).tolist() == np.searchsorted(distinct, nearest).tolist()


def test_one_heavy_key_leaves_no_range_empty(tmp_path):
    keys = np.array([1, 2, 3] + [2**60] * 100, np.uint64)
    cuts = quantile_cuts(lambda part: [part], [keys], np.arange(1, 4) / 4, Threads(tmp_path))
    assert np.bincount(np.searchsorted(cuts, keys, side="right")).tolist() == [1, 1, 1, 100]


@pytest.mark.parametrize(
    ("options", "whole"),
    [({}, "row"), ({"split_group": "user"}, "user"), ({"group": "query"}, "query")],
)
def test_folds_hold_out_every_row_once(log, options, whole, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 8000)
    datasets = folds_of(path := stored(log), 4, **options)
    pairs = [sides(dataset, log) for dataset in datasets]
    assert sorted(row for _, held in pairs for row in held["row"]) == list(range(ROWS))
    for train, held in pairs:
        assert len(train) + len(held) == ROWS
        assert not set(train[whole]) & set(held[whole])
        assert abs(len(held) - ROWS / 4) <= (15 if options else 0)
    if not options:
        assert np.ptp([held["label"].sum() for _, held in pairs]) <= 1
    assert [each.id for each in folds_of(path, 4, **options)] == [each.id for each in datasets]


def test_folds_by_time_train_on_the_past_and_say_what_is_unused(log):
    datasets, past = folds_of(stored(log), 3, split_by="time"), None
    for dataset in datasets:
        train, held = sides(dataset, log)
        assert train.equals(log.filter(pl.col("time") < held["time"].min()))
        assert abs(len(held) - ROWS / 4) < 10
        assert past in (None, len(train))
        past = len(train) + len(held)
        assert dataset.manifest.hold_out.unused_rows == ROWS - past
        assert (f"{ROWS - past} later rows unused" in " ".join(dataset.notices)) == (past < ROWS)
    assert past == ROWS


def test_no_fold_encodes_an_id_by_labels_that_it_does_not_train_on(log):
    """Each hour is an id of its own, so a held-out one can have only the prior."""
    log = log.with_columns(id=pl.col("hour").cast(str))
    for dataset in folds_of(stored(log), 3, split_by="time", types={"id": "target"}):
        encoded = floats(dataset, "validation")[:, 1 + dataset.features.index("id")]
        assert encoded == pytest.approx(sides(dataset, log)[0]["label"].mean())


def test_folds_that_cannot_be_made_are_refused(log):
    path = stored(log)
    for source, folds, options, said in [
        (path, 3, {"validation": 0.2}, "each choose"),
        (path, 1, {}, "two folds or more"),
        (path, 41, {"group": "query"}, "40 groups cannot fill 41 folds"),
        (path, 41, {"split_group": "query"}, "fewer than 41 distinct"),
        (path, 3, {"where": f"label = 0 OR row = {log.filter(label=1)['row'][0]}"}, "of class 1"),
        (shard(path).location, 3, {}, "Name the table"),
    ]:
        with pytest.raises(Refused, match=said):
            folds_of(source, folds, **options)
