from dataclasses import replace

import pytest

from gbdtlaunch.common.plotting import series_style
from gbdtlaunch.studies.sweep import plots, table
from gbdtlaunch.studies.sweep.points import Point, with_repeats_merged, with_speedups
from gbdtlaunch.studies.sweep.recommendation import recommend


def point(instances, seconds, factor=1, shared=False, resumed=False):
    state = "completed" if seconds else "failed"
    return Point(factor, instances, state, shared, resumed, seconds, loss=seconds and 0.5)


@pytest.mark.parametrize(
    ("points", "instances"),
    [
        ([point(1, 100), point(2, 60), point(4, 40)], 4),
        ([point(1, 100), point(2, 43.9), point(4, 40)], 2),
        ([point(1, 100), point(2, 44.1), point(4, 40)], 4),
        ([point(1, 10), point(2, 30)], 1),
        ([point(1, 10), point(2, 30), point(1, 90, factor=8), point(2, 50, factor=8)], 2),
        ([point(1, 100), point(2, 9, resumed=True), point(4, 9, shared=True), point(8, None)], 1),
        ([point(4, 10, shared=True)], None),
    ],
)
def test_the_fewest_instances_near_the_fastest_fair_time_are_recommended(points, instances):
    assert recommend(points).instances == instances


def test_speedups_compare_fair_points_within_a_factor():
    points = [point(2, 90), point(4, 60), point(8, 10, shared=True), point(2, 400, factor=4)]
    compared = [(p.speedup, p.efficiency) for p in with_speedups(points)]
    assert compared == [(1, 1), (1.5, 0.75), (None, None), (1, 1)]


def test_shared_cores_and_failures_are_marked_in_the_table_and_the_plots():
    points = with_speedups([point(1, 9), point(2, None), point(4, 3, shared=True)])
    _, alone, failed, shared, note = table.as_text(points, "train-rmse").splitlines()
    assert "*" not in alone
    assert "failed" in failed
    assert shared.split()[0] == "4*"
    assert "x" not in shared
    assert "not a cluster's speed" in note

    figure = plots.figures(points, "train-rmse")["time"]
    markers = [line for line in figure.axes[0].lines if line.get_marker() == "o"]
    assert [marker.get_markerfacecolor() for marker in markers] == [series_style(0)[0], "white"]
    assert "shared cores" in figure.legends[0].get_texts()[-1].get_text()


def test_repeats_give_a_median_and_a_spread_without_the_resumed_ones():
    runs = [point(2, 10), point(2, 30), point(2, 11), point(2, 1, resumed=True), point(2, None)]
    [merged] = with_repeats_merged(runs)
    assert (merged.total_seconds, merged.fastest_seconds, merged.slowest_seconds) == (11, 10, 30)
    assert (merged.repeats, merged.resumed) == (3, False)


def test_a_users_text_stays_text_in_the_page_the_csv_and_the_plots():
    points = [replace(point(1, 9), variant="=1+1 <i> $\\oops$", predicted_seconds=8)]
    assert ",'=1+1" in table.as_csv(points)
    assert "=1+1 &lt;i&gt;" in table.as_html(points, "loss")
    assert all(figure.png() for figure in plots.figures(points, "loss").values())
