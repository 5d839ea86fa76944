"""The peak memory of the worst worker, from the shape of the work alone.

Our worker's constants are fitted by `experiments/advisor_check.py fitting`. Those of AWS's
built-in algorithm come from a few runs of its container's code, and are rougher.
"""

import math
from collections.abc import Callable, Sequence

from ..errors import Refused
from ..text import count, size
from .estimate import Estimate
from .workload import Fleet, Workload

_MIB = 2**20
_HISTOGRAM_BYTES = 16  # for each bin: sums of gradients and of hessians, as doubles
_PARTITION_BYTES = 2**15  # for each node that is split: two blocks of 2,048 row numbers
_SMALL_TREE = 16  # histograms; almost any data grows this many
_LIBRARIES = 96 * _MIB
_PLAIN_CELL_BYTES, _PAGED_CELLS = 15, 10e6
_MARGIN = 1.15


def peak_memory(
    work: Workload, fleet: Fleet, histograms: float | None = None, libraries: float = _LIBRARIES
) -> Estimate:
    """Only a probe can tell the `histograms` of the largest tree, and the bytes of `libraries`."""
    most: float = work.most_histograms
    fewest, likely = min(most, _SMALL_TREE), min(most, math.pow(work.rows * work.factor, 0.55))
    if histograms is not None:
        fewest, likely, most = histograms, histograms, min(most, 1.5 * histograms)
    low, value, high = (
        _of_the_builtin(work, fleet, n)
        if fleet.is_builtin
        else libraries + _of_our_worker(work, fleet, n)
        for n in (fewest, likely, min(most, 8 * likely))
    )
    return Estimate(value, low / _MARGIN, high * _MARGIN)


def _of_our_worker(work: Workload, fleet: Fleet, histograms: float) -> float:
    rows, held_out = work.rows_each(fleet.instances), work.validation_rows_each(fleet.instances)
    # One missing value turns XGBoost's whole index from a byte or two a cell into four.
    width, present = 1 if work.widest_bins <= 256 else 2, 1 - work.missing_share
    by_row = 4 * present if work.missing_share else width
    by_column = 1.15 * width if present > 0.2 else (8 + width) * present
    training_cell, validation_cell = by_row + by_column, 1.35 * by_row
    buffers = (23.0 + 3 * (min(fleet.threads, 16) - 1)) * _MIB
    if work.method != "hist":  # the plain matrix, and what it is made from
        training_cell += _PLAIN_CELL_BYTES
        validation_cell = _PLAIN_CELL_BYTES
    elif work.external_memory:  # a few pages at a time
        buffers += min(rows * work.features, _PAGED_CELLS) * training_cell
        training_cell = validation_cell = 0
    cells = work.features * (rows * training_cell + held_out * validation_cell)
    labels_and_gradients = 37 * (rows + held_out) + 22 * rows * work.outputs
    # Each histogram has a sibling. Threads and the all-reduce work on copies.
    exchanged = 8 + histograms / 2 / fleet.instances  # its part of the widest level
    copies = 2.2 * histograms + fleet.threads + exchanged * (fleet.instances > 1)
    trees = copies * work.bins * _HISTOGRAM_BYTES * (work.method != "exact")
    return buffers + cells + labels_and_gradients + trees + histograms * _PARTITION_BYTES


def _of_the_builtin(work: Workload, fleet: Fleet, histograms: float) -> float:
    rows, held_out = work.rows_each(fleet.instances), work.validation_rows_each(fleet.instances)
    for_each_cell = 22 if work.method == "approx" else 16
    # Measured as 0.25 MiB a column, with 32 histograms of 256 bins and their siblings.
    trees = 2 * histograms * work.bins * _HISTOGRAM_BYTES
    return 250 * _MIB + work.features * (for_each_cell * rows + 8 * held_out) + trees


def fits(need: Estimate, fleet: Fleet) -> bool:
    return fleet.memory_bytes is None or need.value <= fleet.memory_bytes


def check_memory(work: Workload, fleet: Fleet, others: Callable[[], Sequence[Fleet]]) -> list[str]:
    """Refuses only if even the low end of the range is too much. Else gives any warning."""
    need, room = peak_memory(work, fleet), fleet.memory_bytes
    if room is None or need.high <= room:
        return []
    cause = f"each instance needs an estimated {need.shown(size)} of memory, and has {size(room)}"
    if need.low <= room:
        return [f"Memory may run out: {cause}."]

    fitting = [other for other in others() if fits(peak_memory(work, other), other)]
    choices = []
    if more := [f.instances for f in fitting if f.instance_type == fleet.instance_type]:
        choices.append(count(min(more), "instance"))
    if larger := [f for f in fitting if f.instances == fleet.instances]:
        smallest = min(larger, key=lambda f: (f.memory_bytes, f.usd_per_hour))
        choices.append(f"{fleet.instances} x {smallest.instance_type}")
    if fitting and not choices:
        smallest = min(fitting, key=lambda f: f.instances * (f.memory_bytes or 0))
        choices.append(f"{smallest.instances} x {smallest.instance_type}")
    if fleet.is_builtin:
        lighter = "--mode script needs less. "
    else:
        lighter = "" if work.external_memory else "--external-memory needs less. "
    way = f"{' or '.join(choices)} would fit" if choices else "No count of these machines would fit"
    raise Refused(cause, "--instances", f"{way}. {lighter}--ignore-memory starts it anyway.")
