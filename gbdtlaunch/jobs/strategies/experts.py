"""`--experts K`: a gate sends each row to one of K boosters, and each trains on one worker.

a round = (row work / experts + histogram work) x experts on the busiest worker
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...common import text
from ...common.errors import Problem
from ...config.spec import Gate, Spec
from ...data.datasets.manifest import Manifest
from ...runtime.job import Channel, Job
from ...runtime.objectives.objective import objective_of
from ...runtime.run_directory import Report
from ..estimates.workload import SAMPLE_BYTES, Workload
from .base import RoundCosts, Share, Strategy, Traffic

_LEAVE_OUT = "Leave out one of the two."
_BALANCED = 1.25  # the largest ratio of an expert's rows to the mean that gets no notice
_FEW_ROWS = 100

# Fitted to measured runs.
_ROUTING_BYTES = {"uniform": 4 * 2**20, "learned": 18 * 2**20}  # kept by the allocator
_PARSING, _BINNING = 0.32, 0.6  # fractions of the time to load a row
_GATE_LOADS = 2.5  # the time to grow the gate, over the time to load its sample


@dataclass(frozen=True)
class Experts(Strategy):
    """Every worker reads all the rows, and keeps those of its own experts."""

    distribution = "sharded"
    trainer = "experts"
    reads_all_rows = True
    exchanges_histograms = False
    changes_model = True

    experts: int
    gate: Gate

    @property
    def label(self) -> str:
        return text.count(self.experts, "expert")

    @property
    def flags(self) -> str:
        return f"--experts {self.experts}"

    def model_options(self) -> dict[str, Any]:
        return {"experts": self.experts, "gate": self.gate}

    def option_problems(self, spec: Spec) -> Iterator[Problem]:
        if spec.cluster.distribution != self.distribution:
            other = f"--distribution {spec.cluster.distribution}"
            yield Problem(f"--experts cannot be combined with {other}", other, _LEAVE_OUT)
        if spec.model.objective_function or spec.model.metric_function:
            cause = "--experts does not support --objective-function or --metric-function"
            yield Problem(cause, "--experts", "Leave it out.")
        if spec.model.from_:
            cause = "--experts cannot add rounds to an existing model"
            yield Problem(cause, "--experts", "Leave it out, or use --like in place of --from.")

    def problems(self, params: dict[str, Any], instances: int) -> Iterator[Problem]:
        if (idle := instances - self.experts) > 0:
            cause = f"an expert trains on one instance, so {idle} would be idle"
            most = text.count(self.experts, "instance")
            remedy = f"Use at most {most}, or --experts {instances}."
            yield Problem(cause, f"--instances {instances}", remedy)
        for name, value in (("booster", "dart"), ("multi_strategy", "multi_output_tree")):
            if params.get(name) == value:
                cause = f"--experts does not support {value}, whose trees cannot be joined"
                yield Problem(cause, f"-p {name}={value}", _LEAVE_OUT)
        if "interaction_constraints" in params and self.gate == "learned":
            cause = (
                "interaction constraints require --gate uniform, as a learned gate's features "
                "are in every tree"
            )
            yield Problem(cause, "-p interaction_constraints", "Use --gate uniform.")

    def data_problems(self, params: dict[str, Any], manifest: Manifest) -> Iterator[Problem]:
        if objective_of(params).compares_rows:
            objective = params["objective"]
            cause = f"{objective} compares rows that a gate would send to different experts"
            yield Problem(cause, self.flags, "Leave out --experts.")
        elif objective_of(params).has_own_gradients(params):
            cause = f"--experts supports {params['objective']} only with one alpha"
            yield Problem(cause, self.flags, "Leave out --experts.")
        if manifest.targets:
            cause = "--experts requires one label, to which its gate is fitted"
            yield Problem(
                cause, self.flags, "Leave out --experts, or train a model for each label."
            )
        if objective_of(params).has_bounds:
            cause = "--experts is not supported with censored labels"
            yield Problem(cause, self.flags, "Leave out --experts.")
        if manifest.encoding.is_sparse:
            cause = "--experts is not supported with a sparse table"
            yield Problem(cause, self.flags, "Leave out --experts.")
        if self.experts > (rows := sum(shard.rows for shard in manifest.train)):
            cause = f"the Dataset has {text.count(rows, 'training row')}, and each expert needs one"
            yield Problem(cause, self.flags, "Use fewer experts.")

    @property
    def models(self) -> int:
        return self.experts

    def parts(self, params: dict[str, Any]) -> int:
        return self.experts

    def shard_divisors(self, counts: tuple[int, ...], shards_are_set: bool) -> tuple[int, ...]:
        """The shards must not depend on the instances, as other shards give another model."""
        return (1,)

    def instance_counts(self, manifest: Manifest, planned: int) -> list[int]:
        return list(range(1, self.experts + 1))

    def trained_rows(self, train: Channel) -> int:
        return train.rows_of(0)

    def has_planned_rows(self, job: Job, reported: list[int]) -> bool:
        """The gate decides which worker keeps a row, so only the total is planned."""
        return len(reported) == job.instances and sum(reported) == self.trained_rows(job.train)

    def share(self, work: Workload, instances: int) -> Share:
        own = math.ceil(self.experts / instances)
        held_out = work.validation_rows * (own / self.experts if self.gate == "learned" else 1)
        return Share(work.rows * work.factor * own / self.experts, held_out, boosters=own)

    def working_bytes(self, work: Workload, instances: int) -> float:
        return super().working_bytes(work, instances) + _ROUTING_BYTES[self.gate]

    def round_seconds(self, work: Workload, instances: int, costs: RoundCosts) -> float:
        """With the uniform gate, every expert scores all the validation rows."""
        share = self.share(work, instances)
        held_out = share.validation_rows * (share.boosters if self.gate == "uniform" else 1)
        on_rows = costs.seconds_per_row * (share.rows + held_out / 2)
        return on_rows + costs.seconds_per_histogram * costs.histograms * share.boosters

    def loading_rows(self, work: Workload, instances: int) -> float:
        """A worker summarises some of the shards, parses all of them, and bins its own rows."""
        own = super().loading_rows(work, instances)
        parsed = work.rows * work.factor + work.validation_rows
        rows = _BINNING * own + (1 - _BINNING) * work.rows / instances + _PARSING * parsed
        return rows + _GATE_LOADS * self._gate_rows(work)

    def traffic(self, work: Workload, instances: int, histograms: float) -> Traffic:
        """With the uniform gate, the experts' validation margins are summed every round."""
        margin_bytes = 8 * work.validation_rows * work.outputs if self.gate == "uniform" else 0
        return Traffic(
            loading_bytes=work.summary_bytes(instances) + 4 * work.features * self._gate_rows(work),
            training_bytes=work.rounds * margin_bytes,
            allreduces=3 * work.rounds,
            model_bytes=work.rounds * self.experts * work.trees * work.tree_bytes(histograms),
        )

    def _gate_rows(self, work: Workload) -> float:
        """The size of the sample that runtime/training/experts/loading.py grows the gate on."""
        wanted = max(min(SAMPLE_BYTES / 4 / work.features, 2**15), 1024 * self.experts)
        return 0 if self.gate == "uniform" else min(work.rows, wanted)

    @property
    def calibration_key(self) -> str:
        return f"{self.trainer} with the {self.gate} gate"

    def facts(self, work: Workload, instances: int) -> dict[str, str]:
        share = self.share(work, instances)
        most = text.count(share.boosters, "expert")
        return {
            "Experts": f"{self.experts}, with the {self.gate} gate",
            "Each trains": f"up to {most}, on about {share.rows:,.0f} rows",
        }


@dataclass(frozen=True)
class ExpertStatus:
    expert: int
    rows: int
    share: float  # of the training rows
    validation_rows: int
    metrics: dict[str, float | None]  # on those rows, once training has ended

    def summary(self, loss: str) -> str:
        share = f"{self.share:.1%} of the rows ({self.rows:,})"
        if loss not in self.metrics:
            return share
        scored = text.count(self.validation_rows, "row")
        return f"{share}, {loss} {text.score(self.metrics[loss])} on {scored}"


def experts_of(reports: Sequence[Report | None]) -> list[ExpertStatus]:
    """Read the experts from rank 0's report. A run without experts has none."""
    reported = reports[0].experts if reports and reports[0] else []
    total = sum(expert["rows"] for expert in reported)
    return [
        ExpertStatus(
            expert=number,
            rows=expert["rows"],
            share=expert["rows"] / total,
            validation_rows=expert["validation_rows"],
            metrics={k: v if math.isfinite(v) else None for k, v in expert["metrics"].items()},
        )
        for number, expert in enumerate(reported)
    ]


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
