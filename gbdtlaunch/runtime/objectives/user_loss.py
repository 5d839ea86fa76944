"""The objective whose gradients come from a user's `f(margin, label) -> (gradient, hessian)`."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from ..functions.source import Function, FunctionFailed, Functions, NotFinite
from .base import Objective, Params, Task, TrainingLabels
from .objective import objective_of

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, kw_only=True)
class UserLoss(Objective):
    """It has the link, intercept, metrics and scores of `base`, which the model file names.

    So the model is an ordinary one of that objective, and predicts without the function.
    """

    base: Objective
    function: Function

    has_known_hessian = False

    @property
    def task(self) -> Task:  # type: ignore[override]
        return self.base.task

    def intercept(self, labels: TrainingLabels, params: Params) -> float | list[float]:
        return self.base.intercept(labels, params)

    def gradients(
        self, margins: "NDArray[Any]", labels: "NDArray[Any]", weights: "NDArray[Any]"
    ) -> "tuple[NDArray[Any], NDArray[Any]]":
        """Each row's gradient and hessian, times its weight. `weights` is empty if there are none.

        The function gets copies, in the 32 bits that XGBoost would give it.
        """
        import numpy as np  # planning asks this class questions, and needs no numpy

        if not len(labels):  # all of a worker's rows may have a weight of 0
            return margins, margins
        labels = labels.astype(np.int64 if self.task == "multiclass" else np.float32)
        name, result = self.function.name, self.function(margins.astype(np.float32), labels)
        try:
            with np.errstate(over="ignore"):
                gradient, hessian = (np.asarray(each, np.float32) for each in result)
        except (TypeError, ValueError):
            cause = f"{name} must return two arrays of numbers, the gradient and the hessian"
            raise FunctionFailed(cause) from None
        if not hessian.ndim:
            hessian = np.full(margins.shape, hessian)
        for part, values in (("gradient", gradient), ("hessian", hessian)):
            if values.shape != margins.shape:
                shapes = f"of shape {values.shape} for margins of shape {margins.shape}"
                raise FunctionFailed(f"{name} returned a {part} {shapes}")
            if not np.isfinite(values).all():
                cell = tuple(np.argwhere(~np.isfinite(values))[0])
                where = f"margin {margins[cell]:g} and label {labels[cell[: labels.ndim]]:g}"
                raise NotFinite(f"{name} returned a {part} of {values[cell]} for {where}")
        if not len(weights):
            return gradient, hessian
        by_row = weights if margins.ndim == 1 else weights[:, None]
        return gradient * by_row, hessian * by_row


def objective_for(params: Params, functions: Functions | None) -> Objective:
    """The objective that a job minimises. `objective_of` gives the one that its model names."""
    base = objective_of(params)
    if not (functions and functions.objective):
        return base
    shared = {each.name: getattr(base, each.name) for each in fields(Objective)}
    return UserLoss(**shared, base=base, function=functions.objective)
