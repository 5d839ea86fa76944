"""Preparing a table with text in it: `python -m experiments.speed.messy.benchmark [ROWS]`.

By default it has 3,000,000 rows. At ten times that, it needs Linux and 15 GB of disk.
"""

import sys
from pathlib import Path

from experiments.harness.timing import GBDTLAUNCH, MB, OUT, SCRATCH, judge, measure, race, script

SHARDS = 8


def messy(rows: int) -> Path:
    if not (path := SCRATCH / f"messy-{rows}.csv").exists():
        measure(script("tables.messy", rows, path))
    return path


def shard(table: Path) -> list[object]:
    return [GBDTLAUNCH, "shard", table, "--shards", SHARDS]


def speed(rows: int) -> None:
    table = messy(rows)
    print(f"Shard {rows:,} rows ({table.stat().st_size / MB:.0f} MB) in {SHARDS}.")
    ours, pandas, polars = race(
        {
            "gbdtlaunch shard": shard(table),
            "pandas script": script("speed.messy.peers", "pandas", table, SHARDS, OUT),
            "polars script, in memory": script("speed.messy.peers", "polars", table, SHARDS, OUT),
        },
    ).values()
    judge("time over pandas'", ours / pandas, 0.25)
    judge("time over polars'", ours / polars, 1.5)


def memory(rows: int) -> None:
    print("Peak memory while sharding, and at ten times the rows.")
    peaks = []
    for table in (messy(rows), messy(10 * rows)):
        peaks.append(measure(shard(table)).peak_bytes / MB)
        print(f"  {table.name:34} {peaks[-1]:6.0f} MB")
    judge("peak in MB", max(peaks), 1000)
    judge("growth", peaks[1] / peaks[0], 1.1)


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 3_000_000
    speed(rows)
    memory(rows)
