"""The parent, which is the model that `--from` continues, and the options that it rules out."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ...common.errors import Problem, refuse
from ...common.text import count
from ...config.hyperparameters import read_params
from ...config.layers import merged
from ...config.relevance import without_unused
from ...config.spec import Spec
from ...data.datasets.dataset import Dataset
from ...store.records import Frozen
from .decision import DecisionOptions

if TYPE_CHECKING:
    from ...data.preprocess.template import Template

# Hyperparameters that belong to one launch, and not to the model.
_NOT_INHERITED = ("early_stopping_rounds", "device")
# Hyperparameters that decide what the parent's trees mean, with their defaults.
_FIXED = {
    "objective": None,
    "quantile_alpha": None,
    "expectile_alpha": None,
    "base_score": None,
    "multi_strategy": "one_output_per_tree",
}


class ParentRecord(Frozen):
    run: str
    model: str  # the path of its file
    sha256: str  # of that file
    rounds: int

    def __str__(self) -> str:
        return f"{self.run}, with {count(self.rounds, 'round')}"


@dataclass(frozen=True)
class Parent:
    record: ParentRecord
    content: bytes = field(repr=False)  # the model, for the workers
    template: "Template"
    params: dict[str, Any]
    has_several_intercepts: bool  # which XGBoost 3.0 cannot hold
    notices: list[str]
    training_rows: list[str]  # identifies the rows that it trained on; see the model's Description
    profile: str | None = field(default=None, repr=False)  # as its model stores it
    decision: DecisionOptions = field(default_factory=DecisionOptions)
    loss_function: str | None = None  # the name and checksum of its --objective-function
    is_refitted: bool = False  # it also trained on its Dataset's validation rows

    def as_defaults(self, spec: Spec) -> Spec:
        """The spec, with the parent's hyperparameters and rules wherever it sets none."""
        inherited = without_unused(self.params)
        ours = {name: value for name, value in inherited.items() if name not in _NOT_INHERITED}
        given = spec.model.params
        params = merged({"model": {"params": ours}}, {"model": {"params": given}})["model"]
        refuse(list(self._problems(spec, read_params(params["params"]))))
        rules = {
            name: rule
            for name, rule in vars(self.decision).items()
            # A parent that is not calibrated leaves the default to the child's own rows.
            if rule is not False and getattr(spec.model, name) is None
        }
        return spec.model_copy(update={"model": spec.model.model_copy(update=params | rules)})

    def decision_notices(self, child: DecisionOptions) -> Iterator[str]:
        """New trees move the margins, so what was fitted to the parent's is never carried over."""
        if self.decision.flags:
            yield (
                f"The parent had {' '.join(self.decision.flags)}, and this model has "
                f"{' '.join(child.flags) or 'neither option'}. Nothing that was chosen on the "
                "parent's validation rows is reused."
            )

    def _problems(self, spec: Spec, params: dict[str, Any]) -> Iterator[Problem]:
        if spec.tune:
            cause = "a search does not support --from, as every trial starts a new model"
            remedy = "Use `sweep --vary` with it, or use --like in its place."
            yield Problem(cause, "--from", remedy)
        if self.loss_function and not spec.model.objective_function:
            cause = f"the parent minimised the function {self.loss_function}, which no model holds"
            remedy = "Name it again, or use --like in place of --from."
            yield Problem(cause, "--objective-function", remedy)
        if "dart" in (self.params.get("booster"), params.get("booster")):
            cause = "--from does not support dart, which would drop and reweight the parent's trees"
            yield Problem(cause, "-p booster=dart", "Use --like in place of --from, to train anew.")
        ours = read_params(without_unused(self.params))
        for name, default in _FIXED.items():
            value, old = params.get(name, default), ours.get(name, default)
            if value != old:
                cause = f"the parent's trees were grown for {old or 'another value'}"
                yield Problem(cause, f"-p {name}={value}", "Leave it out, to keep the parent's.")

    def difference(self, dataset: Dataset) -> str | None:
        """How a Dataset is encoded differently from the parent's data, or None if it is not."""
        from ...data.preprocess import ids  # loads Arrow

        ours, manifest = self.template, dataset.manifest
        if manifest.label.classes != ours.classes:
            return "its classes are other ones, or in another order"
        tables = ours.id_tables and dataset.id_tables()
        if tables and not ids.are_equal(ids.unpack(tables), ours.unpacked_id_tables()):
            return "it encodes ids by other tables"
        return ours.difference(manifest.encoding)
