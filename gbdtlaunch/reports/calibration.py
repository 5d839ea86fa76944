"""A calibrated model's probabilities on the validation rows, before its calibration and after."""

import numpy as np

from ..common import text
from ..common.plotting import Plot
from ..runtime.model_file.decision import Calibration
from . import curves, plots
from .validation import ScoredRows

_BINS = 8
_CLOSEST = 1e-16  # to 0 or 1, as in `logloss`


def before_and_after(rows: ScoredRows) -> tuple[Plot, list[list[str]]]:
    """The plot and the table. Both lines of the plot have the same rows in each bin."""
    assert rows.margins is not None
    labels, weights, after = rows.labels, rows.weights, rows.scores[:, 1].astype(np.float64)
    before = Calibration(1, 0).probabilities(rows.margins.astype(np.float32)).astype(np.float64)
    # Bins of equal size would put nearly all of a rare class in the last one. These expect equally
    # many positive rows.
    edges = np.unique(curves.quantiles(after, weights * after, np.arange(1, _BINS) / _BINS))
    bins = np.unique(np.searchsorted(edges, after), return_inverse=True)[1]
    sizes = np.bincount(bins, weights)
    observed = np.bincount(bins, weights * labels) / sizes

    lines, table = {}, [["", "Log loss", "Brier score", "Mean probability", "Share positive"]]
    for name, chances in (("before", before), ("after", after)):
        lines[name] = np.bincount(bins, weights * chances) / sizes, observed
        of_label = np.where(labels == 1, chances, 1 - chances).clip(_CLOSEST)
        figures = -np.log(of_label), (chances - labels) ** 2, chances, labels
        means = (text.score(float(np.average(each, weights=weights))) for each in figures)
        table.append([name.capitalize(), *means])
    return plots.calibrations(lines), list(map(list, zip(*table, strict=True)))
