"""Where predictions are written: the format of a name, one writer a folder, and a full disk."""

import resource
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gbdtlaunch
from gbdtlaunch.models.predicting.parts import PartFolder
from tests.support import refusal

CLASSES = ["01", "02", "1.10"]


@pytest.fixture
def run():
    x = np.arange(3000) % 3
    pd.DataFrame({"label": np.take(CLASSES, x), "x": x}).to_parquet("t.parquet")
    return gbdtlaunch.train("t.parquet", rounds=1, shards=1)


def test_a_name_gets_its_own_format_or_is_refused_and_classes_stay_text(run):
    for name in ("p.pq", "p.PARQUET", "p.csv", "p.2024-06", "parts/", "parts.pq/"):
        result = gbdtlaunch.predict(run, "t.parquet", out=name)
        assert sorted(set(result.to_pandas().prediction)) == CLASSES
        file = next(Path(name).glob("part-*")) if name.endswith("/") else Path(name)
        assert file.read_bytes().startswith(b"PAR1") == ("q" in name.lower())
    for name in ("p.feather", "p.arrow", "p.ndjson", "p.csv.bz2", "p.zip", "p.ORC", "p.avro/"):
        assert ".parquet" in refusal(gbdtlaunch.predict, run, "t.parquet", out=name).remedy


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_predict_into_a_folder_that_is_being_written_is_refused(
    run, monkeypatch, overwrite
):
    write, refusals = PartFolder.write, []

    def write_after_another_tried(*arguments):
        monkeypatch.setattr(PartFolder, "write", write)
        options = {"out": "out/", "overwrite": overwrite}
        refusals.append(refusal(gbdtlaunch.predict, run, "t.parquet", **options))
        write(*arguments)

    monkeypatch.setattr(PartFolder, "write", write_after_another_tried)
    assert len(gbdtlaunch.predict(run, "t.parquet", out="out/").to_polars()) == 3000
    assert "another command" in refusals[0].cause
    assert [path.name for path in Path("out").glob("_*")] == ["_SUCCESS"]


@pytest.mark.parametrize("out", ["out/", "out.parquet/", "out.csv", "out.parquet"])
def test_a_full_disk_is_blamed_on_the_output(run, out):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        error = refusal(gbdtlaunch.predict, run, "t.parquet", out=out)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert Path(error.place) == Path(out).absolute()
    assert not Path(out).exists()
