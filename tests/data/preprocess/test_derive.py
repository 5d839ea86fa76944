"""--derive, from a table to shards and back: what is computed, refused and kept."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import gbdtlaunch
from gbdtlaunch.config.options import build_spec
from gbdtlaunch.data.preprocess.fitting import scan
from tests.data.preprocess.support import (
    categories,
    features,
    floats,
    in_order,
    manifest,
    parquet,
    read,
    replayed,
)
from tests.handler import IMAGE, handler
from tests.support import refusal, write

SMALL = "y,a,b,s\n0,6,4,x1\n1,7,0,x2\n0,,2,y1\n1,-9,2,\n"
MESSY = """y;price;count;day;at;note
0;1.234,50 €;3;31/01/2024;2024-03-10T08:30:00Z; Big one
1;(12,25);NA;01/02/2024;2024-03-10T09:30:00Z;N/A
0;7%;0;;2024-11-03T01:00:00+02:00;small
1;;12;29/02/2024;;Big two
"""


def values(sql, content=SMALL, **options):
    dataset = read(content, derive={"new": sql}, **options)
    return [row[dataset.features.index("new")] for row in features(dataset)]


def test_a_column_may_use_an_earlier_one_and_replace_a_stored_one():
    derive = {"before": "a + 1", "a": "a * b", "after": "A + before"}
    dataset = read(SMALL, derive=derive, drop=["b", "s"])
    assert dataset.features == ["a", "before", "after"]
    assert features(dataset) == [[24, 7, 31], [0, 8, 8], [None] * 3, [-18, -8, -26]]
    assert manifest(dataset)["encoding"]["columns"] == ["y", "a", "b", "s"]
    assert replayed(dataset, write("b,a\n3,2\n", "later.csv"))[0] == [[6, 3, 9]]


def test_what_is_not_finite_is_missing():
    assert values("a / b") == [1.5, None, None, -4.5]
    assert values("ln(b - 2)")[1:] == [None] * 3


def test_what_is_not_finite_is_missing_to_a_later_expression_too():
    derive = {"ratio": "a / b", "high": "ratio > 1", "filled": "coalesce(ratio, -1)"}
    dataset = read("y,a,b\n0,6,4\n1,7,0\n0,0,0\n1,1,2\n", derive=derive, drop=["a", "b"])
    missing = [None, None, -1]
    assert features(dataset) == [[1.5, 1, 1.5], missing, missing, [0.5, 0, 0.5]]
    assert replayed(dataset, write("a,b\n2.5,0\n", "later.csv"))[0] == [missing]


@pytest.mark.parametrize(
    "condition",
    [
        "price * count > 1000",
        "price < 0.071",
        "count // 2 = 1 OR count IS NULL",
        "EXTRACT(month FROM day) = 2",
        "day < '2024-02-29'",
        "hour(at) = 3",
        "length(note) = 7",
        "coalesce(note, 'x') = 'x'",
    ],
)
def test_messy_cells_mean_what_they_mean_in_where(condition):
    options = {"timezone": "America/Denver", "task": "regression"}
    holds = values(condition, MESSY, **options)
    kept = read(MESSY, where=condition, derive={"new": "1"}, **options)
    every = features(read(MESSY, derive={"new": "1"}, **options))
    assert [row[:2] for row in features(kept)] == [
        row[:2] for row, truth in zip(every, holds, strict=True) if truth
    ]


def test_another_column_settles_an_ambiguous_number_as_it_does_for_features():
    assert values("a * 2", 'y,a,b\n0,"1,500","2,5"\n1,"2,250","3,25"\n') == [3, 4.5]


def test_a_fraction_in_a_column_of_integers_changes_only_its_own_row():
    derive = {"half": "a * 3", "more": "half + 0.5", "size": "length(CAST(a AS TEXT))"}
    dataset = read(SMALL, derive=derive, drop=["a", "b", "s"])
    rows = replayed(dataset, write("a,b\n2.5,0\n4,0\n,0\n", "later.csv"))[0]
    assert rows == [[7.5, 8, 3], [12, 12.5, 1], [None] * 3]


def test_long_integers_keep_their_last_digit():
    assert values("a % 10", "y,a\n0,9007199254740993\n1,1234567890123456787\n") == [3, 7]


def test_derived_columns_take_roles_and_filters_see_them():
    table = "y,a,b\n" + "".join(f"{n % 3},{n},{n % 4 + 1}\n" for n in range(12))
    dataset = read(
        table,
        task="regression",
        derive={"w": "1 / b", "o": "b - 1", "late": "a + 1", "c": "b % 2"},
        weight="w",
        offset="o",
        where="late > 2",
        split_by="late",
        validation=0.2,
        categorical=["c"],
        drop=["late", "b"],
    )
    assert (dataset.features, categories(dataset)) == (["a", "c"], {"c": ["0", "1"]})
    assert floats(dataset, "validation").tolist() == [
        [1, np.float32(1 / 3), 2, 10, 1],
        [2, 0.25, 3, 11, 0],
    ]


def test_a_dropped_operand_may_have_a_type():
    options = {"derive": {"area": "left(zip, 2)"}, "types": {"zip": "text"}, "drop": ["zip"]}
    dataset = read("y,zip\n0,02139\n1,94110\n", **options)
    assert categories(dataset) == {"area": ["02", "94"]}


def test_a_replaced_time_is_moved_to_the_features_zone_once():
    table = "y,at\n0,2024-01-01 10:30\n1,2024-01-02 11:45\n"
    options = {"timezone": "Europe/Paris", "types": {"at": "date"}}
    dataset = read(table, derive={"at": "date_trunc('hour', at)"}, **options)
    later = write("at,b\n2024-01-01 09:30,0\n", "later.csv")
    assert replayed(dataset, later, timezone="UTC")[0] == features(dataset)[:1] == [[19723, 36000]]


CLOCK_CHANGES = """y,a,b
0,2024-03-10 01:30,2024-03-10 03:30
1,2024-11-03 00:30,2024-11-03 02:30
0,2024-11-03T07:30Z,2024-11-03T08:30Z
1,2024-07-01 10:30,
"""


@pytest.mark.parametrize(
    ("sql", "hours"),
    [
        ("b - a", [1, 3, 1, None]),
        ("coalesce(b, a) - a", [1, 3, 1, 0]),
        ("3600 * datediff('hour', a, b)", [1, 3, 1, None]),
        ("EXTRACT(epoch FROM b) - EXTRACT(epoch FROM a)", [1, 3, 1, None]),
        ("b - date_trunc('hour', b)", [0.5, 0.5, 0.5, None]),
        ("b - date_trunc('day', b)", [2.5, 3.5, 2.5, None]),
        ("CAST(b AS DATE) + INTERVAL '1 day' - CAST(a AS DATE)", [24, 24, 24, None]),
    ],
)
def test_a_duration_is_the_time_that_passed_when_the_clocks_change(sql, hours):
    seconds = values(sql, CLOCK_CHANGES, timezone="America/Denver")
    assert seconds == [each and each * 3600 for each in hours]


def test_a_hold_out_by_a_derived_time_is_described_as_by_a_stored_one():
    table = "y,at\n" + "".join(f"{n % 2},2024-01-{n + 1:02} 10:00\n" for n in range(10))
    options = {"timezone": "Asia/Tokyo", "split_by": "at", "validation": 0.2}
    assert read(table, derive={"at": "at"}, **options).notices == read(table, **options).notices


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("a - avg(a)", "AVG looks across rows"),
        ("sum(a) OVER (PARTITION BY b)", "OVER (PARTITION BY b) looks across rows"),
        ("a IN (SELECT b FROM t)", "looks across rows"),
        ("a + random()", "RANDOM is not deterministic"),
        ("CURRENT_DATE", "CURRENT_DATE is not deterministic"),
        ("DATE 'now'", "'now' is not a date"),
        ("a + Y", "uses the label, 'y'"),
        ("soundex(s)", "SOUNDEX is not supported"),
        ("a & 1", "a & 1 is not supported"),
        ("CAST(a AS DECIMAL(5, 2))", "CAST to DECIMAL(5, 2) is not supported"),
        ("a + 1 || s", "order of the operators"),
        ("a = b IS NULL", "order of the operators"),
        ("log(a)", "LOG does not take this number"),
        ("round(a, b)", "must be a constant"),
        ("a + s", "it takes a number, not text"),
        ("if(a > 1, s, 0)", "mixes integer and text"),
        ("c + 1", "there is no column 'c'"),
        ("new + 1", "there is no column 'new'"),
        ("a +", "cannot be parsed"),
        ("a; b", "not one expression"),
        ("", "not one expression"),
        ("NULL", "no value"),
        pytest.param(" + ".join("a" * 2000), "nested too deeply", id="deep"),
    ],
)
def test_refusals_name_what_cannot_be_derived(sql, cause):
    error = refusal(read, SMALL, derive={"new": sql})
    assert (cause in error.cause, error.place) == (True, "--derive new"), error


def test_the_label_cannot_be_derived_and_steps_cannot_be_added():
    assert "label cannot be derived" in refusal(read, SMALL, derive={"y": "a > 0"}).cause
    assert "Python steps" in refusal(read, SMALL, derive={"c": "a"}, steps=[lambda f: f]).cause


def test_a_row_that_cannot_be_computed_is_a_bad_row():
    table = "y,s,a\n0,1,1\n1,2,2\n0,x,3\n1,4,oops\n1,5,5\n"
    options = {"derive": {"n": "CAST(s AS INT) + a"}, "categorical": ["s"]}
    problems = refusal(read, table, **options).problems
    assert [(each.place.split(", ")[1], each.cause[:12]) for each in problems] == [
        ("line 4", "a CAST fails"),
        ("line 5", "'oops' is no"),
    ]
    assert [row[2] for row in features(read(table, bad_rows="skip", **options))] == [2, 4, 10]
    guarded = "CASE WHEN s <> 'x' THEN CAST(s AS INT) ELSE 0 END"
    assert values(guarded, table, categorical=["s"], drop=["a"]) == [1, 2, 0, 4, 5]
    assert "overflows" in refusal(values, "a * 9223372036854775807").cause


def test_like_repeats_the_expressions_with_their_types():
    first = read(SMALL, derive={"size": "length(CAST(a AS TEXT))"}, drop=["a", "s"])
    later = write("y,b,a\n0,1,10\n1,2,2.5\n", "later.csv")
    assert features(in_order(later, like=first)) == [[1, 2], [2, 3]]
    assert "--derive" in refusal(in_order, later, like=first, derive={"size": "1"}).cause
    assert "no column 'a'" in refusal(read, "y,b\n0,1\n1,2\n", like=first).cause


def test_a_datasets_id_follows_its_expressions_and_how_their_operands_are_read():
    table = "y,d,b\n0,01/02/2024,1\n1,03/04/2024,2\n"
    choices = [("month(d)", "dmy"), ("day(d)", "dmy"), ("month(d)", "mdy"), ("month(d)", "dmy")]
    ids = [
        read(table, derive={"n": sql}, drop=["d"], date_order=order).id for sql, order in choices
    ]
    assert (len(set(ids)), ids[0]) == (3, ids[3])


def test_a_flag_overrides_a_configs_expression_in_its_place():
    config = write("data:\n  derive:\n    b: b + 1\n    a: a * b\n", "config.yaml")
    spec = build_spec({"config": config, "derive": {"b": "b + 2"}})
    assert list(spec.data.derive.items()) == [("b", "b + 2"), ("a", "a * b")]


def test_columns_that_no_expression_names_are_profiled_no_more_than_without_it(monkeypatch):
    profiled, profile_column = [], scan.profile_column
    monkeypatch.setattr(
        scan, "profile_column", lambda *given: profiled.append(given[1]) or profile_column(*given)
    )
    table = parquet({f"x{n}": pa.array([0.5, n]) for n in range(20)})
    in_order(table, derive={"n": "x1 + x2"})
    assert set(profiled) == {"y", "x1", "x2", "n"}


DERIVE = {
    "rate": "clicks / views",
    "code": "upper(split_part(code, '-', 1)) || (clicks > 3)",
    "number": "CAST(right(tag, 1) AS INT)",
    "late": "hour(at) >= 12",
    "w": "1 + share",
}


@pytest.fixture
def log():
    draw, rows = np.random.default_rng(0), 200
    clicks, views = draw.integers(0, 9, rows), draw.integers(0, 9, rows)
    frame = pl.DataFrame(
        {
            "y": (clicks > views).astype(int),
            "clicks": clicks,
            "views": views,
            "code": draw.choice([" ab-1", "cd-2", "NA"], rows),
            "tag": draw.choice(["t1", "t2"], rows),
            "at": [f"2024-07-01T{hour:02}:00:00Z" for hour in draw.integers(0, 24, rows)],
            "share": draw.random(rows),
        }
    )
    frame.write_csv("log.csv")
    return frame


def test_every_way_to_predict_derives_the_same_values(log):
    options = {"derive": DERIVE, "weight": "w", "timezone": "Asia/Tokyo", "order": "keep"}
    drop = ["clicks", "tag", "at", "share"]
    run = gbdtlaunch.train("log.csv", drop=drop, rounds=5, shards=1, threads=1, **options)
    model, rows = gbdtlaunch.load(run.model), log.drop("y", "share").to_dicts()
    assert model.columns == ["clicks", "views", "code", "tag", "at"]
    assert model.importance()["feature"][0] == "rate"

    trained = floats(gbdtlaunch.shard("log.csv", drop=drop, shards=1, **options))[:, 2:]
    for table in ("log.csv", log, rows):
        np.testing.assert_array_equal(model.transform(table), trained)
    np.testing.assert_array_equal([model.transform(row).iloc[0] for row in rows[:20]], trained[:20])

    scored = gbdtlaunch.predict(run, "log.csv", carry=["code"], contributions=True)
    frame = scored.to_pandas()
    assert (list(frame["code"]), "contribution_rate" in frame) == (log["code"].to_list(), True)
    assert scored.scores == gbdtlaunch.predict(run, log.with_columns(w=1e6 * pl.col("y"))).scores
    assert "unweighted" in str(gbdtlaunch.predict(run, log.drop("share")).notices)
    assert "CAST" in refusal(model.predict, rows[0] | {"tag": "none"}).cause

    gbdtlaunch.export(run, out="model.tar.gz", image_version=IMAGE)
    with handler() as answer:
        served = [each["probability_1"] for each in answer("model.tar.gz", rows)]
    np.testing.assert_array_equal(np.float32(served), frame["probability_1"])

    assert gbdtlaunch.replay(run.id).to_dict()["dataset"] == run.to_dict()["dataset"]
