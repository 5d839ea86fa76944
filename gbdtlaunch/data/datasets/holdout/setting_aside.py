"""Hold out rows of a table for the preset to stop early on, while the table is sharded."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ....common.errors import Refused
from ....common.executor import Executor
from ....config.preset import share_to_set_aside
from ....config.spec import DataSpec
from ...readers.arrays import Integers
from ..fitting.target import Target
from ..preparing import Prepared
from .splitter import Splitter, TrainValidationSplit


def share_of(strata: Integers, is_ranking: bool, weighted_rows: int) -> float:
    """The preset's share, given the rows of each class or group. A regression is one class.

    Only the `weighted_rows`, whose weight is above 0, can tell when to stop.
    """
    rows = int(strata.sum())
    if is_ranking:
        groups = math.ceil(np.count_nonzero(strata) * weighted_rows / rows)
        return share_to_set_aside(weighted_rows, groups=groups)
    rare_rows = (rows - int(strata.max())) * weighted_rows // rows if len(strata) > 1 else None
    return share_to_set_aside(weighted_rows, rare_rows)


def with_rows_set_aside(
    prepared: Prepared,
    target: Target,
    spec: DataSpec,
    splitter: Splitter,
    instances: Sequence[int],
    executor: Executor,
) -> tuple[DataSpec, TrainValidationSplit]:
    """The options with the share that was set aside, and the split.

    A table that cannot spare rows is left whole, as nobody asked for a hold-out.
    """
    whole, is_ranking, share = splitter.undivided, bool(prepared.group_rows), spec.set_aside
    if share == "auto":
        share = share_of(whole.strata["train"], is_ranking, prepared.weighted_labels["train"].rows)
    if share:
        held = spec.model_copy(update={"set_aside": share, "validation": share})
        with suppress(Refused):  # --split-group may find too few entities
            [split] = Splitter(prepared, target, held, executor).divisions()
            left = split.strata["train"]
            units = np.count_nonzero(left) if is_ranking else left.sum()
            if units >= (spec.shards or math.lcm(*instances)):
                return held, replace(split, with_set_aside=whole)
    return spec.model_copy(update={"set_aside": None}), whole
