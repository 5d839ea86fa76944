"""Compare the default calendar features with none, and with columns made by hand.

    python -m experiments.calendars vic_elec.rda

The file is `data/vic_elec.rda` of the R package tsibbledata: Victoria's electricity demand by the
half hour, from 2012 to 2014. Reading it needs `pip install pyreadr`. Each model learns three
quantiles from the first two years, and is scored on the third.
"""

import sys
import tempfile
from contextlib import chdir

import pandas as pd
import pyreadr
from sklearn.metrics import mean_pinball_loss

import gbdtlaunch

ZONE, QUANTILES = "Australia/Melbourne", [0.1, 0.5, 0.9]


def pinball_loss(table: pd.DataFrame, is_past: pd.Series, **options) -> float:
    params = {"objective": "reg:quantileerror", "quantile_alpha": QUANTILES, "eta": 0.1}
    run = gbdtlaunch.train(table[is_past], label="Demand", rounds=300, params=params, **options)
    future = table[~is_past]
    found = gbdtlaunch.predict(run, future).to_pandas()
    losses = [
        mean_pinball_loss(future.Demand, found[f"prediction_{q}"], alpha=q) for q in QUANTILES
    ]
    return sum(losses) / len(losses)


def main() -> None:
    table = pyreadr.read_r(sys.argv[1])["vic_elec"].drop(columns="Date")
    table["Time"] = table.Time.dt.tz_localize("UTC")
    local = table.Time.dt.tz_convert(ZONE).dt
    by_hand = table.assign(
        hour=local.hour + local.minute / 60,
        weekday=local.day_of_week,
        month=local.month,
        yearday=local.day_of_year,
    )
    cases = {
        "--type Time=date": (table, {"timezone": ZONE, "types": {"Time": "date"}}),
        "The default, in UTC": (table, {}),
        "The default, with --timezone": (table, {"timezone": ZONE}),
        "By hand, beside the date": (by_hand, {"timezone": ZONE, "types": {"Time": "date"}}),
        "By hand, without the date": (by_hand, {"drop": "Time"}),
    }
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, (rows, options) in cases.items():
            print(f"{name:32}{pinball_loss(rows, local.year < 2014, **options):6.1f}", flush=True)


if __name__ == "__main__":
    main()
