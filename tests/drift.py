"""A table of payments for the tests of drift."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

IDS = {"label": "label", "types": {"user": "target", "device": "count"}}


def payments(rows, seed, first_day=0, days=28):
    random = np.random.default_rng(seed)
    seconds = np.sort(random.integers(first_day * 86_400, (first_day + days) * 86_400, rows))
    amount, code = random.lognormal(3, 1, rows), np.minimum(random.geometric(0.4, rows), 8)
    columns = {
        "label": (np.log(amount) + (code == 1) + random.logistic(size=rows) / 2 > 4.5).astype(int),
        "time": [datetime(2024, 1, 1) + timedelta(seconds=each) for each in seconds.tolist()],
        "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 90, rows)),
        "amount": amount,
        "code": [f"c{each}" for each in code],
        "user": [f"user-{each}" for each in random.zipf(1.3, rows) % 2_000],
        "device": random.integers(0, 1_000, rows),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def times_100(table):
    return table.with_columns(pl.col("amount") * 100)


def moved(result):
    return [each["column"] for each in result.drift if each["drifted"]]
