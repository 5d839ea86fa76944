"""A plain Optuna and xgboost search.

    python experiments/speed/tuning/peer.py TABLE TRIALS ROUNDS SPACE

TABLE is a Parquet file with the columns `label` and `held_out`, and SPACE is JSON, as `tune`
prints it. Two trials run at once, on one thread each. It prints the best loss.
"""

import json
import sys

sys.modules["sklearn"] = None  # as gbdtlaunch does: it only slows xgboost's import

import optuna  # noqa: E402
import pandas as pd  # noqa: E402
import xgboost  # noqa: E402


class Pruning(xgboost.callback.TrainingCallback):
    def __init__(self, trial: optuna.Trial) -> None:
        self.trial = trial

    def after_iteration(self, model, epoch, evals_log) -> bool:
        [scores] = evals_log["validation"].values()
        self.trial.report(scores[-1], epoch)
        if self.trial.should_prune():
            raise optuna.TrialPruned
        return False


def main(path: str, trials: int, rounds: int, space: dict) -> None:
    table = pd.read_parquet(path)
    held_out, labels = table.pop("held_out"), table.pop("label")
    table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), "category"))
    train = xgboost.QuantileDMatrix(table[~held_out], labels[~held_out], enable_categorical=True)
    validation = xgboost.QuantileDMatrix(
        table[held_out], labels[held_out], ref=train, enable_categorical=True
    )
    objective = "binary:logistic" if labels.nunique() == 2 else "reg:squarederror"

    def loss(trial: optuna.Trial) -> float:
        params = {"objective": objective, "nthread": 1}
        for name, bounds in space.items():
            if "choices" in bounds:
                params[name] = trial.suggest_categorical(name, **bounds)
            elif isinstance(bounds["low"], int):
                params[name] = trial.suggest_int(name, **bounds)
            else:
                params[name] = trial.suggest_float(name, **bounds)
        return xgboost.train(
            params,
            train,
            rounds,
            evals=[(validation, "validation")],
            early_stopping_rounds=20,
            verbose_eval=False,
            callbacks=[Pruning(trial)],
        ).best_score

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    pruner = optuna.pruners.MedianPruner(n_warmup_steps=10)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0), pruner=pruner)
    study.optimize(loss, n_trials=trials, n_jobs=2)
    print(study.best_value)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4]))
