"""The table path beside its peers: `python -m experiments.speed.parquet.benchmark [PART...]`.

It needs Linux and 10 GB of disk.
"""

import json
import shutil
import sys
from pathlib import Path

from experiments.harness.timing import (
    GBDTLAUNCH,
    MB,
    OUT,
    SCRATCH,
    fashion,
    judge,
    measure,
    race,
    script,
    tall,
)
from experiments.speed.messy.benchmark import messy


def made(name: str, *arguments: object) -> Path:
    if not (path := SCRATCH / name).exists():
        measure(script("tables.typed", *arguments, path))
    return path


def tables() -> dict[Path, int]:
    """Each as Parquet, with the rounds to train."""
    rounds = {tall(2_000_000): 20, messy(1_000_000): 20, fashion(1): 2}
    return {made(f"{csv.stem}.parquet", "as_parquet", csv): each for csv, each in rounds.items()}


def shard(table: Path, *options: object) -> list[object]:
    return [GBDTLAUNCH, "shard", table, "--shards", 8, *options]


def train(table: Path, rounds: int, instances: int = 2) -> list[object]:
    cluster = ["--instances", instances, "--threads", 2 // instances]
    return [GBDTLAUNCH, "train", table, *cluster, "--rounds", rounds, "--json"]


def trained(table: Path, rounds: int, *options: object) -> Path:
    if not (model := SCRATCH / f"{table.stem}.ubj").exists():
        status = json.loads(measure([*train(table, rounds, 1), *options]).output)
        shutil.copy(status["model"], model)
    return model


def parquet_to_model() -> None:
    for table, rounds in tables().items():
        print(f"{table.name} to a model of {rounds} rounds.")
        asked = table, rounds, OUT / "model.ubj"
        commands = {
            "gbdtlaunch train, 1 instance": train(table, rounds, 1),
            "gbdtlaunch train, 2 instances": train(table, rounds),
            "polars + xgboost": script("speed.parquet.peers", "train", *asked),
            "the script on 2 processes": script("speed.parquet.peers", "train_on_two", *asked),
        }
        on_one, on_two, theirs, divided = race(commands).values()
        judge("time on 1 instance over the script's", on_one / theirs, 1.2)
        judge("time on 2 instances over the script's", on_two / theirs, 1.2)
        print(f"  XGBoost's own cost of dividing the rows: {divided / theirs:.2f}")


def predict() -> None:
    for table, rounds in tables().items():
        print(f"{table.name} to predictions in Parquet.")
        if not (peer := SCRATCH / f"{table.stem}-peer.ubj").exists():
            measure(script("speed.parquet.peers", "train", table, rounds, peer))
        outs = SCRATCH / "ours.parquet", SCRATCH / "theirs.parquet"
        commands = {
            "gbdtlaunch predict": [
                GBDTLAUNCH,
                "predict",
                trained(table, rounds),
                table,
                "--out",
                outs[0],
            ],
            "polars + xgboost": script("speed.parquet.peers", "predict", table, peer, outs[1]),
        }
        ours, theirs = race(commands).values()
        judge("time over the script's", ours / theirs, 1.3)
        losses = (
            float(measure(script("speed.parquet.peers", "loss", table, out)).output) for out in outs
        )
        print("  log loss: ours {:.4f}, the script's {:.4f}".format(*losses))


def shard_again() -> None:
    for table in (*tables(), tall(2_000_000)):
        first, again = measure(shard(table)), measure(shard(table), keep_workspace=True)
        print(f"{table.name}: {first.seconds:.2f} s, and {again.seconds:.2f} s again.")
        judge("again over first", again.seconds / first.seconds, 0.2)


def width() -> None:
    for suffix in ("csv", "parquet"):
        print(f"1,000 rows of {suffix}.")
        inputs = {n: made(f"wide-{n}.{suffix}", "table", 1000, n, 2) for n in (1000, 10_000)}
        few, many = race({f"{n:,} columns": shard(t) for n, t in inputs.items()}).values()
        judge("time at ten times the columns", many / few, 12)


def small_files() -> None:
    for suffix in ("csv", "parquet"):
        folder = made(f"parts.{suffix}", "parts", 3000)
        [seconds] = race({f"3,000 files of {suffix}": shard(folder)}).values()
        judge("ms a file, start-up included", seconds / 3, 3)


def many_classes() -> None:
    model = trained(made("classes.parquet", "table", 3000, 10, 1000), 1, "--task", "multiclass")
    for rows in (10_000, 100_000):
        table = made(f"classes-{rows}.parquet", "table", rows, 10, 1000)
        used = measure([GBDTLAUNCH, "predict", model, table, "--out", OUT / "scores.parquet"])
        judge(f"peak in MB, predicting 1,000 classes for {rows:,} rows", used.peak_bytes / MB, 500)


def memory() -> None:
    for suffix in ("csv", "parquet"):
        inputs = (made(f"long-{n}.{suffix}", "table", n, 28, 2) for n in (1_000_000, 10_000_000))
        few, many = (measure(shard(t, "--shard-format", "binary")).peak_bytes / MB for t in inputs)
        print(f"Binary shards of {suffix}: {few:.0f} MB, and {many:.0f} MB at ten times the rows.")
        judge("growth", many / few, 1.1)


if __name__ == "__main__":
    parts = (parquet_to_model, predict, shard_again, width, small_files, many_classes, memory)
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
