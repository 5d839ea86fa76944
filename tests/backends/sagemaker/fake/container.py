"""One host of the built-in algorithm: `python container.py HOST_FOLDER`.

It trains for real, and keeps the container's log formats and those of its faults that a
launcher must steer clear of.
"""

import ast
import atexit
import gc
import json
import sys
import time
import traceback
from pathlib import Path

if __name__ == "__main__":
    sys.modules["sklearn"] = None  # XGBoost would spend seconds importing it
    gc.disable()  # the process is short, and collection would be a third of it
    atexit.register(gc.freeze)

import numpy as np
import xgboost
from xgboost import collective

OWN_METRICS = {
    "rmse": lambda error: np.sqrt(np.mean(error**2)),
    "mae": lambda error: np.mean(np.abs(error)),
}
INTEGERS = """num_round early_stopping_rounds nthread num_parallel_tree max_depth max_leaves max_bin
    num_class one_drop verbosity seed csv_weights"""
FLOATS = """eta rate_drop skip_drop subsample colsample_bytree colsample_bylevel colsample_bynode
    gamma min_child_weight max_delta_step lambda alpha base_score scale_pos_weight
    tweedie_variance_power"""
TEXTS = """booster tree_method grow_policy sample_type normalize_type sampling_method objective
    eval_metric"""
TABLE = {
    **dict.fromkeys(INTEGERS.split(), int),
    **dict.fromkeys(FLOATS.split(), float),
    **dict.fromkeys(TEXTS.split(), str),
    "monotone_constraints": lambda text: tuple(ast.literal_eval(text)),
}

# The image's own frames come first in a failure's traceback, and fill SageMaker's 1,024 characters.
IMAGE_FRAMES = (
    '  File "/miniconda3/site-packages/sagemaker_xgboost_container/train.py", line 1\n' * 14
)
LAG_TIMEOUT_SECONDS = 3


class UserError(Exception):
    __module__ = "sagemaker_algorithm_toolkit.exceptions"


class AlgorithmError(Exception):
    __module__ = UserError.__module__


def log(message, level="INFO"):
    print(f"[{time.strftime('%Y-%m-%d:%H:%M:%S')}:{level}] {message}", flush=True)


def read_hyperparameters(given):
    for name in given.keys() - TABLE.keys():
        raise UserError(f"Extraneous hyperparameter found: {name}")
    if "num_round" not in given:
        raise UserError("Missing required hyperparameter: num_round")
    return {name: TABLE[name](value) for name, value in given.items()}


def check_libsvm(path):
    """Only as far as the first row with two features, and with no look at their values."""
    with path.open() as file:
        for line in file:
            label, *cells = line.split(" ")
            try:
                is_sound = len(list(map(float, label.split(":")))) <= 2
            except ValueError:
                is_sound = False
            if not is_sound or not all(":" in cell for cell in cells):
                raise UserError(
                    f"First line '{line[:50]}...' of file '{path.name}' is not 'LIBSVM'"
                )
            if len(cells) > 1:
                return


def read_channel(folder, weighted, content_type="text/csv"):
    """With XGBoost's text reader, as in the image.

    It rounds some decimals wrongly. In libsvm it reads nan and words as 0, lets weights slide onto
    other rows, and takes its width from the highest index in this host's files.
    """
    if not any(folder.iterdir()):
        return None
    if content_type != "text/csv":
        for path in folder.iterdir():
            check_libsvm(path)
        return xgboost.DMatrix(f"{folder}?format=libsvm", nthread=1)
    columns = "label_column=0&weight_column=1" if weighted else "label_column=0"
    return xgboost.DMatrix(f"{folder}?format=csv&{columns}&delimiter=,", nthread=1)


class PrintRounds(xgboost.callback.TrainingCallback):
    def __init__(self, prefix):
        self.prefix = prefix

    def after_iteration(self, model, epoch, evals_log):
        scores = "".join(
            f"\t{channel}-{name}:{values[-1]:.5f}"
            for channel, metrics in evals_log.items()
            for name, values in metrics.items()
        )
        if collective.get_rank() == 0:
            print(f"{self.prefix()}[{epoch}]{scores}", flush=True)


class Lag(xgboost.callback.TrainingCallback):
    def __init__(self, job_folder):
        self.job_folder = job_folder

    def before_iteration(self, model, epoch, evals_log):
        wait_for_files(self.job_folder, "*/failure", 1)


def wait_for_files(folder, pattern, count):
    while len(list(folder.glob(pattern))) < count:
        time.sleep(0.02)


def join_peers(folder, config):
    timeout = {}
    if config.get("lagging") is not None:  # a short timeout must not strike during start-up
        (folder / "ready").touch()
        wait_for_files(folder.parent, "*/ready", len(config["hosts"]))
        timeout = {"dmlc_timeout": LAG_TIMEOUT_SECONDS}
    collective.init(**config["tracker"], **timeout, dmlc_task_id=folder.name)


def train(folder, config):
    log("Running XGBoost Sagemaker in algorithm mode")
    params = read_hyperparameters(config["hyperparameters"])
    weighted = params.pop("csv_weights", 0)
    matrices = {
        name: read_channel(folder / name, weighted, config["content_type"])
        for name in config["channels"]
    }
    for name, matrix in matrices.items():
        if matrix is None:
            kind = "training" if name == "train" else name
            log(f"Host {folder.name} does not have {kind} data.", "WARNING")
            log(f"Host {folder.name} not being used for distributed training.", "WARNING")
            return
    if config["crash"]:
        raise UserError(config["crash"])
    if config["tracker"]:
        log(f"Distributed node training with {len(config['hosts'])} hosts: {config['hosts']}")
        join_peers(folder, config)
    else:
        log("Single node training.")
    data = matrices["train"]
    log(f"Train matrix has {data.num_row()} rows and {data.num_col()} columns")

    named = [name for name in params.pop("eval_metric", "").split(",") if name]
    if native := [name for name in named if name not in OWN_METRICS]:
        params["eval_metric"] = native
    own = [name for name in named if name in OWN_METRICS]
    callbacks = [PrintRounds(lambda: time.strftime("[%H:%M:%S] ") if config["tracker"] else "")]
    if config["hosts"].index(folder.name) == config.get("lagging"):
        callbacks.append(Lag(folder.parent))
    patience = params.pop("early_stopping_rounds", None)
    if patience and named and "validation" in matrices:  # otherwise it is silently off
        stopping = xgboost.callback.EarlyStopping(
            rounds=patience, metric_name=named[-1], data_name="validation", save_best=True
        )
        callbacks.append(stopping)
    if own and not native:
        params["disable_default_eval_metric"] = True

    def own_scores(predictions, matrix):
        return [(name, OWN_METRICS[name](predictions - matrix.get_label())) for name in own]

    rounds = params.pop("num_round")
    model = xgboost.train(
        params | {"nthread": 1},
        data,
        rounds,
        evals=[(matrix, name) for name, matrix in matrices.items()],
        custom_metric=own_scores if own else None,
        callbacks=callbacks,
        verbose_eval=False,
    )
    content = model.save_raw("ubj")
    if collective.get_rank() == 0:
        old_format = config["image"].rpartition(":")[2].startswith("1.")
        (folder / "xgboost-model").write_bytes(b"binf" + content if old_format else content)
    collective.finalize()


if __name__ == "__main__":
    host = Path(sys.argv[1])
    try:
        try:
            train(host, json.loads((host / "config.json").read_text()))
        except xgboost.core.XGBoostError as error:
            raise AlgorithmError(f"XGB train call failed with exception:\n {error}") from error
    except Exception:
        traceback.print_exc()
        heading, _, rest = traceback.format_exc().partition("\n")
        (host / "failure").write_text(f"framework error: \n{heading}\n{IMAGE_FRAMES}{rest}")
        sys.exit(1)
