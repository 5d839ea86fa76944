"""`--distribution replicated` in a search: each worker holds all the rows and runs whole trials."""

from ..estimates.workload import Workload
from .base import Share, Strategy, Traffic


class Trials(Strategy):
    """A stored Workload names only the distribution, so its memory is estimated as Replicated."""

    distribution = "replicated"
    trainer = "rows"
    reads_all_rows = True
    exchanges_histograms = False
    supports_search = True

    @property
    def label(self) -> str:
        return "by trial"

    def share(self, work: Workload, instances: int) -> Share:
        return Share(work.rows * work.factor, work.validation_rows)

    def traffic(self, work: Workload, instances: int, histograms: float) -> Traffic:
        """Results go to the coordinator over its own connection, not through an all-reduce."""
        return Traffic(loading_bytes=0, training_bytes=0, allreduces=0)
