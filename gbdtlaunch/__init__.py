"""Shard a table, train XGBoost on many machines, and measure what each one buys.

    table --shard--> Dataset --plan--> Plan --submit--> Run --sweep--> Study

The names below are the whole public interface. Each loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "Advice",
    "Dataset",
    "Error",
    "Plan",
    "Predictions",
    "Refused",
    "Run",
    "RunFailed",
    "Study",
    "advise",
    "diff",
    "plan",
    "predict",
    "replay",
    "resume",
    "shard",
    "sweep",
    "train",
]

if TYPE_CHECKING:
    from .advice.advice import Advice
    from .data.dataset import Dataset
    from .errors import Error, Refused
    from .planning.plan import Plan
    from .runs.predictions import Predictions
    from .runs.run import Run, RunFailed
    from .study.study import Study
    from .verbs import advise, diff, plan, predict, replay, resume, shard, sweep, train
else:
    _HOMES = {
        "Advice": ".advice.advice",
        "Dataset": ".data.dataset",
        "Error": ".errors",
        "Plan": ".planning.plan",
        "Predictions": ".runs.predictions",
        "Refused": ".errors",
        "Run": ".runs.run",
        "RunFailed": ".runs.run",
        "Study": ".study.study",
    }

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, ".verbs"), __name__), name)

    def __dir__() -> list[str]:
        return __all__
