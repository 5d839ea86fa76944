"""How long `Model.predict` takes for one row of 20 mixed columns, beside plain XGBoost.

python -m experiments.speed.row_latency [CALLS]
"""

import datetime
import os
import statistics
import sys
import tempfile
import time

import numpy as np
import polars as pl

import gbdtlaunch

ROWS, ROUNDS = 5000, 100


def mixed_table() -> pl.DataFrame:
    """Nine floats, three integers, five categories, two booleans and a date."""
    random = np.random.default_rng(0)
    columns = {f"amount{n}": random.normal(size=ROWS).round(3) for n in range(9)}
    columns |= {f"visits{n}": random.poisson(4, ROWS) for n in range(3)}
    words = [f"word{n}" for n in range(30)]
    columns |= {f"kind{n}": random.choice(words, ROWS) for n in range(5)}
    columns |= {f"flag{n}": random.random(ROWS) < 0.3 for n in range(2)}
    columns["since"] = np.datetime64("2024-01-01") + random.integers(700, size=ROWS)
    signal = columns["amount0"] + columns["flag0"] + random.normal(size=ROWS)
    return pl.DataFrame(columns | {"label": np.where(signal > 0.5, "left", "stayed")})


def report(name: str, call, rows: list) -> None:
    call(rows[0])
    times, began_cpu = [], time.thread_time()
    for row in rows:
        began = time.perf_counter()
        call(row)
        times.append(1000 * (time.perf_counter() - began))
    cpu, slow = 1000 * (time.thread_time() - began_cpu) / len(rows), np.quantile(times, 0.99)
    print(f"{name:36} median {statistics.median(times):5.2f} ms, 99% {slow:5.2f}, CPU {cpu:5.2f}")


def main(calls: int) -> None:
    table = mixed_table()
    with tempfile.TemporaryDirectory() as os.environ["GBDTLAUNCH_HOME"]:
        model = gbdtlaunch.load(gbdtlaunch.train(table, rounds=ROUNDS, threads=1))
    rows = table.drop("label").sample(calls, with_replacement=True, seed=0).to_dicts()

    def with_dates(spell) -> list[dict]:
        return [row | {"since": spell(row["since"])} for row in rows]

    def answer(row: dict) -> list[dict]:
        return model.predict(row).to_dicts()

    report("Python values", answer, rows)
    report("JSON values, with ISO dates", answer, with_dates(datetime.date.isoformat))
    # A lone date whose day could be a month is refused, as the training dates were not text.
    report("JSON values, with 28/12/2024", answer, with_dates("28/{:%m/%Y}".format))
    report("Text in every cell", answer, [{k: str(v) for k, v in row.items()} for row in rows])
    shape = calls, 1, model.booster.num_features()
    numbers = list(np.random.default_rng(0).random(shape, np.float32))
    model.booster.set_param({"nthread": 1})
    report("XGBoost alone, on an encoded row", model.booster.inplace_predict, numbers)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000)
