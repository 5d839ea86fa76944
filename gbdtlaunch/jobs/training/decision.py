"""Checks `--threshold` and `--calibrate` against the model and the Dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ...common.errors import Problem
from ...data.datasets.manifest import Manifest
from ...runtime.job import is_chosen_on_validation
from ...runtime.model_file.decision import Decision
from ...runtime.objectives.base import target_count
from ...runtime.objectives.objective import objective_of


@dataclass(frozen=True)
class DecisionOptions:
    """The two options, under the names that the config and the worker's Job give them."""

    threshold: float | str | None = None  # a probability, or the rule that chooses one
    calibrate: bool | None = None  # None until `with_default` has settled it

    @classmethod
    def that_gave(cls, decision: Decision) -> "DecisionOptions":
        return cls(decision.rule or decision.threshold, bool(decision.calibration))

    @property
    def flags(self) -> list[str]:
        threshold = [] if self.threshold is None else [f"--threshold {self.threshold}"]
        return threshold + ["--calibrate"] * bool(self.calibrate)

    @property
    def needs_validation(self) -> bool:
        return is_chosen_on_validation(self.threshold, bool(self.calibrate))

    def with_default(self, is_thinned: bool, params: dict[str, Any]) -> "DecisionOptions":
        """Calibrate thinned rows, unless `--no-calibrate` was given.

        Weights make thinned rows stand for the others only on average. Trees fit the gaps between
        the kept rows, so the rare class's probabilities run high unless they are calibrated.
        """
        if self.calibrate is not None:
            return self
        has_probabilities = "objective" not in params or objective_of(params).estimates_label
        return replace(self, calibrate=is_thinned and has_probabilities)

    def model_problems(self, params: dict[str, Any]) -> Iterator[Problem]:
        if not (self.flags and "objective" in params):
            return
        objective, place = objective_of(params), " ".join(self.flags)
        if objective.task != "binary":
            cause = f"this is for two classes, and the task is {objective.task}"
            yield Problem(cause, place, "Leave it out.")
        elif self.needs_validation and target_count(params) > 1:
            cause = "this is fitted to one label, and there are several"
            remedy = "Give --threshold a number for all of them, or train a model for each."
            yield Problem(cause, place, remedy)
        elif not objective.estimates_label:
            cause = f"this needs probabilities, and {params['objective']} gives none"
            yield Problem(cause, place, "Use binary:logistic.")

    def data_problems(self, manifest: Manifest, has_parent: bool) -> Iterator[Problem]:
        if not self.needs_validation:
            return
        place = " ".join(self.flags)
        remedy = "Hold out rows, as with --validation 0.2."
        if has_parent:
            remedy += (
                " --from chooses these again if its parent had them; to do without, pass "
                "--no-calibrate and a number for --threshold."
            )
        if self.calibrate and manifest.encoding.is_thinned:
            remedy += (
                " --sample-negatives implies --calibrate, as it inflates probabilities; if only "
                "the rows' order matters, pass --no-calibrate."
            )
        if not manifest.validation:
            cause = "this is chosen on validation rows, and the Dataset has none"
            yield Problem(cause, place, remedy)
        elif absent := manifest.label.unvalidated_classes:
            cause = f"this needs both classes, and no validation row is of class {absent[0]!r}"
            yield Problem(cause, place, "Hold out more rows, or other ones.")
