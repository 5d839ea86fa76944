"""The polars and xgboost scripts that `train` and `predict` replace for a Parquet table.

python experiments/speed/parquet/peers.py train TABLE ROUNDS MODEL
python experiments/speed/parquet/peers.py predict TABLE MODEL OUT
python experiments/speed/parquet/peers.py loss TABLE PREDICTIONS
"""

import sys

import numpy as np
import polars as pl


def read(table: str) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The features, the class numbers, and XGBoost's type for each feature."""
    frame = pl.read_parquet(table)
    words = frame.select(pl.col(pl.String))
    frame = frame.with_columns(c.cast(pl.Enum(c.unique().sort())).to_physical() for c in words)
    label = frame.drop_in_place("label").to_numpy()
    types = ["c" if name in words.columns else "q" for name in frame.columns]
    return frame.cast(pl.Float32).to_numpy(order="c"), label, types


def train(table: str, rounds: str, model: str) -> None:
    import xgboost

    x, label, types = read(table)
    params = {"objective": "binary:logistic", "nthread": 2}
    if (classes := int(label.max()) + 1) > 2:
        params |= {"objective": "multi:softprob", "num_class": classes}
    matrix = xgboost.QuantileDMatrix(x, label, feature_types=types, enable_categorical=True)
    xgboost.train(params, matrix, int(rounds)).save_model(model)


def predict(table: str, model: str, out: str) -> None:
    import xgboost

    scores = xgboost.Booster(model_file=model).inplace_predict(read(table)[0])
    pl.DataFrame(scores).write_parquet(out)


def loss(table: str, predictions: str) -> None:
    """Print the log loss of either's predictions."""
    label = read(table)[1]
    chances = pl.read_parquet(predictions).drop("prediction", strict=False).to_numpy()
    if chances.shape[1] == 1:
        chances = np.hstack([1 - chances, chances])
    print(-np.log(chances[np.arange(len(label)), label].astype(float)).mean())


if __name__ == "__main__":
    sys.modules["sklearn"] = None  # as gbdtlaunch does: it only slows xgboost's import
    {each.__name__: each for each in (train, predict, loss)}[sys.argv[1]](*sys.argv[2:])
