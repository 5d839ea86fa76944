"""The manual's nightly loop ships good models, and no others."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import gbdtlaunch
from experiments.next_day import nightly
from experiments.tables.flight_log import write_log
from tests.support import REPOSITORY

FLIPPED = (1 - pl.col("late")).alias("late")


def flights(rows=9 * 480):
    random = np.random.default_rng(0)
    numbers = random.integers(20, size=rows)
    return pl.DataFrame(
        {
            "scheduled": np.datetime64("2013-01-01", "ms") + np.arange(rows) * 180_000,
            "flight": [f"UA{number}" for number in numbers],
            "plane": [f"N{number}" for number in random.integers(20, size=rows)],
            "origin": random.choice(["EWR", "JFK"], rows),
            "miles": random.integers(1, 4, rows) * 500,
            "late": (random.random(rows) < np.where(numbers % 2, 0.9, 0.1)).astype(int),
        }
    )


def rewrite(path, change):
    pl.read_csv(path).with_columns(change).write_csv(path)


def test_the_manual_shows_the_script():
    assert Path(nightly.__file__).read_text() in (REPOSITORY / "docs/guide.md").read_text()


@pytest.mark.slow
def test_wrong_days_are_not_trained_on_and_a_bad_model_is_not_promoted(monkeypatch, tmp_path):
    write_log(flights(), Path.cwd(), date(2013, 1, 5))
    monkeypatch.setattr(nightly, "MARGIN", 0.1)  # for days of few rows
    store = str(tmp_path / "store")

    def night(day):
        """The exit status, and the version that scored the day."""
        monkeypatch.setenv("GBDTLAUNCH_HOME", str(tmp_path / "home"))
        status = nightly.night(date(2013, 1, day), store)
        shutil.rmtree(tmp_path / "home")
        truth, scores = (pl.read_csv(f"{each}/2013-01-0{day}.csv") for each in ("landed", "scores"))
        assert roc_auc_score(truth["late"], scores["probability_1"]) > 0.8
        return status, gbdtlaunch.models(to=store)[0].version

    assert night(5) == (0, 1)
    rewrite("landed/2013-01-05.csv", pl.col("miles") * 1609)
    assert night(6) == (3, 1)
    rewrite("landed/2013-01-06.csv", FLIPPED)
    assert night(7) == (3, 1)
    assert night(8) == (0, 2)
    comparison = Path("reports/2013-01-08.html").read_text()
    assert night(8) == (0, 2)  # a retry
    assert Path("reports/2013-01-08.html").read_text() == comparison
    accepted = sorted(Path("accepted").iterdir())
    assert [int(day.stem[-2:]) for day in accepted] == [1, 2, 3, 4, 7]
    for day in accepted:
        rewrite(day, FLIPPED)
    assert night(9) == (3, 2)
