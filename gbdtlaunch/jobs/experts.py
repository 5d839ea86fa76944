"""What a mixture of experts cannot do, and how each of its experts fared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..common.errors import Problem
from ..common.text import count
from ..config.spec import Spec
from ..data.datasets.manifest import Manifest
from ..runtime.objectives.objective import objective_of

_LEAVE_OUT = "Leave out one of the two."
_BALANCED = 1.25  # the largest share over the mean
_FEW_ROWS = 100


@dataclass(frozen=True)
class ExpertStatus:
    expert: int
    rows: int
    share: float  # of the training rows
    validation_rows: int
    metrics: dict[str, float | None]  # on those rows, once training has ended


def expert_option_problems(spec: Spec, params: dict[str, Any]) -> Iterator[Problem]:
    """The problems that can be found without data."""
    experts, gate, instances = spec.model.experts, spec.model.gate, max(spec.instance_counts)
    if not experts:
        if gate:
            yield Problem("a gate chooses among experts", f"--gate {gate}", "Add --experts K.")
        return
    if instances > experts:
        cause = f"an expert trains on one instance, so {instances - experts} would be idle"
        remedy = f"Use at most {count(experts, 'instance')}, or --experts {instances}."
        yield Problem(cause, f"--instances {instances}", remedy)
    if (distribution := spec.cluster.distribution) != "sharded":
        cause = "--experts divides the rows in its own way"
        yield Problem(cause, f"--distribution {distribution}", _LEAVE_OUT)
    for name, value in (("booster", "dart"), ("multi_strategy", "multi_output_tree")):
        if params.get(name) == value:
            cause = "with --experts, such trees cannot be joined in one model"
            yield Problem(cause, f"-p {name}={value}", _LEAVE_OUT)
    if "interaction_constraints" in params and gate != "uniform":
        cause = "a learned gate is in every tree, so its features would interact with all others"
        yield Problem(cause, "-p interaction_constraints", "Use --gate uniform.")


def expert_data_problems(
    experts: int, params: dict[str, Any], manifest: Manifest
) -> Iterator[Problem]:
    place, rows = f"--experts {experts}", sum(shard.rows for shard in manifest.train)
    if objective_of(params).compares_rows:
        cause = f"{params['objective']} compares rows that a gate would send to different experts"
        yield Problem(cause, place, "Leave out --experts.")
    if manifest.encoding.is_sparse:
        cause = "the gate and the experts take dense rows, and the table is sparse"
        yield Problem(cause, place, "Leave out --experts.")
    if experts > rows:
        yield Problem(f"the Dataset has {count(rows, 'training row')}", place, "Use fewer experts.")


def expert_notices(experts: Sequence[ExpertStatus]) -> Iterator[str]:
    if empty := [e.expert for e in experts if not e.rows]:
        yield f"The model leaves out the experts that got no rows: {', '.join(map(str, empty))}."
    largest = max((e.share for e in experts), default=0) * len(experts)
    if any(0 < e.rows < _FEW_ROWS for e in experts):
        yield f"An expert has under {_FEW_ROWS} rows to learn from. Fewer experts should do better."
    elif largest > _BALANCED:
        yield (
            f"The largest expert has {largest:.2f} times the mean share, as the gate found too few "
            "ways to split the rows. --gate uniform always balances them."
        )
