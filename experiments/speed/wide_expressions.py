"""What --where and --derive add on a wide table: `python -m experiments.speed.wide_expressions`.

It prints the CPU time of whole processes, beside a polars script that does the same in memory.
"""

import os
import statistics
import sys

from experiments.harness.timing import GBDTLAUNCH, OUT, SCRATCH, measure, repeat_count, script

ROWS, COLUMNS = 2000, 2000
CONDITION, EXPRESSION = "x1 > -1", "x1 * x2"
TABLE = SCRATCH / f"wide-{ROWS}-{COLUMNS}.csv"


def write_table() -> None:
    import numpy as np
    import polars as pl

    draw, names = np.random.default_rng(0), [f"x{number}" for number in range(COLUMNS)]
    table = pl.DataFrame(draw.normal(size=(ROWS, COLUMNS)).round(4), names)
    table.with_columns(label=draw.integers(0, 2, ROWS)).write_csv(TABLE)


def with_polars() -> None:
    import polars as pl

    table = pl.read_csv(TABLE).with_columns(new=pl.sql_expr(EXPRESSION))
    table.filter(pl.sql_expr(CONDITION)).write_csv(OUT / "shard.csv", include_header=False)


def cpu_seconds(command: list[object]) -> float:
    before = os.times()
    measure(command)
    after = os.times()
    return (
        after.children_user + after.children_system - before.children_user - before.children_system
    )


def compare() -> None:
    if not TABLE.exists():
        measure(script("speed.wide_expressions", "table"))
    shard: list[object] = [GBDTLAUNCH, "shard", TABLE, "--shards", 4]
    commands = {
        "shard": shard,
        "shard --where": [*shard, "--where", CONDITION],
        "shard --derive": [*shard, "--derive", f"new={EXPRESSION}"],
        "polars script, both": script("speed.wide_expressions", "polars"),
    }
    rounds = [list(map(cpu_seconds, commands.values())) for _ in range(repeat_count())]
    print(f"CPU time for {ROWS:,} rows of {COLUMNS:,} columns.")
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"  {name:24} {statistics.median(times):6.2f} s")


if __name__ == "__main__":
    {"table": write_table, "polars": with_polars, "": compare}["".join(sys.argv[1:])]()
