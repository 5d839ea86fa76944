"""Speed and memory beside the peers: `python -m experiments.speed.numeric_csv.benchmark [PART...]`.

docs/benchmarks.md names the peers to install. It needs Linux and 15 GB of disk.
"""

import json
import sys
from itertools import product
from pathlib import Path
from statistics import median

from experiments.harness.minio_server import BUCKET, minio
from experiments.harness.timing import (
    GBDTLAUNCH,
    MB,
    OUT,
    fashion,
    judge,
    measure,
    race,
    repeat_count,
    repeated,
    script,
    tall,
)

SPLIT = 'split -l $(( ($(wc -l < "$0") + 7) / 8 )) "$0" "$1"/'


def shell(line: str, table: Path) -> list[object]:
    """$0 is the table, and $1 an empty folder."""
    return ["sh", "-c", line, table, OUT]


def shard_speed() -> None:
    """Shard Fashion-MNIST x8 (1 GiB) in 8."""
    table = fashion(8)
    ours, coreutils, qsv, polars, floor = race(
        {
            "gbdtlaunch shard": [GBDTLAUNCH, "shard", table, "--shards", 8],
            "wc -l + split -l": shell(SPLIT, table),
            "qsv split": ["qsv", "split", "--no-headers", "--chunks", 8, OUT, table],
            "polars read + write": script("speed.numeric_csv.peers", "polars_split", table, 8, OUT),
            "hash and copy, no checks": script(
                "speed.numeric_csv.peers", "bare_split", table, 8, OUT
            ),
        },
        repeats=repeat_count(5),
    ).values()
    judge("time over qsv's", ours / qsv, 1)
    judge("time over polars'", ours / polars, 0.25)
    print(f"  => hashing and copying alone, over polars': {floor / polars:.2f}")
    judge("time over split's (an aim)", ours / coreutils, 2)


def shard_memory() -> None:
    """Peak memory while sharding, and at ten times the rows."""
    for small in (fashion(1), tall(1_000_000)):
        peaks = []
        for table in (small, repeated(small, 10)):
            peaks.append(measure([GBDTLAUNCH, "shard", table, "--shards", 8]).peak_bytes / MB)
            print(f"  {table.name:34} {peaks[-1]:6.0f} MB")
        judge("peak in MB", max(peaks), 400)
        judge("growth", peaks[1] / peaks[0], 1.1)


def upload_speed() -> None:
    """Shard Fashion-MNIST x8 (1 GiB) in 8 and upload it to MinIO on loopback."""
    table = fashion(8)
    with minio() as (endpoint, empty_bucket):
        ours, aws, _ = race(
            {
                "gbdtlaunch shard --to": [
                    GBDTLAUNCH,
                    "shard",
                    table,
                    "--shards",
                    8,
                    "--to",
                    BUCKET,
                ],
                "split + aws s3 cp": shell(f"{SPLIT} && aws s3 cp --recursive $1 {BUCKET}", table),
                "split + s5cmd": shell(
                    f"{SPLIT} && s5cmd --endpoint-url {endpoint} cp $1/ {BUCKET}/", table
                ),
            },
            repeats=repeat_count(5),
            before_each=empty_bucket,
        ).values()
    judge("time over aws's", ours / aws, 1.5)


def train_speed() -> None:
    """2,000,000 x 28 floats, from CSV to a 20-round model."""
    table = tall(2_000_000)
    train = [GBDTLAUNCH, "train", table, "--instances", 2, "--threads", 1, "--rounds", 20]
    peers = {
        f"{name}, {style}": (
            script("speed.numeric_csv.peers", peer, table, 20, OUT, style),
            at_most,
        )
        for name, peer, at_most in [
            ("xgboost.dask", "dask_train", 0.5),
            ("pandas", "pandas_train", 0.9),
        ]
        for style in ("plain", "tuned")
    }
    commands = {name: command for name, (command, _) in peers.items()}
    seconds = race({"gbdtlaunch train": train, **commands}, repeats=repeat_count(5))
    for name, (_, at_most) in peers.items():
        judge(f"time over {name}", seconds["gbdtlaunch train"] / seconds[name], at_most)


def second_load() -> None:
    """The load of a Dataset that was trained on before, over that of the first time."""
    for table, format in product((tall(2_000_000), fashion(1)), ("csv", "binary")):
        loads = []
        for _ in range(repeat_count()):
            measure([GBDTLAUNCH, "shard", table, "--shard-format", format])
            train = [GBDTLAUNCH, "train", "--instances", 2, "--threads", 1, "--rounds", 1, "--json"]
            runs = (json.loads(measure(train, keep_workspace=True).output) for _ in range(2))
            loads.append([run["seconds"]["load"] for run in runs])
        first, second = map(median, zip(*loads, strict=True))
        print(f"  {table.name} in {format} shards: {first:.2f} s, and then {second:.2f} s")
        judge("second over first", second / first, 0.7)


def worker_peak(*arguments: object) -> float:
    command = [GBDTLAUNCH, "train", *arguments, "--threads", 1, "--rounds", 2, "--json"]
    return max(use["peak_memory_bytes"] for use in json.loads(measure(command).output)["workers"])


def worker_memory() -> None:
    """A worker's peak memory as its rows grow."""
    for missing_share in (0, 0.05):
        peaks = []
        for rows in (1_000_000, 2_000_000, 4_000_000, 8_000_000):
            table = tall(rows, missing_share)
            bare = measure(
                script("speed.numeric_csv.peers", "bare_xgboost", table.with_suffix(".f32"), 29, 2)
            )
            peaks.append((worker_peak(table) / MB, bare.peak_bytes / MB))
            ours, theirs = peaks[-1]
            print(f"  {table.name:26} {ours:5.0f} MB, bare XGBoost {theirs:5.0f} MB")
        (our_first, their_first), *_, (our_last, their_last) = peaks
        judge("worst peak over bare's", max(ours / theirs for ours, theirs in peaks), 1.15)
        judge("growth over bare's", (our_last - our_first) / (their_last - their_first), 1.15)

    cells = 60_000 * 784
    one, eight = (worker_peak(fashion(copies)) for copies in (1, 8))
    print(f"  Fashion-MNIST x1 {one / MB:.0f} MB, x8 {eight / MB:.0f} MB")
    judge("bytes for each added cell", (eight - one) / (7 * cells), 4)
    judge("bytes a cell at x8, all told", eight / (8 * cells), 4)


def help_speed() -> None:
    """Start-up of the command."""
    [seconds] = race({"gbdtlaunch --help": [GBDTLAUNCH, "--help"]}, repeats=11).values()
    judge("seconds", seconds, 0.4)


if __name__ == "__main__":
    parts = (
        shard_speed,
        shard_memory,
        upload_speed,
        train_speed,
        second_load,
        worker_memory,
        help_speed,
    )
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"No part {', '.join(unknown)}. The parts are {', '.join(by_name)}.")
    for name in sys.argv[1:] or by_name:
        print(by_name[name].__doc__)
        by_name[name]()
