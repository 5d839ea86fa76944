"""Estimates the peak memory of the busiest worker, without reading any data.

Our worker's constants are fitted by `python -m experiments.advisor.check fitting`. Those of
AWS's built-in algorithm come from a few runs of its container's code, and are rougher.
"""

import math
from collections.abc import Callable, Sequence

from ...common.errors import Refused
from ...common.text import count, size
from ..strategies import strategy_of
from .estimate import Estimate
from .workload import BIN_BYTES, Resources, Workload

_MIB = 2**20
_PARTITION_BYTES = 2**15  # for each node that is split: two blocks of 2,048 row numbers
_SMALL_TREE = 16  # histograms; almost any data grows this many
_BATCH_NODES = 256  # the most that XGBoost splits at once
_SMOOTHING = 0.55  # fitted to trees of depth 10 to 24
_NODE_BYTES = 150  # in the model, and in the copies that saving it makes
_SAVED_SHARE = 0.5  # of that, for a finished model and its checkpoint: 34 bytes a node each
_PATIENCES = 20  # the length of a run that stops early, in `early_stopping_rounds`; assumed
_LIBRARIES, _BUILTIN_LIBRARIES = 96 * _MIB, 290 * _MIB
_LOAD_BYTES, _CACHED_LOAD_BYTES = 18 * _MIB, 6 * _MIB  # what the allocator keeps after loading
_THREAD_BYTES = 3 * _MIB
_PLAIN_CELL_BYTES, _PAGED_CELLS = 15, 10e6
# For each stored cell: XGBoost's plain matrix, and with its index by row and by column.
_STORED_CELL_BYTES, _INDEXED_CELL_BYTES = 8, 22
_SPARSE_FEATURE_BYTES = 600  # a sketch, and counts for each thread
_MEMBER_BYTES = 36  # for each row and output: its gradients, place in a tree, and margins
_MARGIN = 1.15


def peak_memory(
    work: Workload,
    resources: Resources,
    histograms: float | None = None,
    libraries: float = _LIBRARIES,
) -> Estimate:
    """Estimate a worker's peak. A probe may give measured `histograms` and `libraries` bytes."""
    # A refit frees the first stage's matrices, and keeps its model.
    peaks = (
        _stage_peak(each, resources, histograms, libraries, models)
        for models, each in enumerate(work.stages, 1)
    )
    return max(peaks, key=lambda peak: peak.value)


def _stage_peak(
    work: Workload, resources: Resources, histograms: float | None, libraries: float, models: int
) -> Estimate:
    if histograms is None:
        likely = likely_histograms(work, resources)
        fewest, most = min(likely, _SMALL_TREE), min(work.most_histograms, 3 * likely)
    else:
        fewest, likely, most = histograms, histograms, min(work.most_histograms, 1.5 * histograms)
    # Early stopping is often given far more rounds than it will use.
    patience = work.growth.early_stopping_rounds or math.inf
    likely_rounds = min(work.rounds, _PATIENCES * patience)

    def peak(histograms: float, rounds: float) -> float:
        model = _model_bytes(work, histograms, rounds) * (1 + (models - 1) * _SAVED_SHARE)
        if resources.is_builtin:
            return _builtin_bytes(work, resources, histograms) + model
        return libraries + _worker_bytes(work, resources, histograms) + model

    low, high = peak(fewest, 1), peak(most, min(work.rounds, 5 * likely_rounds))
    return Estimate(peak(likely, likely_rounds), low / _MARGIN, high * _MARGIN)


def likely_histograms(work: Workload, resources: Resources) -> float:
    """Estimate the largest tree's histograms, assuming that it grows to fit noisy labels."""
    growth, strategy = work.growth, strategy_of(work)
    copies = work.factor * strategy.row_copies(resources.instances)
    smallest_leaf = growth.min_child_rows / copies
    # Fitted: the larger the smallest leaf allowed, the nearer to it the mean leaf is.
    mean_leaf = max(2, min(2.5 * smallest_leaf, 4 + 1.4 * smallest_leaf))
    leaves = work.rows / strategy.models * growth.subsample / mean_leaf
    by_rows = max(1, min(leaves, growth.distinct_rows or work.rows))
    by_depth = 2 ** (work.depth - 1)
    # A smooth minimum, as some branches run out of rows while others reach the limit on depth.
    both = math.pow(by_rows**-_SMOOTHING + by_depth**-_SMOOTHING, -1 / _SMOOTHING)
    return min(max(both, 1), work.most_histograms)


def _model_bytes(work: Workload, histograms: float, rounds: float) -> float:
    trees = rounds * work.trees * strategy_of(work).models  # every worker holds the whole model
    return trees / work.growth.leaf_outputs * 2 * work.splits(histograms) * _NODE_BYTES


def _histogram_bytes(work: Workload, histograms: float, copies: float = 0) -> float:
    """The memory of a tree's histograms and their siblings, up to XGBoost's cache size."""
    if work.method == "exact":
        return 0
    cached = min(2 * histograms, max(work.growth.cached_histograms, 2 * _BATCH_NODES))
    return (cached + copies) * work.bins * work.growth.leaf_outputs * BIN_BYTES


def _worker_bytes(work: Workload, resources: Resources, histograms: float) -> float:
    strategy = strategy_of(work)
    share = strategy.share(work, resources.instances)
    rows, held_out = share.rows, share.validation_rows
    # One missing value turns XGBoost's whole index from a byte or two a cell into four.
    width, present = 1 if work.widest_bins <= 256 else 2, 1 - work.missing_share
    by_row = 4 * present if work.missing_share else width
    by_column = 1.15 * width if present > 0.2 else (8 + width) * present
    training_cell, validation_cell = by_row + by_column, 1.35 * by_row
    buffers: float = _CACHED_LOAD_BYTES if resources.is_cached else _LOAD_BYTES
    buffers += _THREAD_BYTES * min(resources.threads, 16)
    if work.sparse:
        training_cell, validation_cell = _INDEXED_CELL_BYTES, 2 * _STORED_CELL_BYTES
        buffers += work.features * _SPARSE_FEATURE_BYTES
    if work.method != "hist":  # the plain matrix, and what it is made from
        training_cell += _PLAIN_CELL_BYTES
        validation_cell = _PLAIN_CELL_BYTES
    elif work.external_memory:  # a few pages at a time
        buffers += min(rows * work.row_cells, _PAGED_CELLS) * training_cell
        training_cell = validation_cell = 0
    cells = work.row_cells * (rows * training_cell + held_out * validation_cell)
    working = strategy.working_bytes(work, resources.instances)
    working += (work.members - 1) * _MEMBER_BYTES * (rows + held_out) * work.outputs
    # Threads and the all-reduce work on copies of the histograms of one batch of nodes.
    batch = min(histograms / 2, _BATCH_NODES)
    is_exchanged = resources.instances > 1 and strategy.exchanges_histograms
    exchanged = 8 + batch / resources.instances if is_exchanged else 0
    tree = _histogram_bytes(work, histograms, copies=0.4 * batch + resources.threads + exchanged)
    partitions = 2 * batch * _PARTITION_BYTES
    return buffers + cells + working + share.boosters * work.members * (tree + partitions)


def _builtin_bytes(work: Workload, resources: Resources, histograms: float) -> float:
    share = strategy_of(work).share(work, resources.instances)
    cell = 22 if work.method == "approx" else 16
    if work.sparse:
        cell += _INDEXED_CELL_BYTES - 16 + _STORED_CELL_BYTES  # with the parser's own copy
    training_row = cell * work.row_cells + 12 + 16 * work.outputs
    validation_row = 8 * work.row_cells + 12 + 8 * work.outputs
    data = share.rows * training_row + share.validation_rows * validation_row
    return _BUILTIN_LIBRARIES + data + _histogram_bytes(work, histograms)


def fits(need: Estimate, resources: Resources) -> bool:
    return resources.memory_bytes is None or need.value <= resources.memory_bytes


def check_memory(
    work: Workload, resources: Resources, alternatives: Callable[[], Sequence[Resources]]
) -> list[str]:
    """Refuse a job whose lowest estimate does not fit, and warn if its highest does not."""
    need, available = peak_memory(work, resources), resources.memory_bytes
    if available is None or need.high <= available:
        return []
    cause = (
        f"each instance needs an estimated {need.shown(size)} of memory, and has {size(available)}"
    )
    if need.low <= available:
        return [f"Memory may run out: {cause}."]

    fitting = [other for other in alternatives() if fits(peak_memory(work, other), other)]
    choices = []
    if more := [f.instances for f in fitting if f.instance_type == resources.instance_type]:
        choices.append(count(min(more), "instance"))
    if larger := [f for f in fitting if f.instances == resources.instances]:
        smallest = min(larger, key=lambda f: (f.memory_bytes, f.usd_per_hour))
        choices.append(f"{resources.instances} x {smallest.instance_type}")
    if fitting and not choices:
        smallest = min(fitting, key=lambda f: f.instances * (f.memory_bytes or 0))
        choices.append(f"{smallest.instances} x {smallest.instance_type}")
    if resources.is_builtin:
        lighter = "--mode script needs less. "
    else:
        lighter = "" if work.external_memory else "--external-memory needs less. "
    if divide := strategy_of(work).memory_remedy:
        lighter = f"{divide} {lighter}"
    remedy = (
        f"{' or '.join(choices)} would fit" if choices else "No count of these machines would fit"
    )
    raise Refused(cause, "--instances", f"{remedy}. {lighter}--ignore-memory starts it anyway.")
