"""Times with a zone and times without one meet only through --timezone."""

import datetime
import json
import random
import subprocess
import sys
import tarfile
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import gbdtlaunch
from gbdtlaunch.data.preprocess.cells.zones import Clock
from tests.data.preprocess.support import features, in_order, numbers, replayed, with_column
from tests.handler import IMAGE
from tests.models.containers import CONTAINERS, assert_read_everywhere_as, model_of, with_calendars
from tests.support import refusal, write

DENVER, HOUR = "America/Denver", 3600
# The same two moments, in winter and in summer.
TIMES = {
    "naive": ["2024-01-08 20:00:00", "2024-07-08 20:00:00"],
    "zoned": ["2024-01-08T20:00:00-07:00", "2024-07-09T02:00:00Z"],
}
LOCAL = [[19730, 20 * HOUR], [19912, 20 * HOUR]]
IN_UTC = [[19731, 3 * HOUR], [19913, 2 * HOUR]]
MISMATCHES = [("naive", "zoned"), ("zoned", "naive")]
STEPS = [{}, {"where": "y >= 0"}]


def table(form):
    return write(with_column(TIMES[form]), f"{form}.csv")


def rows(form):
    return [{"a": cell, "note": "x"} for cell in TIMES[form]]


def typed(form):
    return pd.DataFrame({"a": pd.to_datetime(TIMES[form], utc=form == "zoned")})


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize(("trained", "given"), MISMATCHES)
def test_times_of_the_other_form_are_refused_in_every_container(trained, given, steps):
    model = model_of(table(trained), **steps)
    assert_read_everywhere_as(model, rows(trained), LOCAL if trained == "naive" else IN_UTC)
    for name, read in CONTAINERS.items():
        assert "--timezone" in refusal(read, model, rows(given)).remedy, name
    for frame in (typed(given), typed(given).to_dict("records")):
        assert "--timezone" in refusal(model.predict, frame).remedy


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("trained", TIMES)
def test_a_model_with_a_timezone_takes_both_forms_on_its_clock(trained, steps):
    model = model_of(table(trained), timezone=DENVER, **steps)
    for given in TIMES:
        assert_read_everywhere_as(model, rows(given), LOCAL)
        for frame in (typed(given), typed(given).to_dict("records")):
            np.testing.assert_array_equal(model.transform(frame), with_calendars(model, LOCAL))


@pytest.mark.parametrize("given", TIMES)
@pytest.mark.parametrize(("trained", "expected"), [("naive", LOCAL), ("zoned", IN_UTC)])
def test_predict_is_told_the_zone_of_the_times_that_have_none(trained, expected, given):
    assert replayed(in_order(table(trained)), table(given), timezone=DENVER)[0] == expected


@pytest.mark.parametrize("steps", STEPS)
def test_times_from_another_zone_are_put_on_the_clock_of_training(steps):
    dataset = in_order(table("naive"), timezone=DENVER)
    later = write(with_column(["2024-01-08 22:00", "2024-07-08 22:00"]))
    assert replayed(dataset, later, timezone="America/New_York")[0] == LOCAL
    assert features(in_order(later, like=dataset, timezone="America/New_York", **steps)) == LOCAL


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize(("first", "second"), MISMATCHES)
def test_files_of_both_forms_need_a_timezone(first, second, steps):
    first, second = table(first), table(second)
    for data, options in (([first, second], {}), (first, {"validation": second})):
        error = refusal(in_order, data, bad_rows="skip", **options, **steps)
        assert (error.place, "--timezone" in error.remedy) == (
            f"{second}, line 2, column 1 ('a')",
            True,
        )
    assert features(in_order([first, second], timezone=DENVER, **steps)) == LOCAL * 2

    earlier = in_order(first)
    assert "--timezone" in refusal(in_order, second, like=earlier, **steps).remedy
    assert features(in_order(second, like=earlier, timezone=DENVER, **steps)) == features(earlier)


@pytest.mark.slow
def test_a_child_keeps_the_timezone_that_it_was_given():
    parent = gbdtlaunch.train(table("naive"), rounds=1, threads=1)
    assert "--timezone" in refusal(gbdtlaunch.train, table("zoned"), from_=parent).remedy
    assert "--timezone" in refusal(gbdtlaunch.train, in_order(table("zoned")), from_=parent).cause
    child = gbdtlaunch.train(table("zoned"), from_=parent, timezone=DENVER, rounds=1, threads=1)
    model = gbdtlaunch.load(child)
    np.testing.assert_array_equal(model.transform(rows("zoned")), with_calendars(model, LOCAL))


def hour(batch):
    return batch.with_columns(hour=pl.col("a").dt.hour())


@pytest.mark.parametrize("steps", [*STEPS, {"steps": [hour]}])
@pytest.mark.parametrize(
    ("timezone", "expected"),
    [(None, IN_UTC), ("UTC", IN_UTC), ("Asia/Tokyo", [[19731, 12 * HOUR]])],
)
def test_a_child_on_its_parents_clock_keeps_the_zone_of_its_own_times(timezone, expected, steps):
    parent = in_order(table("zoned"), timezone=timezone, **steps)
    child = model_of(table("naive"), like=parent, timezone=DENVER, **steps)
    given = {"steps": steps["steps"]} if "steps" in steps else {}
    for data in (table("naive"), table("zoned"), rows("naive"), rows("zoned")):
        assert np.array(child.transform(data, **given))[0, :2].tolist() == expected[0]
    grandchild = in_order(table("naive"), like=child.path, **steps)
    assert features(grandchild)[0][:2] == expected[0]


def test_a_child_is_held_to_the_zone_of_a_column_that_a_step_consumed():
    steps = [lambda batch: hour(batch).drop("a")]
    parent = in_order(table("zoned"), steps=steps)
    assert "--timezone" in refusal(in_order, table("naive"), like=parent, steps=steps).remedy
    later = in_order(table("naive"), like=parent, steps=steps, timezone=DENVER)
    assert features(later) == features(parent) == [[3], [2]]


def test_a_released_model_takes_every_time_in_utc_as_it_did():
    model = model_of(table("naive"), released=True)
    assert_read_everywhere_as(model, rows("naive"), LOCAL)
    assert_read_everywhere_as(model, rows("zoned"), IN_UTC)
    error = refusal(gbdtlaunch.predict, model, table("zoned"), timezone=DENVER)
    assert "does not record" in error.cause


def test_a_plain_date_belongs_to_no_zone():
    days = ["2024-01-08", "2024-01-09T00:00:00Z"]
    for dataset in (in_order(write(with_column(cells))) for cells in (days, days[::-1])):
        plain = write(with_column(["2024-01-08"]), "plain.csv")
        assert replayed(dataset, plain)[0] == replayed(dataset, plain, timezone="Asia/Tokyo")[0]
        assert replayed(dataset, plain)[0] == [[19730]]
    dataset = in_order(write(with_column(["2024-01-08", "2024-01-09"])))
    assert "--timezone" in refusal(replayed, dataset, table("zoned")).remedy
    assert replayed(dataset, table("zoned"), timezone=DENVER)[0] == [[19730], [19912]]


def test_conditions_see_the_clock_of_the_timezone():
    for condition in ("a < '2024-01-08 21:00:00'", "a < '2024-01-09T04:00:00Z'"):
        cells = [*TIMES["zoned"], "2024-01-08T21:00:00-07:00", "2024-01-01T00:00:00-07:00"]
        kept = in_order(write(with_column(cells)), where=condition, timezone=DENVER)
        assert features(kept) == [LOCAL[0], [19723, 0]]


def test_the_latest_rows_are_held_out_in_the_hour_that_is_repeated():
    cells = ["00:10-06:00", "01:40-06:00", "01:50-06:00", "01:10-07:00"]
    data = write(with_column([f"2024-11-03T{cell}" for cell in cells]))
    dataset = in_order(data, timezone=DENVER, split_by="a", validation=0.25)
    assert [row[2] for row in numbers(dataset, "validation")] == [HOUR + 600]


@pytest.mark.parametrize(
    "zone", [DENVER, "Australia/Lord_Howe", "Africa/Casablanca", "Asia/Kolkata"]
)
def test_a_clock_agrees_with_python_around_every_change_of_a_year(zone):
    draw, start = random.Random(0), datetime.datetime(2024, 1, 1)
    seconds = [
        *range(0, 366 * 86_400, 1800),
        *(draw.randrange(-(2**32), 2**32) for _ in range(300)),
    ]
    times = [start + datetime.timedelta(seconds=each) for each in seconds]
    cells, local = pa.array([*times, None], pa.timestamp("ms")), ZoneInfo(zone)

    def converted(clock, is_zoned):
        return clock.converted(cells, np.full(len(cells), is_zoned)).to_pylist()

    def moved(source, target):
        found = (time.replace(tzinfo=source).astimezone(target) for time in times)
        return [*(time.replace(tzinfo=None) for time in found), None]

    assert converted(Clock(zone, zone), True) == moved(datetime.UTC, local)
    assert converted(Clock(zone, "UTC"), False) == moved(local, datetime.UTC)
    assert converted(Clock(zone, zone), False) == [*times, None]


def test_a_step_sees_the_same_hours_in_training_and_in_predict():
    def hour(batch):
        return batch.with_columns(hour=pl.col("a").dt.hour())

    for options, expected in (({}, IN_UTC), ({"timezone": DENVER}, LOCAL)):
        expected = [[day, second, second // HOUR] for day, second in expected]
        assert features(in_order(table("zoned"), steps=[hour], **options)) == expected
        model = model_of(table("zoned"), steps=[hour], **options)
        for given in (table("zoned"), rows("zoned")):
            np.testing.assert_array_equal(
                model.transform(given, steps=[hour]), with_calendars(model, expected)
            )


WITHOUT_ZONES = """
import json, sys, zoneinfo
sys.modules["tzdata"] = None
zoneinfo.reset_tzpath([])
sys.path.insert(0, "served/code")
import inference
print(inference.model_fn("served").encode(json.loads(sys.argv[1])).matrix.tolist())
"""


def test_an_exported_model_needs_no_database_of_zones():
    model = model_of(table("naive"), timezone=DENVER)
    exported = gbdtlaunch.export(model, "model.tar.gz", image_version=IMAGE)
    with tarfile.open(exported.archive) as archive:
        archive.extractall("served", filter="data")
    command = [sys.executable, "-I", "-c", WITHOUT_ZONES, json.dumps(rows("zoned"))]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert found == with_calendars(model, LOCAL)
