"""XGBoost's own distributed training: the workers grow each tree together.

a round = row work / instances + histogram work + all-reduce of histograms

As instances are added, the first term falls, the second stays and the third grows.
"""

from typing import ClassVar

from ...config.spec import Distribution
from ..estimates.workload import BIN_BYTES, Workload
from .base import Share, Strategy, Traffic

_SKETCH_BYTES = 128  # for each bin; `approx` sends its sketches before every tree


class Rows(Strategy):
    """Each worker holds some of the shards."""

    distribution: ClassVar[Distribution] = "sharded"
    trainer = "rows"
    reads_all_rows = False
    exchanges_histograms = True
    supports_search = True

    @property
    def label(self) -> str:
        return "by row"

    @property
    def flags(self) -> str:
        return ""

    def share(self, work: Workload, instances: int) -> Share:
        is_whole = work.has_inexact_metrics or work.validation_shards % instances
        held_out = work.validation_rows / (1 if is_whole else instances)
        return Share(work.rows * work.factor / instances, held_out)

    def traffic(self, work: Workload, instances: int, histograms: float) -> Traffic:
        trees = work.rounds * work.trees
        sketch_bytes = _SKETCH_BYTES * instances if work.method == "approx" else 0
        return Traffic(
            loading_bytes=work.summary_bytes(instances),
            training_bytes=trees * work.bins * (histograms * BIN_BYTES + sketch_bytes),
            allreduces=trees * (min(work.depth, histograms) + 1),
        )
