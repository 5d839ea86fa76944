"""`--distribution replicated`: every worker holds all the rows, as with FullyReplicated input."""

from collections.abc import Iterator

from ...common.errors import Problem
from ..estimates.workload import Workload
from .base import Share
from .rows import Rows


class Replicated(Rows):
    """The workers still grow each tree together, so a row counts once for each of them."""

    distribution = "replicated"
    reads_all_rows = True

    @property
    def label(self) -> str:
        return "replicated"

    @property
    def flags(self) -> str:
        return "--distribution replicated"

    def resize_problems(self) -> Iterator[Problem]:
        cause = "replicated rows count once for each instance, so the model would change"
        yield Problem(cause, "--instances", "Resume on the same count.")

    def row_copies(self, instances: int) -> int:
        return instances

    def share(self, work: Workload, instances: int) -> Share:
        return Share(work.rows * work.factor, work.validation_rows)

    def notices(self) -> Iterator[str]:
        yield (
            "With replicated data every instance trains on all the rows, so more instances add "
            "only traffic, and each row counts once for each of them. It does not scale; sharded "
            "does."
        )
