"""Open a model file, so that it predicts here as it did in training."""

from contextlib import suppress
from pathlib import Path

import xgboost

from ..common import machine
from ..common.errors import Error, Refused
from ..common.text import dotted
from ..jobs.record import RunRecord
from ..runtime.model_file.grafting import Mixture, extract_expert
from ..runtime.model_file.stored_answers import MisreadModel, check_answers
from ..runtime.objectives.objective import OBJECTIVES
from ..runtime.profile.stored import drop_outputs
from ..store.layout import RUN_RECORD
from ..store.records import damaged
from ..store.run_store import RunFiles, RunStore
from .description import ATTRIBUTE, Description
from .metadata import is_too_new
from .predicting.predictor import Predictor
from .thresholds import correct_thresholds


def open_model(path: Path, expert: int | None = None, *, store: RunStore) -> Predictor:
    booster, about = open_booster(path, store=store)
    chosen = booster if expert is None else _one_expert(booster, expert, path)
    return Predictor(chosen, str(path), about)


def open_booster(path: Path, *, store: RunStore) -> tuple[xgboost.Booster, Description]:
    booster = _load(path)
    about = Description.of(booster.attr(ATTRIBUTE), str(path))
    found = find_run(path, about.run, store=store)
    if found and found[1].resources.is_builtin:  # the first release left them uncorrected
        booster = correct_thresholds(booster)
    return booster, about


def _load(path: Path) -> xgboost.Booster:
    content = path.read_bytes()
    if is_too_new(content):
        cause = "XGBoost 3.1 or newer saved this model, and 3.0 would load it without its intercept"
        raise Refused(cause, str(path), "Upgrade with: pip install 'xgboost>=3.1'")
    try:
        booster = xgboost.Booster(model_file=bytearray(content or b"?"))
    except xgboost.core.XGBoostError:
        _check_objective(content, path)
        cause = f"XGBoost {xgboost.__version__} cannot load this as a model"
        raise Refused(cause, str(path), "Name a run, or the model.ubj of one.") from None
    try:
        check_answers(booster)
    except MisreadModel as misread:
        raise Refused(misread.cause, str(path), f"Use xgboost=={misread.saved_by}.") from None
    except (ValueError, KeyError, TypeError, IndexError):
        raise damaged("its stored answers cannot be read", str(path)) from None
    if _has_lost_drop_weights(booster, content):
        cause = "XGBoost 3.3 or newer saved this dart model, and older ones ignore its weights"
        raise Refused(cause, str(path), "Upgrade with: pip install 'xgboost>=3.3'")
    return booster


def _check_objective(content: bytes, path: Path) -> None:
    """Refuse a model whose objective this XGBoost does not have yet."""
    for name, objective in OBJECTIVES.items():
        if machine.xgboost_version() < objective.since and name.encode() in content:
            needed = dotted(objective.since)
            cause = f"a {name} model requires XGBoost {needed}, and this is {xgboost.__version__}"
            raise Refused(cause, str(path), f"Upgrade with: pip install 'xgboost>={needed}'")


def _has_lost_drop_weights(booster: xgboost.Booster, content: bytes) -> bool:
    """Whether XGBoost ignored a dart model's weights. Released models have no answers to check."""
    return b"\x0bweight_drop" in content and b"\x0bweight_drop" not in booster.save_raw("ubj")


def _one_expert(model: xgboost.Booster, expert: int, path: Path) -> xgboost.Booster:
    try:
        mixture = Mixture.of(model)
    except (ValueError, KeyError, TypeError) as error:
        cause = f"its record of experts cannot be read ({error})"
        raise Refused(cause, str(path), "Leave out --expert to use the whole model.") from None
    place = f"--expert {expert}"
    if mixture is None:
        raise Refused("the model was trained without --experts", place, "Leave it out.")
    if expert not in mixture.experts:
        remedy = f"Choose from {', '.join(map(str, mixture.experts))}."
        raise Refused("the model has no such expert", place, remedy)
    alone = extract_expert(model, expert)
    drop_outputs(alone)  # the profile has the predictions of all experts together
    return alone


def find_run(
    model_file: Path, run_id: str, *, store: RunStore
) -> tuple[RunFiles, RunRecord] | None:
    """The files and record of the run that trained a model, beside the model or in the store."""
    for location in (model_file.parent, store.files("runs", run_id).location):
        with suppress(Error, OSError):
            files = store.at(location)
            record = files.load(RUN_RECORD, RunRecord)
            if record.id == run_id:
                return files, record
    return None
