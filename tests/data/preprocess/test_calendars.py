"""Dates get their weekday and their days of the month and year, after all other features."""

import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml

import gbdtlaunch
from gbdtlaunch.data.preprocess.cells.calendars import calendar_of
from gbdtlaunch.data.readers import arrays
from gbdtlaunch.runtime.profile.sample import Sample
from tests.support import all_lines, refusal

PLAIN = ["when", "when_time", "x", "due"]
WHEN, DUE = ([f"{name}_{part}" for part in ("weekday", "day", "yearday")] for name in PLAIN[::3])


def sales(rows=200):
    when = pd.date_range("2024-01-01 09:00", periods=rows, freq="D")
    x = np.random.default_rng(0).normal(size=rows).round(2)
    label = 5.0 * (when.day_of_week == 6) + x / 10
    frame = pd.DataFrame({"y": label, "when": when, "x": x, "due": datetime.date(2025, 3, 1)})
    frame.to_csv("sales.csv", index=False)
    return "sales.csv"


def fields(day):
    return [day.weekday(), day.day, day.timetuple().tm_yday]


def test_the_calendar_is_pythons_in_every_year():
    ordinals = np.random.default_rng(0).integers(1, datetime.date.max.toordinal(), 3000)
    days = np.append(ordinals - datetime.date(1970, 1, 1).toordinal(), np.nan).astype(np.float32)
    found = np.column_stack([arrays.floats(each) for each in calendar_of(days)])
    assert found[:-1].tolist() == [fields(datetime.date.fromordinal(n)) for n in ordinals]
    assert np.isnan(found[-1]).all()


def test_calendars_follow_the_other_features_and_type_chooses_them():
    dataset = gbdtlaunch.shard(sales(), shards=1, order="keep")
    assert dataset.features == PLAIN + WHEN + DUE
    assert all_lines(dataset)[0].split(",")[5:] == ["0", "1", "1", "5", "1", "60"]
    assert any("'when', 'due'" in n and "COL=date" in n for n in dataset.notices)
    asked = gbdtlaunch.shard("sales.csv", types={"when": "date", "due": "calendar"})
    assert asked.features == PLAIN + DUE


def test_a_column_keeps_its_name_beside_a_calendar_feature_of_that_name():
    frame = pd.read_csv(sales(), parse_dates=["when"]).rename(columns={"x": "when_day"})
    features = gbdtlaunch.shard(frame, drop="due").features
    assert features[:4] == ["when", "when_time", "when_day", "when_weekday"]
    assert len(set(features)) == 6


@pytest.mark.parametrize("steps", [{}, {"where": "y >= 0"}])
def test_the_calendar_is_that_of_the_timezone_on_both_sides_of_daylight_saving(steps):
    starts = ("2024-04-06 10:00Z", "2024-10-05 10:00Z", "2024-12-31 10:00Z")
    times = [time for start in starts for time in pd.date_range(start, periods=36, freq="h")]
    zone = "Australia/Melbourne"
    frame = pd.DataFrame({"y": np.arange(len(times)) / 2, "t": times})
    dataset = gbdtlaunch.shard(frame, timezone=zone, shards=1, order="keep", **steps)
    found = [list(map(float, line.split(",")[3:])) for line in all_lines(dataset)]
    assert found == [fields(time.to_pydatetime().astimezone(ZoneInfo(zone))) for time in times]


def test_a_model_finds_the_weekday_in_the_future_and_credits_it_to_the_date():
    model = gbdtlaunch.load(gbdtlaunch.train(sales(), rounds=30))
    week = [{"when": f"2026-03-0{day} 09:00", "x": 0, "due": None} for day in range(1, 8)]
    together = model.predict(week, contributions=True).to_pandas()
    assert together.prediction.round().tolist() == [5, 0, 0, 0, 0, 0, 0]
    for _ in range(2):  # the second time, from the cache of cells
        alone = [model.predict([row]).to_dicts()[0]["prediction"] for row in week]
        assert alone == together.prediction.tolist()
    shares = together.filter(like="contribution_")
    assert list(shares) == [f"contribution_{name}" for name in ("when", "x", "due", "bias")]
    assert shares.sum(axis=1).tolist() == pytest.approx(alone, abs=1e-4)
    assert shares.contribution_when[0] > 4
    gains = model.importance().set_index("feature").gain
    assert gains.sum() == pytest.approx(sum(model.booster.get_score("", "total_gain").values()))
    assert gains["when"] > 0.99 * gains.sum()


def test_like_keeps_the_features_of_its_template():
    earlier = gbdtlaunch.shard(sales(), types={"when": "date"})
    assert gbdtlaunch.shard(sales(50), like=earlier).features == PLAIN + DUE
    for types in ({"when": "calendar"}, {"due": "date"}):
        assert "--type" in refusal(gbdtlaunch.shard, "sales.csv", like=earlier, types=types).cause


def test_a_saved_config_keeps_its_features_and_a_released_one_has_no_calendar():
    monotone = {"monotone_constraints": {"due": 1}}
    saved = gbdtlaunch.plan(sales(), params=monotone).spec.to_dict()
    del saved["model"]["params"]["monotone_constraints"]

    def features_of_replay(**options):
        Path("saved.yaml").write_text(yaml.safe_dump(saved))
        return gbdtlaunch.plan(sales(60), config="saved.yaml", **options).dataset.features

    assert features_of_replay() == PLAIN + WHEN
    del saved["provenance"]["recipe"]["earlier_calendars"]
    assert features_of_replay() == PLAIN
    assert features_of_replay(types={"due": "calendar"}) == PLAIN + DUE


@pytest.mark.parametrize("given", [{"due": 1}, {"DUE": -1, "when": 0}, [0, 0, 0, 1], "3:1"])
def test_a_monotone_date_gets_no_calendar(given):
    params = {"monotone_constraints": given}
    assert gbdtlaunch.plan(sales(), params=params).dataset.features == PLAIN + WHEN
    dataset = gbdtlaunch.shard("sales.csv", shards=1)
    assert gbdtlaunch.plan(dataset, params=params).dataset.features == PLAIN + WHEN
    refused = refusal(gbdtlaunch.plan, "sales.csv", like=dataset, params=params)
    assert "--type due=date" in refused.remedy


@pytest.mark.parametrize("format", ["csv", "binary", "sparse"])
def test_a_dataset_is_copied_without_the_calendar_of_a_monotone_date(format):
    frame = pd.read_csv(sales(), parse_dates=["when", "due"]).assign(w=2.0)
    frame.loc[::7, "when"] = None
    options = {"label": "y", "weight": "w", "validation": 0.2, "shards": 2}
    if format == "sparse":
        frame["v"] = [{"type": 0, "size": 3, "indices": [1], "values": [0.0]}] * len(frame)
        frame = pa.Table.from_pandas(frame.drop(columns="v")).append_column("v", pa.array(frame.v))
    else:
        options["shard_format"] = format
    whole = gbdtlaunch.shard(frame, **options)
    copy = gbdtlaunch.plan(whole, params={"monotone_constraints": "when:1"}).dataset
    direct = gbdtlaunch.shard(frame, types={"when": "date"}, **options)
    assert copy.shard_format.name == format
    for field in ("encoding", "distinct", "sparsity", "command", "missing_cells"):
        assert getattr(copy.manifest, field) == getattr(direct.manifest, field), field
    for ours, theirs in zip(parsed(copy), parsed(direct), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def parsed(dataset):
    sample = Sample.unpack(dataset.sample())
    yield sample.date_features
    yield sample.features.toarray() if dataset.shard_format.is_sparse else sample.features
    for shard in dataset.manifest.shards:
        rows = dataset.shard_format.parse(Path(dataset.location, shard.path).read_bytes())
        yield rows.table
        if dataset.shard_format.is_sparse:
            yield from (rows.features.indptr, rows.features.indices, rows.features.data)


def test_a_list_of_directions_that_counts_the_label_is_still_refused():
    params = {"monotone_constraints": [0, 0, 0, 0, 1]}
    assert "5 constraints" in refusal(gbdtlaunch.plan, sales(), params=params).cause


@pytest.mark.parametrize("groups", [[["when", "x"], ["due"]], [[0, 1, 2], [3]]])
def test_calendar_features_join_the_interaction_group_of_their_date(groups):
    plan = gbdtlaunch.plan(sales(), params={"interaction_constraints": groups})
    assert plan.params["interaction_constraints"] == [[0, 1, 2, 4, 5, 6], [3, 7, 8, 9]]
