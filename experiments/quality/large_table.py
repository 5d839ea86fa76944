"""The preset beside XGBoost's defaults: `python -m experiments.quality.large_table`.

Each side is a whole process on all cores, from 2,000,000 generated rows in Parquet to a model.
"""

import sys

import polars as pl
import xgboost
from sklearn.metrics import log_loss

from experiments.harness import timing

ROWS, TEST_ROWS = 2_000_000, 250_000
PLAIN = """
import sys; sys.modules["sklearn"] = None
import polars, xgboost
table = polars.read_parquet(sys.argv[1])
rows = xgboost.QuantileDMatrix(table[:, 1:].to_numpy(), table[:, 0].to_numpy())
xgboost.train({"objective": "binary:logistic"}, rows, 100).save_model(sys.argv[2])
"""

if __name__ == "__main__":
    table = pl.read_csv(timing.tall(ROWS + TEST_ROWS), has_header=False)
    train, test = timing.SCRATCH / "preset-train.parquet", table.tail(TEST_ROWS)
    table.head(ROWS).write_parquet(train)
    del table
    ours = [timing.GBDTLAUNCH, "train", train, "--label", test.columns[0]]
    sides = {
        "plain XGBoost's defaults": [sys.executable, "-c", PLAIN, train, timing.OUT / "model.ubj"],
        "train --preset xgboost": [*ours, "--preset", "xgboost"],
        "train": ours,
    }
    seconds = []
    for name, command in sides.items():
        seconds.append(timing.measure(command).seconds)
        model = xgboost.Booster(model_file=next(timing.OUT.rglob("model.ubj")))
        loss = log_loss(test[:, 0], model.inplace_predict(test[:, 1:].to_numpy()))
        rounds = model.num_boosted_rounds()
        print(f"  {name:26} {seconds[-1]:6.1f} s  {rounds:4} rounds  test log loss {loss:.5f}")
    timing.judge("the preset's time over plain XGBoost's", seconds[-1] / seconds[0], 5)
