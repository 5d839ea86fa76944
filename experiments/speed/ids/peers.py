"""The parts of the benchmark that load libraries, run as `peers.py PART ...`.

log ROWS DAY FILE              generate a click log; a day after day 0 has a fifth of the rows
turns ROWS IDS FILE            generate a table in which so many ids take turns
encode TRAIN TEST FOLDER IDS   what `gbdtlaunch shard` replaces; it writes the same kind of shards
auc FOLDER                     train on the shards there, and print the validation AUC
"""

import json
import sys
from pathlib import Path

import numpy as np


def log(rows: str, day: str, path: str) -> None:
    """A few ids of each column have most of the rows. Users are text, and ads 63-bit integers."""
    import polars as pl

    world, random = np.random.default_rng(0), np.random.default_rng([1, int(day)])
    size = int(rows) // (5 if int(day) else 1)
    numbers = random.normal(size=(3, size)).astype(np.float32)
    margin, columns = 0.5 * numbers[0] + 0.3 * numbers[1] * numbers[2] - 2.5, {}
    for name, rows_each, effect in (
        ("user", 3, 1),
        ("ad", 30, 0.7),
        ("site", 300, 0.5),
        ("noise", 4, 0),
    ):
        ids = max(2, int(rows) // rows_each)
        drawn = (ids * random.random(size) ** 2.5).astype(np.int64)
        margin = margin + world.normal(scale=effect, size=ids)[drawn]
        columns[name] = world.integers(2**63, size=ids)[drawn] if name == "ad" else drawn
    clicks = (random.logistic(size=size) < margin).astype(np.int8)
    frame = pl.DataFrame(
        {"label": clicks, **columns, **{f"x{n}": x for n, x in enumerate(numbers)}}
    )
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    frame.with_columns(user=pl.format("u{}", "user")).write_parquet(path)


def turns(rows: str, ids: str, path: str) -> None:
    import polars as pl

    row = pl.int_range(int(rows))
    pl.select(label=row.hash() % 2, user=row % int(ids)).write_parquet(path)


def encode(train: str, test: str, folder: str, *ids: str) -> None:
    import pandas as pd
    from sklearn.preprocessing import TargetEncoder

    encoder, names = TargetEncoder(target_type="binary"), list(ids)
    for channel, path in (("train", train), ("validation", test)):
        frame = pd.read_parquet(path, columns=["label", *names, "x0", "x1", "x2"])
        if channel == "train":
            frame[names] = encoder.fit_transform(frame[names], frame["label"])
        else:
            frame[names] = encoder.transform(frame[names])
        Path(folder, channel).mkdir()
        frame.to_numpy(np.float32).tofile(Path(folder, channel, "part-00000.f32"))
    Path(folder, "manifest.json").write_text(json.dumps({"encoding": {"inputs": list(frame)[1:]}}))


def auc(folder: str) -> None:
    import xgboost

    [manifest] = Path(folder).rglob("manifest.json")
    width = 1 + len(json.loads(manifest.read_text())["encoding"]["inputs"])

    def matrix(channel: str) -> xgboost.DMatrix:
        parts = sorted(manifest.parent.glob(f"{channel}/*.f32"))
        rows = np.concatenate([np.fromfile(part, "<f4") for part in parts]).reshape(-1, width)
        return xgboost.DMatrix(rows[:, 1:], rows[:, 0])

    params = {"objective": "binary:logistic", "eval_metric": "auc", "max_depth": 5, "eta": 0.2}
    print(xgboost.train(params, matrix("train"), 40).eval(matrix("validation")).split(":")[-1])


if __name__ == "__main__":
    {"log": log, "turns": turns, "encode": encode, "auc": auc}[sys.argv[1]](*sys.argv[2:])
