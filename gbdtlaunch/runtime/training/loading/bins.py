"""Histogram bins, chosen from the merged summary rather than from each worker's rows."""

from collections.abc import Sequence

import numpy as np

from ...shards.rows import Table
from .summary import MergedSummary
from .weighted_sample import Weights, weighted_quantiles

_SMALLEST_NORMAL = np.finfo(np.float32).tiny


def reference_rows(summary: MergedSummary, max_bin: int, categories: Sequence[int] = ()) -> Table:
    """A small table from which XGBoost derives exactly our bins."""
    features = len(summary.values)
    table = np.full((max_bin + 1, features), np.nan, np.float32)
    for feature in range(features):
        sample, values = summary.sample[:, feature], summary.values[feature]
        points = bin_points(sample, summary.weights, values, max_bin)
        table[: len(points), feature] = points
    for feature, count in enumerate(categories):
        if count:  # XGBoost makes a bin for every code up to the highest
            table[:, feature] = count - 1
    if np.isnan(table).all():  # several workers cannot merge sketches that are all empty
        table[0] = 0
    return table


def bin_points(sample: Table, weights: Weights | None, values: Table, max_bin: int) -> Table:
    """The lower edge of each of a column's bins, followed by the column's maximum.

    A column with few values gets a bin for each. Any other is cut at the quantiles of the
    sample, and bins that this leaves over go to values that the sample missed.
    """
    known = np.unique(values[~np.isnan(values)])
    if len(known) <= max_bin:
        return known

    quantiles = _quantiles(sample, weights, max_bin)
    points, repeats = np.unique(np.append(known[0], quantiles[1:] + 0.0), return_counts=True)
    # A frequent value gets a bin to itself, apart from the rare values just above it.
    common = points[(repeats > 1) & (points < known[-1])]
    just_above = np.where(common == 0, _SMALLEST_NORMAL, np.nextafter(common, known[-1]))
    points = np.union1d(points, just_above)

    unused = np.setdiff1d(known[:-1], points)
    spare = min(max_bin - len(points), len(unused))
    spread = unused[np.linspace(0, len(unused), spare, endpoint=False).astype(np.intp)]
    return np.unique(np.concatenate([points, spread, known[-1:]]))


def _quantiles(sample: Table, weights: Weights | None, count: int) -> Table:
    """The starts of `count` parts of equal weight, or all the values if there are no more."""
    present = ~np.isnan(sample)
    if weights is not None:
        present &= weights > 0
    values = sample[present]
    if len(values) <= count:
        return np.sort(values)
    if weights is None:
        return np.sort(values)[np.arange(count) * len(values) // count]
    return weighted_quantiles(values, weights[present], np.arange(count) / count)
