"""Once a search has completed, its run stands for the best trial."""

from pathlib import Path

from ..config.file import read_layers, save_config
from ..config.options import spec_of
from ..data.datasets.counts import for_all_rows
from ..jobs.search import Trial, best_of, is_distributed
from ..jobs.status import Status
from ..runtime.job import watched_metric


def save_best_config(path: Path, status: Status) -> None:
    """Replace the search's config with one that trains the same model, with no search."""
    [layer] = read_layers(path)
    # On SageMaker the history comes with the last report, and so with the last trial.
    if "tune" not in layer or not status.history:
        return
    spec = spec_of(layer)
    best = best_of([Trial(**t) for t in status.trials], watched_metric(spec.model.params))
    assert best and spec.provenance
    params = spec.model.params | best.changes
    params.pop("early_stopping_rounds", None)
    instances = spec.cluster.instances if is_distributed(spec.cluster) else 1
    recipe = spec.provenance.recipe
    changes = {
        "model": {"params": params, "rounds": best.rounds},
        "cluster": {"instances": instances, "distribution": "sharded"},
        "provenance": {
            "instances": [instances],
            "recipe": for_all_rows(recipe) if spec.provenance.folds else recipe,
            "folds": None,
        },
    }
    sections = {name: getattr(spec, name).model_copy(update=new) for name, new in changes.items()}
    save_config(spec.model_copy(update={**sections, "tune": None}), path)
