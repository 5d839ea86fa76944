"""An estimator's parameters: the options of `train` and XGBoost's hyperparameters, as declared."""

import keyword
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ...common.errors import Refused
from ...config.hyperparameters import ALIASES, READERS
from ..keywords import TrainOptions

# The arguments of `fit` decide these, or they would make one fit depend on another.
_OF_FIT = {"label", "weight", "task", "like", "from_", "name", "set", "steps", "prepared"}
_OF_FILES = {"header", "names", "query", "since", "delimiter", "escape", "encoding", "skip_lines"}
_OF_TWO_CLASSES = {"positive", "threshold", "calibrate", "sample_negatives"}

_OPTIONS = {"instances", "yes", *TrainOptions.__annotations__} - _OF_FIT - _OF_FILES
_HYPERPARAMETERS = {name for name in (*READERS, *ALIASES) if not keyword.iskeyword(name)} - _OPTIONS

OF_CLASSIFIER = sorted(_OPTIONS | _HYPERPARAMETERS)
OF_REGRESSOR = [name for name in OF_CLASSIFIER if name not in _OF_TWO_CLASSES]


def options_of(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for `train`. Only what was set is passed on, and `train` chooses the rest."""
    given = {name: _plain(value) for name, value in parameters.items() if value is not None}
    if isinstance(state := given.get("random_state"), np.random.RandomState):
        given["random_state"] = state = int(state.randint(2**31 - 1))
    if isinstance(state, Integral):
        given.setdefault("seed", state)  # so that it also chooses the rows that are held out
    params = dict(given.get("params", {}))
    for name in sorted(_HYPERPARAMETERS & given.keys()):
        if name in params:
            raise Refused("it is given both as a keyword and in params", name, "Give it once.")
        params[name] = given.pop(name)
    # A gbdtlaunch.yaml that happens to be in the folder describes some other table.
    return {"config": []} | given | ({"params": params} if params else {})


def _plain(value: Any) -> Any:
    """A search draws numpy's scalars from its grids and distributions."""
    return value.item() if isinstance(value, np.generic) else value
