"""Encoding ids beside scikit-learn's TargetEncoder.

    python -m experiments.speed.ids.benchmark [ROWS]

The click log is generated, with 1,500,000 rows by default. Both sides prepare the same Parquet
file. Then one XGBoost script trains on each side's features, and scores a later log.
"""

import sys
from pathlib import Path

from experiments.harness.timing import GBDTLAUNCH, MB, OUT, SCRATCH, judge, measure, script

IDS = ("user", "ad", "site")


def log(rows: int, day: int) -> Path:
    if not (path := SCRATCH / f"id-log-{rows}-{day}.parquet").exists():
        measure(script("speed.ids.peers", "log", rows, day, path))
    return path


def shard(rows: int, ids: tuple[str, ...]) -> list[object]:
    types = [word for name in ids for word in ("--type", f"{name}=target")]
    unused = [] if "noise" in ids else ["--drop", "noise"]
    files = [log(rows, 0), "--validation", log(rows, 1), "--shard-format", "binary"]
    return [GBDTLAUNCH, "shard", *files, *types, *unused]


def prepared(name: str, command: list[object]) -> tuple[float, float]:
    """The seconds that the command takes, and the AUC that its features give."""
    run = measure(command)
    auc = float(measure(script("speed.ids.peers", "auc", OUT), keep_workspace=True).output)
    print(f"  {name:34} {run.seconds:6.2f} s {run.peak_bytes / MB:6.0f} MB   AUC {auc:.4f}")
    return run.seconds, auc


def speed_and_auc(rows: int) -> None:
    print(f"Encode {len(IDS)} columns of ids in {rows:,} rows, and a fifth as many later ones.")
    seconds, auc = prepared("gbdtlaunch shard", shard(rows, IDS))
    peer = script("speed.ids.peers", "encode", log(rows, 0), log(rows, 1), OUT, *IDS)
    their_seconds, their_auc = prepared("pandas and TargetEncoder", peer)
    _, noisy_auc = prepared("gbdtlaunch, with ids of pure noise", shard(rows, (*IDS, "noise")))
    judge("time over TargetEncoder's", seconds / their_seconds, 1)
    judge("AUC below TargetEncoder's, in thousandths", 1000 * (their_auc - auc), 10)
    judge("AUC lost to noise, in thousandths", 1000 * (auc - noisy_auc), 10)


def memory(size: int) -> None:
    print("Peak memory of a target encoding, with more rows and with more ids.")
    for rows, ids in ((2 * size, size // 15), (8 * size, size // 15), (8 * size, 8 * size)):
        if not (path := SCRATCH / f"id-turns-{rows}-{ids}.parquet").exists():
            measure(script("speed.ids.peers", "turns", rows, ids, path))
        run = measure([GBDTLAUNCH, "shard", path, "--type", "user=target"])
        name = f"{rows:,} rows, {ids:,} ids"
        print(f"  {name:34} {run.seconds:6.2f} s {run.peak_bytes / MB:6.0f} MB")


if __name__ == "__main__":
    rows = int(sys.argv[1]) if sys.argv[1:] else 1_500_000
    speed_and_auc(rows)
    memory(rows)
