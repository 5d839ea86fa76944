"""What a later run takes from a model file: its encodings, its trees and its hyperparameters."""

import json
from pathlib import Path
from typing import Any

import xgboost

from ..common.errors import Refused
from ..config.stored import stored_config
from ..data.preprocess.template import Template
from ..jobs.training.decision import DecisionOptions
from ..jobs.training.parent import Parent, ParentRecord
from ..runtime.model_file import stored_answers
from ..runtime.model_file.categories import forest_of
from ..runtime.model_file.grafting import ATTRIBUTE as EXPERTS_ATTRIBUTE
from ..runtime.profile.stored import ATTRIBUTE as PROFILE_ATTRIBUTE
from ..runtime.refit import ATTRIBUTE as REFIT_ATTRIBUTE
from ..runtime.run_directory import MODEL, PARENT
from ..runtime.util import ubjson
from ..store.folder import sha256_of
from ..store.run_store import RunStore
from .description import ID_TABLES_ATTRIBUTE, LOSS_ATTRIBUTE, Description, read_decision
from .loading import find_run, open_booster

# The numeric hyperparameters that can be recovered from XGBoost's own part of a model file.
_SAVED_NUMBERS = ("huber_slope", "scale_pos_weight", "tweedie_variance_power")
# Of the workers' copy. Id tables are large, and a profile must not pass for the new model's own.
_LEFT_OUT = (ID_TABLES_ATTRIBUTE, PROFILE_ATTRIBUTE)


def read_template(path: Path, place: str, store: RunStore) -> Template:
    return _template(*open_booster(path, store=store), path, place, store)


def read_parent(path: Path, place: str, store: RunStore) -> Parent:
    booster, about = open_booster(path, store=store)
    # A run's copy of its parent has no id tables or profile. The run's own model inherited them.
    if path.name == PARENT and (child := store.at(path.parent)).exists(MODEL):
        heir, _ = open_booster(child.local_file(MODEL), store=store)
        booster.set_attr(**{name: heir.attr(name) for name in _LEFT_OUT})
    template, notices = _template(booster, about, path, place, store), []
    learner = json.loads(booster.save_config())["learner"]
    if not (params := _configured_params(path, about, store) or about.params):
        params = _saved_params(booster, learner)
        notices.append(
            "The parent's run is not here, and its model records only its objective. Other "
            "hyperparameters, such as eta and max_depth, have their defaults unless -p sets them."
        )
    if booster.attr(EXPERTS_ATTRIBUTE):
        notices.append(
            "The new trees are shared by the parent's experts, so --expert cannot part them."
        )
    profile = booster.attr(PROFILE_ATTRIBUTE)
    booster.set_attr(**dict.fromkeys(_LEFT_OUT))
    record = ParentRecord(
        run=about.run, model=str(path), sha256=sha256_of(path), rounds=booster.num_boosted_rounds()
    )
    intercepts = set(learner["learner_model_param"]["base_score"].strip("[]").split(","))
    booster.set_attr(**{stored_answers.ATTRIBUTE: stored_answers.answers_of(booster)})
    content = bytes(booster.save_raw("ubj"))
    refitted_rows = booster.attr(REFIT_ATTRIBUTE)
    sketches = [*(about.training_rows or []), *filter(None, [refitted_rows])]
    rules = DecisionOptions.that_gave(read_decision(booster, str(path)))
    return Parent(
        record,
        content,
        template,
        params,
        len(intercepts) > 1,
        notices,
        sketches,
        profile,
        rules,
        booster.attr(LOSS_ATTRIBUTE),
        is_refitted=bool(refitted_rows),
    )


def _template(
    booster: xgboost.Booster, about: Description, path: Path, place: str, store: RunStore
) -> Template:
    id_tables = booster.attr(ID_TABLES_ATTRIBUTE)
    # A run's folder is runs/ID, under the same root as datasets/.
    roots = [*path.absolute().parents[2:3], store.location]
    datasets = [f"{root}/datasets/{about.dataset}" for root in roots]
    if found := find_run(path, about.run, store=store):
        datasets.append(found[1].dataset)
    return Template(about.encoding, about.task, about.classes, id_tables, place, datasets)


def _configured_params(path: Path, about: Description, store: RunStore) -> dict[str, Any] | None:
    """The hyperparameters in the run's config, since the first release's models lack them."""
    if not (found := find_run(path, about.run, store=store)):
        return None
    try:
        saved = stored_config(found[0])
    except Refused:
        return None
    return saved.get("model", {}).get("params")


def _saved_params(booster: xgboost.Booster, learner: dict[str, Any]) -> dict[str, Any]:
    objective = learner["objective"]
    saved = {k: v for part in objective.values() if isinstance(part, dict) for k, v in part.items()}
    params = {"objective": objective["name"], "booster": learner["gradient_booster"]["name"]}
    params |= {
        name: float(saved[name]) for name in _SAVED_NUMBERS if float(saved.get(name, 1)) != 1
    }
    if alphas := saved.get("quantile_alpha"):
        each = filter(str.strip, alphas.strip("[()]").split(","))
        params["quantile_alpha"] = [float(f"{float(alpha):.7g}") for alpha in each]
    first = forest_of(ubjson.loads(booster[0].save_raw("ubj")))["trees"][0]
    if int(first["tree_param"]["size_leaf_vector"]) > 1:
        params["multi_strategy"] = "multi_output_tree"
    return params
