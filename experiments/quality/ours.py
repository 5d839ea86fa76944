"""Our whole script: `python -m experiments.quality.ours SIDE TASK LABEL TRAIN TEST OUT SECONDS`.

It names the task and one thread, as the peers' script does, and saves its predictions as that does.
"""

import sys

import numpy as np

import gbdtlaunch
from experiments.quality.tasks import CLASSIFICATION, QUANTILE

OPTIONS = {
    "counts": {"params": {"objective": "count:poisson"}, "task": "regression"},
    "quantile": {"params": {"objective": "reg:quantileerror", "quantile_alpha": QUANTILE}},
    "targets": {},
    "survival": {"label_upper": "upper"},
    "ranking": {"task": "ranking", "group": "query"},
}

if __name__ == "__main__":
    side, task, label, train_file, test_file, out, _ = sys.argv[1:]
    options = {"label": label, "threads": 1} | OPTIONS.get(task, {"task": task})
    if side == "tune":
        run = gbdtlaunch.tune(train_file, **options).best
    else:
        run = gbdtlaunch.train(train_file, preset=None if side == "train" else side, **options)
    predictions = gbdtlaunch.predict(run, test_file).to_polars()
    names = predictions.columns
    if task in CLASSIFICATION:
        names = sorted(name for name in names if name.startswith("probability_"))
    np.save(out, predictions[names].to_numpy())
