"""Gives a completed search's run the config that trains its model again."""

from ..config.options import spec_of
from ..config.stored import store_config, stored_config
from ..data.datasets.counts import for_all_rows
from ..jobs.status import Status
from ..jobs.training.members import saved_members
from ..jobs.training.search import Trial, best_of, is_distributed
from ..runtime.functions.source import name_in
from ..runtime.job import Member, watched_metric
from ..runtime.objectives.defaults import MEMBER_PARAMS
from ..store.run_store import RunFiles


def save_best_config(files: RunFiles, status: Status) -> None:
    """Replace the search's config with one that trains the same model, with no search."""
    layer = stored_config(files)
    if "tune" not in layer:  # an earlier call, or an earlier release, has replaced it
        return
    spec = spec_of(layer)
    assert spec.provenance
    own = name_in((spec.provenance.functions or {}).get("metric_function", ""))
    metric, maximize = watched_metric(spec.model.params, own), bool(spec.model.maximize)
    best = best_of([Trial(**t) for t in status.trials], metric, maximize)
    assert best
    params = spec.model.params | best.changes
    params.pop("early_stopping_rounds", None)
    instances = spec.cluster.instances if is_distributed(spec.cluster) else 1
    recipe = spec.provenance.recipe
    members = _members(status) or [Member({}, best.rounds)]
    model = {"params": params, "rounds": members[0].rounds}
    if recipe.keys() & {"validation", "validation_where"} and not recipe.get("set_aside"):
        model["refit"] = spec.model.refit or None  # on rows that were named, `train` has no default
    changes = {
        "model": model | {"members": saved_members(members) if members[1:] else None},
        "cluster": {"instances": instances, "distribution": "sharded"},
        "provenance": {
            "instances": [instances],
            "recipe": for_all_rows(recipe) if spec.provenance.folds else recipe,
            "folds": None,
        },
    }
    sections = {name: getattr(spec, name).model_copy(update=new) for name, new in changes.items()}
    store_config(files, spec.model_copy(update={**sections, "tune": None}))


def _members(status: Status) -> list[Member]:
    """The chosen trials, with their rounds after any refit. Earlier releases stored none."""
    if not (chosen := status.chosen):
        return []
    searched = {trial["number"]: trial["params"] for trial in status.trials}
    return [
        Member({k: v for k, v in searched[number].items() if k in MEMBER_PARAMS}, rounds)
        for number, rounds in zip(chosen.trials, chosen.rounds, strict=True)
    ]
