"""Chooses the mode: AWS's built-in algorithm if it supports the whole job, else script mode."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from ....common import text
from ....common.errors import Problem
from ....config.objectives import reported_name
from ....config.spec import Spec
from ....data.datasets.dataset import Dataset
from ....jobs.estimates.memory import peak_memory
from ....jobs.estimates.workload import Workload
from ....jobs.training.params import TrainParams
from ....jobs.training.sizing import workload_of
from ....runtime.objectives.objective import objective_of
from ..account.instances import DEFAULT_INSTANCE_TYPE, InstanceType
from ..builtin.algorithm import BuiltIn, metric_problems
from ..images import version_of
from .resources import resources_of
from .script import Script

MODES: dict[str, type[BuiltIn | Script]] = {"builtin": BuiltIn, "script": Script}


@dataclass(frozen=True)
class ModeChoice:
    mode: Literal["builtin", "script"]
    reason: str | None = None  # None if the user named the mode
    problems: Sequence[Problem] = ()  # what keeps the job from running at all
    either_would_do: bool = False  # before the Dataset is known, the choice may still change

    def __str__(self) -> str:
        return f"{self.mode}, as {self.reason}" if self.reason else self.mode


class ModeChooser:
    """Chooses without an AWS account. With no `dataset`, only the options are considered."""

    def __init__(self, spec: Spec, training: TrainParams, dataset: Dataset | None = None) -> None:
        # The preset suits itself to the mode, and never decides it.
        self._spec, self._training, self._dataset = spec, training.without_preset, dataset
        self._version = version_of(spec.cluster.image_version)

    def choose(self, kind: InstanceType, counts: Sequence[int]) -> ModeChoice:
        """Choose one mode for all the instance counts, so that a sweep compares like with like."""
        builtin, asked = BuiltIn(self._version, kind), self._spec.cluster.mode
        of_script = list(Script(self._version, kind).problems(self._spec.cluster, self._training))
        if self._spec.tune:
            return ModeChoice("script", "a search needs our worker", of_script)
        if asked == "script":
            return ModeChoice("script", None, of_script)
        of_builtin = list(self._builtin_problems(builtin, max(counts)))
        if asked == "builtin":
            return ModeChoice("builtin", None, of_builtin)
        if of_script and of_builtin:
            return ModeChoice("script", None, list(dict.fromkeys(of_builtin + of_script)))
        if of_script:
            return ModeChoice("builtin", f"script mode cannot run: {of_script[0].cause}")
        if of_builtin:
            return ModeChoice("script", f"{of_builtin[0].cause} ({of_builtin[0].place})")
        if shortfall := next(self._shortfalls(builtin, kind, counts), None):
            return ModeChoice("script", shortfall)
        reason = "the built-in algorithm honours the whole job"
        return ModeChoice("builtin", reason, either_would_do=True)

    def _builtin_problems(self, builtin: BuiltIn, hosts: int) -> Iterator[Problem]:
        yield from builtin.problems(self._spec.cluster, self._training)
        if self._dataset:
            schema, factor = self._dataset.manifest.encoding, max(self._spec.factors)
            yield from builtin.data_problems(self._training, schema, hosts, factor)

    def _shortfalls(
        self, builtin: BuiltIn, kind: InstanceType, counts: Sequence[int]
    ) -> Iterator[str]:
        """Reasons to prefer script mode for a job that the built-in algorithm would accept."""
        if not self._dataset:
            return
        yield from builtin.shortfalls(self._training, self._dataset, max(counts))
        if self._spec.cluster.ignore_memory or not kind.memory_bytes:
            return
        cluster = self._spec.cluster.model_copy(update={"mode": "builtin"})
        inexact = {"has_inexact_metrics": bool(builtin.inexact_metrics(self._training))}
        work = self._largest_workload.model_copy(update=inexact)
        for count in counts:
            need = peak_memory(work, resources_of(cluster, self._training, kind.name, count, None))
            if need.high > kind.memory_bytes:
                yield (
                    f"the built-in algorithm may need {text.size(need.high)} of memory, "
                    f"and {kind.name} has {text.size(kind.memory_bytes)}"
                )

    @cached_property
    def _largest_workload(self) -> Workload:
        assert self._dataset
        cluster = self._spec.cluster.model_copy(update={"factor": max(self._spec.factors)})
        return workload_of(self._dataset.manifest, self._training, cluster, [])


def accepts(spec: Spec, training: TrainParams, dataset: Dataset) -> bool:
    kind, counts = _kind_of(spec), spec.instance_counts
    if ModeChooser(spec, training, dataset).choose(kind, counts).mode == "script":
        return True
    builtin = BuiltIn(version_of(spec.cluster.image_version), kind)
    schema, factor = dataset.manifest.encoding, max(spec.factors)
    return not any(builtin.data_problems(training, schema, max(counts), factor))


def surely_stops_early(spec: Spec, training: TrainParams) -> bool:
    """Ignores weights and groups: if they prevent early stopping, auto chooses script mode."""
    choice = ModeChooser(spec, training).choose(_kind_of(spec), spec.instance_counts)
    if not choice.either_would_do:
        return choice.mode == "script"
    if "objective" not in (params := training.params):
        return True
    params = {"eval_metric": [reported_name(objective_of(params).loss, params)]} | params
    stopping = replace(training, params=params, early_stopping_rounds=1)
    version, hosts = version_of(spec.cluster.image_version), max(spec.instance_counts)
    return not any(metric_problems(stopping, version, hosts, weighted=False))


def _kind_of(spec: Spec) -> InstanceType:
    return InstanceType(spec.cluster.instance_type or DEFAULT_INSTANCE_TYPE)
