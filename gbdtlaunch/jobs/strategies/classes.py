"""`--distribution classes`: each worker holds all the rows and grows the trees of some classes.

a round = (row work + histogram work) x share of the classes + exchange of margins
"""

import math
from collections.abc import Iterator
from typing import Any

from ...common.errors import Problem
from ...common.text import count
from ...data.datasets.manifest import Manifest
from ...runtime.objectives.objective import objective_of
from ..estimates.workload import Workload
from .base import RoundCosts, Share, Strategy, Traffic

_USE_ROWS = "--distribution sharded, which divides the rows"
_SECONDS_PER_MARGIN = 3e-8  # fitted; every worker takes the softmax of all classes
_SAMPLING_SLOWDOWN = 1.3  # fitted; with sampling, each tree is grown by a new booster


class Classes(Strategy):
    distribution = "classes"
    trainer = "classes"
    reads_all_rows = True
    exchanges_histograms = False
    is_alternative = True
    has_exact_training_metrics = True
    memory_remedy = "Each instance holds all the rows, which --distribution sharded would divide."

    @property
    def label(self) -> str:
        return "by class"

    def problems(self, params: dict[str, Any], instances: int) -> Iterator[Problem]:
        objective, classes = params.get("objective"), self.parts(params)
        if objective and objective_of(params).task != "multiclass":
            cause = f"{self.flags} requires a multi-class objective, and this is {objective}"
            yield Problem(cause, self.flags, f"Use {_USE_ROWS}.")
        elif classes and instances > classes:
            idle = count(instances - classes, "instance")
            cause = f"with {classes} classes, {idle} would be idle"
            remedy = f"Use at most {classes}, or {_USE_ROWS}."
            yield Problem(cause, f"--instances {instances}", remedy)
        for name, value, why in (
            ("booster", "dart", "drops and reweights the trees of all classes together"),
            ("multi_strategy", "multi_output_tree", "grows one tree for all classes"),
        ):
            if params.get(name) == value:
                cause = f"{self.flags} does not support {value}, which {why}"
                yield Problem(cause, f"-p {name}={value}", f"Leave it out, or use {_USE_ROWS}.")

    def parts(self, params: dict[str, Any]) -> int | None:
        return params.get("num_class")

    def instance_counts(self, manifest: Manifest, planned: int) -> list[int]:
        """More instances would each hold as many rows."""
        return [planned]

    def share(self, work: Workload, instances: int) -> Share:
        return Share(work.rows * work.factor, work.validation_rows)

    def working_bytes(self, work: Workload, instances: int) -> float:
        """A worker keeps copies of all margins, and the gradients of its own classes."""
        share, own = self.share(work, instances), _own_classes(work, instances)
        training = share.rows * (80 + 36 * work.outputs + 28 * own)
        return training + share.validation_rows * (80 + 24 * work.outputs + 12 * own)

    def round_seconds(self, work: Workload, instances: int, costs: RoundCosts) -> float:
        fraction = _own_classes(work, instances) / work.outputs
        growing = fraction * super().round_seconds(work, instances, costs)
        if work.growth.is_sampled:
            growing *= _SAMPLING_SLOWDOWN
        return growing + _margins(work) * _SECONDS_PER_MARGIN

    def traffic(self, work: Workload, instances: int, histograms: float) -> Traffic:
        round_bytes = 4 * _margins(work) + work.trees * work.tree_bytes(histograms)
        return Traffic(
            loading_bytes=0, training_bytes=work.rounds * round_bytes, allreduces=6 * work.rounds
        )

    def facts(self, work: Workload, instances: int) -> dict[str, str]:
        most = _own_classes(work, instances)
        return {"Each grows": f"the trees of up to {most} of the {work.outputs} classes"}


def _own_classes(work: Workload, instances: int) -> int:
    """The number of classes whose trees the busiest worker grows."""
    return math.ceil(work.outputs / instances)


def _margins(work: Workload) -> int:
    return (work.rows * work.factor + work.validation_rows) * work.outputs
