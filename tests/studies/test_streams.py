"""A sweep reads a stream once, or refuses before it reads any of it."""

import os

import pyarrow as pa
import pytest

import gbdtlaunch
from gbdtlaunch.api.launching import plan_sweep
from tests.support import refusal

TABLE = pa.table({"y": [0, 1] * 50, "x": range(100)})


def test_varying_a_data_option_refuses_an_arrow_stream_and_leaves_it_unread():
    stream = TABLE.to_reader()
    refused = refusal(gbdtlaunch.sweep, stream, vary={"data.seed": [1, 2]})
    assert "read more than once" in refused.cause
    assert stream.read_all() == TABLE


@pytest.mark.parametrize("source", ["-", "pipe"])
def test_varying_a_data_option_refuses_a_pipe(source):
    os.mkfifo("pipe")
    refused = refusal(gbdtlaunch.sweep, source, vary={"data.seed": [1, 2]})
    assert "read more than once" in refused.cause


@pytest.mark.parametrize(
    ("table", "key"), [(TABLE, "data.seed"), (TABLE.to_reader(), "model.rounds")]
)
def test_a_frame_may_vary_in_its_data_and_a_stream_in_its_model(table, key):
    planned = plan_sweep(table, {"vary": {key: [1, 2]}, "instances": [1]}, {"shards": 1})
    assert [plan.dataset.rows for plan in planned.plans] == [100, 100]
