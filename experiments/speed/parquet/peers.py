"""The polars and xgboost scripts that `train` and `predict` replace for a Parquet table.

python experiments/speed/parquet/peers.py train|train_on_two TABLE ROUNDS MODEL
python experiments/speed/parquet/peers.py predict TABLE MODEL OUT
python experiments/speed/parquet/peers.py loss TABLE PREDICTIONS
"""

import os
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
    fit(*read(table), int(rounds), threads=2).save_model(model)


def train_on_two(table: str, rounds: str, model: str) -> None:
    """The least that dividing the rows can cost: one read, one import, and a fork."""
    from xgboost import collective, tracker

    x, label, types = read(table)
    meeting = tracker.RabitTracker(2, "127.0.0.1")
    meeting.start()
    arguments, half = meeting.worker_args(), len(x) // 2
    own = slice(half) if (child := os.fork()) else slice(half, None)
    with collective.CommunicatorContext(**arguments):
        fit(x[own], label[own], types, int(rounds), threads=1).save_model(f"{model}.{child}.ubj")
    if not child:
        os._exit(0)
    os.waitpid(child, 0)
    meeting.wait_for()


def fit(x: np.ndarray, label: np.ndarray, types: list[str], rounds: int, threads: int):
    import xgboost

    params = {"objective": "binary:logistic", "nthread": threads}
    if (classes := int(label.max()) + 1) > 2:
        params |= {"objective": "multi:softprob", "num_class": classes}
    matrix = xgboost.QuantileDMatrix(
        x, label, feature_types=types, enable_categorical=True, nthread=threads
    )
    return xgboost.train(params, matrix, rounds)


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
    peers = {each.__name__: each for each in (train, train_on_two, predict, loss)}
    peers[sys.argv[1]](*sys.argv[2:])
