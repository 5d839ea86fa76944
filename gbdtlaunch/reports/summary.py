"""The report's headline, and the few sentences below it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..common import text
from ..jobs.status import ENDED
from ..runs.run import activity
from ..runtime.job import is_maximised
from ..runtime.model_file.decision import caveat
from .columns import some_of
from .findings import Findings

_TASKS = {
    "binary": "A binary classifier",
    "multiclass": "A multiclass classifier",
    "regression": "A regression model",
    "ranking": "A ranking model",
}
_ENDINGS = {"completed": "has completed", "failed": "failed", "stopped": "was stopped"}
_LEADING_COLUMNS = 3
_WORTH_STOPPING = 0.02  # suggest early stopping if the last score is this fraction off the best


def headline(found: Findings) -> str:
    status, loss = found.status, found.record.loss
    if status.state != "completed" or status.metrics.get(loss) is None:
        return f"The run {_ENDINGS.get(status.state, f'is {status.state}')}"
    score = f"{loss.replace('-', ' ', 1)} {text.score(status.metrics[loss])}"
    is_calibrated = bool(found.predictor and found.predictor.decision.calibration)
    score += caveat(loss, is_calibrated, bool(status.refit))
    return f"{some_of(found.schema.labels, 4)}: {score}" if found.schema else score.capitalize()


def summary(found: Findings) -> str:
    status, record = found.status, found.record
    if status.state not in ENDED:
        return f"This is how it stands so far: {activity(status, record)}."
    if status.state != "completed":
        ended = f"It ended after {status.rounds:,} of {text.count(record.rounds, 'round')}"
        return f"{ended}: {status.reason}" if status.reason else f"{ended}."
    scores = status.history.get(record.loss, [])
    sentences = [
        _origin(found),
        _leading_columns(shares_of_gain(found.importance)),
        "" if status.best_round else overfitting(record.loss, scores, record.maximize),
    ]
    return " ".join(filter(None, sentences))


def shares_of_gain(importance: Sequence[Mapping[str, Any]]) -> list[tuple[str, float]]:
    """Each column that some tree splits on, with its share of the total gain."""
    total = sum(each["gain"] for each in importance)
    return [(each["feature"], each["gain"] / total) for each in importance if each["gain"] > 0]


def overfitting(metric: str, scores: Sequence[float | None], maximize: bool = False) -> str:
    """A warning if the last validation score is clearly worse than the best, else empty."""
    known = [(score, number) for number, score in enumerate(scores, 1) if score is not None]
    if not known or not metric.startswith("validation-"):
        return ""
    better = max if is_maximised(metric, maximize) else min
    best, number = better(known, key=lambda each: each[0])
    if abs(known[-1][0] - best) <= _WORTH_STOPPING * abs(best):
        return ""
    return (
        f"It did better at round {number:,}, with {text.score(best)}; "
        "-p early_stopping_rounds=N keeps the best round."
    )


def _origin(found: Findings) -> str:
    status, record = found.status, found.record
    kind = _TASKS[found.predictor.about.task] if found.predictor else "A model"
    if found.schema and found.schema.more_labels:
        kind += f" for {len(found.schema.labels)} targets,"
    rounds = text.count(status.best_round or status.rounds, "round")
    # With folds, the workload counts a row once for each fold that trains on it.
    rows = "all the rows" if record.fold_ids else text.count(record.workload.rows, "row")
    trained = f"trained on {rows}"
    if refit := status.refit:
        rounds = text.count(refit.rounds, "round")
        trained = f"refitted on all {text.count(refit.rows, 'row')}"
    time = text.seconds(status.seconds.total)
    if status.chosen and len(status.chosen.trials) > 1:
        trials = f"the {len(status.chosen.trials)} best trials of {record.study}"
        return f"{kind} of {rounds}, {trained}. It is the average of {trials}."
    if record.study:
        return f"{kind} of {rounds}, {trained} with the best parameters of {record.study}."
    if parent := record.parent:
        added = f"adds {rounds} to the {parent.rounds:,} of {parent.run}"
        return f"{kind} that {added}, {trained} in {time}."
    return f"{kind} of {rounds}, {trained} in {time}."


def _leading_columns(shares: Sequence[tuple[str, float]]) -> str:
    if len(shares) <= _LEADING_COLUMNS:
        return ""
    names, leading = zip(*shares[:_LEADING_COLUMNS], strict=True)
    return f"{sum(leading):.0%} of its gain comes from {text.listed(names)}."
