"""What training stores in a model file besides its trees."""

import re

from ..common import machine
from ..data.datasets.manifest import Manifest
from ..jobs.training.params import TrainParams
from ..runtime.objectives.objective import objective_of
from .description import ATTRIBUTE, LOSS_ATTRIBUTE, Description

# XGBoost refuses the first three in a name; the rest break its dumps or its JSON.
_UNSAFE = re.compile(r'[\[\]<"\\\x00-\x1f]')


def feature_names(manifest: Manifest) -> list[str] | None:
    """Distinct names that XGBoost accepts.

    None without a header and for a sparse table, so that it takes bare arrays and matrices.
    """
    if not manifest.encoding.header or manifest.encoding.is_sparse:
        return None
    originals = set(manifest.features)
    names: dict[str, None] = {}
    for position, original in enumerate(manifest.features):
        name = _UNSAFE.sub("_", original)
        while not name or name in names or (name != original and name in originals):
            name += f"_{position}"
        names[name] = None
    return list(names)


def attributes(
    manifest: Manifest, run_id: str, training: TrainParams, is_search: bool
) -> dict[str, str]:
    """The attributes to store in a model. A search's has no hyperparameters, as yet unknown."""
    params = training.params | training.given_constraints
    levels = objective_of(params).levels(params)
    endings = [f"{level:g}" for level in levels] or manifest.encoding.labels
    parent = training.parent
    sketches = [*(parent.training_rows if parent else []), manifest.training_rows]
    described = Description(
        run=run_id,
        dataset=manifest.id,
        task=manifest.task,
        objective=params["objective"],
        outputs=[f"prediction_{end}" for end in endings] if len(endings) > 1 else ["prediction"],
        classes=manifest.label.classes,
        features=[] if manifest.encoding.is_sparse else manifest.features,
        encoding=manifest.encoding,
        params=None if is_search else params,
        training_rows=list(dict.fromkeys(filter(None, sketches))),
    )
    loss = training.functions.objective
    return {ATTRIBUTE: described.to_json()} | ({LOSS_ATTRIBUTE: str(loss)} if loss else {})


def is_too_new(content: bytes) -> bool:
    """Whether XGBoost 3.0 would misread a model: it replaces 3.1's list intercept with 0.5."""
    listed = re.search(rb'base_score(?:SL.{8}|": ?")\[', content, re.DOTALL)
    return machine.xgboost_version() < (3, 1) and bool(listed)
