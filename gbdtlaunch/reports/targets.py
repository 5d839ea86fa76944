"""The plots and tables of several targets: those of each, and their scores side by side."""

from dataclasses import replace

import numpy as np

from ..common import text
from ..common.plotting import can_draw, escape_math
from ..models.evaluation.metrics import score_names
from ..models.evaluation.targets import scorer_for
from ..models.predicting.predictor import Predictor
from .evaluation import Evaluation, evaluate
from .plots import CAPTIONS
from .validation import ScoredRows

_MOST_PLOTTED, _LONGEST_TITLE = 4, 44


def evaluate_targets(rows: ScoredRows, predictor: Predictor) -> Evaluation:
    """`evaluate` for any number of targets. A plot's name ends in its label, as in roc_churn."""
    labels = predictor.about.encoding.labels
    if len(labels) == 1 or not len(rows.labels):
        return evaluate(rows, predictor)
    scorer = scorer_for(predictor.about, predictor.decision.threshold, predictor.params)
    scorer.add(rows.scores, rows.labels, rows.weights)
    scores, names = scorer.scores(), score_names(predictor.params)
    table = [[name, *(text.score(scores.get(f"{n}_{name}")) for n in names)] for name in labels]
    whole = Evaluation(
        tables={"Scores by target": [["Target", *(n.replace("_", " ") for n in names)], *table]},
        scores={name: scores[name] for name in names if name in scores},
    )
    for number, its in enumerate(np.hsplit(rows.scores, len(labels))[:_MOST_PLOTTED]):
        own = replace(rows, labels=rows.labels[:, number], scores=its)
        _add(whole, evaluate(own, predictor.of_target(number)), labels[number], number)
    if len(labels) > _MOST_PLOTTED:
        whole.notes.append(f"The first {_MOST_PLOTTED} of the {len(labels)} targets are plotted.")
    return whole


def _add(whole: Evaluation, found: Evaluation, label: str, number: int) -> None:
    drawn = escape_math(label[:_LONGEST_TITLE]) if can_draw(label) else f"Target #{number}"
    for name, plot in found.plots.items():
        axes = plot.axes[0]
        axes.set_title(f"{drawn}\n{axes.get_title('left')}", loc="left", fontweight="bold")
        whole.plots[f"{name}_{label}"] = plot
        whole.captions[f"{name}_{label}"] = CAPTIONS[name]
    whole.tables |= {f"{label}: {title}": table for title, table in found.tables.items()}
    whole.notes += [f"{label}: {note}" for note in found.notes]
