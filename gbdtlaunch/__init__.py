"""Shard a table, train XGBoost on many machines, and measure what each one buys.

    table --shard--> Dataset --plan--> Plan --submit--> Run --sweep--> Study

The names below are the whole public interface. Each loads on first use.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .common.version import __version__ as __version__

__all__ = [
    "Advice",
    "CheckFailed",
    "Dataset",
    "Endpoint",
    "Error",
    "Evaluation",
    "Model",
    "NamedModel",
    "Plan",
    "Predictions",
    "Refused",
    "Report",
    "Run",
    "RunFailed",
    "Search",
    "Study",
    "advise",
    "deploy",
    "diff",
    "evaluate",
    "export",
    "load",
    "models",
    "plan",
    "predict",
    "promote",
    "replay",
    "report",
    "resume",
    "shard",
    "sweep",
    "train",
    "tune",
    "undeploy",
]

if TYPE_CHECKING:
    from .advisor.advice import Advice
    from .api.endpoints import Endpoint, deploy, undeploy
    from .api.estimators.estimators import Classifier as Classifier
    from .api.estimators.estimators import Regressor as Regressor
    from .api.evaluating import evaluate
    from .api.predicting import load, predict
    from .api.promoting import NamedModel, models, promote
    from .api.sharding import shard
    from .api.verbs import (
        advise,
        diff,
        export,
        plan,
        replay,
        report,
        resume,
        sweep,
        train,
        tune,
    )
    from .common.errors import CheckFailed, Error, Refused
    from .data.datasets.dataset import Dataset
    from .models.comparison.evaluation import Evaluation
    from .models.model import Model
    from .models.predicting.predictions import Predictions
    from .reports.report import Report
    from .runs.plan import Plan
    from .runs.run import Run, RunFailed
    from .studies.search.search import Search
    from .studies.sweep.study import Study
else:
    _HOMES = {
        "Advice": ".advisor.advice",
        "Dataset": ".data.datasets.dataset",
        "Endpoint": ".api.endpoints",
        "Error": ".common.errors",
        "Evaluation": ".models.comparison.evaluation",
        "Model": ".models.model",
        "NamedModel": ".api.promoting",
        "Plan": ".runs.plan",
        "Predictions": ".models.predicting.predictions",
        "Refused": ".common.errors",
        "CheckFailed": ".common.errors",
        "Report": ".reports.report",
        "Run": ".runs.run",
        "RunFailed": ".runs.run",
        "Search": ".studies.search.search",
        "Study": ".studies.sweep.study",
        "deploy": ".api.endpoints",
        "evaluate": ".api.evaluating",
        "load": ".api.predicting",
        "models": ".api.promoting",
        "predict": ".api.predicting",
        "promote": ".api.promoting",
        "shard": ".api.sharding",
        "undeploy": ".api.endpoints",
    }

    def __getattr__(name: str) -> object:
        if name in ("Classifier", "Regressor"):  # not in __all__, as `import *` must need no extra
            return getattr(import_module(".api.estimators.estimators", __name__), name)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES.get(name, ".api.verbs"), __name__), name)

    def __dir__() -> list[str]:
        return __all__
