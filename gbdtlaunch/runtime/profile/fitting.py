"""Profile a finished model's inputs and predictions, from its Dataset's sample."""

from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from ..objectives.outputs import class_probabilities
from ..refit import ATTRIBUTE as REFIT_ATTRIBUTE
from ..util import ubjson
from .binning import DEVIATIONS, histogram
from .periods import Periods
from .references import Mean, Share
from .sample import Input, Sample, feature_columns, without_features
from .stored import ATTRIBUTE, FeatureProfile, OutputProfile, Profile

_MOST_ELEMENTS, _MOST_OUTPUTS = 128, 16
_FEWEST_HELD_OUT = 200
_DENSE_CELLS = 2**22  # XGBoost makes a dense copy of the sparse rows that it predicts


def with_profile(
    content: bytes | bytearray, sample_file: Path, before_refit: bytes | bytearray | None = None
) -> bytes | bytearray:
    """Add the profile to a model file, if the run has a sample. Nothing else in it changes."""
    if not sample_file.exists():
        return content
    model = xgboost.Booster({"nthread": 1}, [], bytearray(content))
    before = xgboost.Booster({"nthread": 1}, [], bytearray(before_refit)) if before_refit else None
    profile = profile_of(model, Sample.unpack(sample_file.read_bytes()), before)
    return ubjson.with_attributes(content, {ATTRIBUTE: profile.to_json()})


def profile_of(
    model: xgboost.Booster, sample: Sample, before_refit: xgboost.Booster | None = None
) -> Profile:
    """A continued model is profiled on its new rows.

    If those are fewer than its parent's, or have no time, the parent knows better how days differ.
    A refitted model is profiled on the validation rows too. What fresh rows' predictions look like
    is then known only from the model before the refit.
    """
    validated: xgboost.Booster | None = model
    divided, in_order = sample, sample.trained
    if model.attr(REFIT_ATTRIBUTE):
        (sample, in_order), validated = sample.of_all_rows(), before_refit
    times = None if sample.times is None else sample.times[: sample.trained]
    periods = Periods.of(times, sample.times_are_days)
    timed_rows = sample.training_rows if periods else 0
    parent = Profile.from_json(sample.parent_profile) if sample.parent_profile else None
    if parent and parent.timed_rows <= timed_rows:
        parent = None
    earlier = {each.position: each for each in parent.features} if parent else {}
    chosen = [(each, place) for each in sample.inputs for place in _positions(each, model)]
    columns = feature_columns(sample.features[: sample.trained], [place for _, place in chosen])
    features = [
        _feature(column, position, values, periods, earlier.get(position), in_order)
        for (column, position), values in zip(chosen, columns, strict=True)
    ]
    timed = (each.position for each in features if each.values and each.values.follows_time)
    blanked = sorted({*sample.date_features, *timed})
    trained = _predictions(model, sample, slice(sample.trained), blanked)
    held_out = trained[:0]
    if validated and divided.features.shape[0] > divided.trained:
        held_out = _predictions(validated, divided, slice(divided.trained, None), blanked)
    outputs = [
        _output(*values, periods, parent.outputs[number] if parent else None)
        for number, values in enumerate(zip(trained.T, held_out.T, strict=True))
    ]
    timed_rows = parent.timed_rows if parent else timed_rows
    return Profile(features, outputs, blanked, sample.training_rows, sample.group_size, timed_rows)


def profiled_outputs(values: NDArray[np.float32], has_classes: bool) -> NDArray[np.float32]:
    """The outputs to profile, from the margins of classes or from any other model's predictions."""
    if not has_classes:
        return np.nan_to_num(values[:, :_MOST_OUTPUTS])
    probabilities = class_probabilities(values, True)
    return probabilities[:, 1:] if values.shape[1] == 1 else probabilities[:, :_MOST_OUTPUTS]


def _positions(column: Input, model: xgboost.Booster) -> list[int]:
    """A column's first feature, or the elements of a vector that the model relies on most."""
    if column.size is None:
        return [column.first]
    named = {name: position for position, name in enumerate(model.feature_names or [])}
    gains: dict[str, Any] = model.get_score(importance_type="total_gain")
    ranked = (
        named[name] if named else int(name[1:]) for name in sorted(gains, key=lambda n: -gains[n])
    )
    elements = range(column.first, column.first + column.size)
    used = [position for position in ranked if position in elements]
    return list(dict.fromkeys([*used, *elements[:_MOST_ELEMENTS]]))[:_MOST_ELEMENTS]


def _feature(
    column: Input,
    position: int,
    values: NDArray[np.float32],
    periods: Periods | None,
    parents: FeatureProfile | None,
    in_order: int,
) -> FeatureProfile:
    rows, is_missing = len(values), np.isnan(values)
    if column.kind == "id":
        missing, unseen = Share(column.missing, rows), Share(column.unseen, rows)
        return FeatureProfile(column.name, position, missing, unseen=unseen)
    usual = column.unseen  # an unseen category is read as missing
    if parents:
        usual = parents.missing.usual
    elif periods and is_missing.any():
        usual += DEVIATIONS * periods.spread_of_shares(is_missing.astype(np.intp))
    missing = Share(round(float(is_missing.mean()), 6), rows, round(usual, 4))
    found = histogram(values, column.kind, periods, parents.values if parents else None, in_order)
    return FeatureProfile(column.name, position, missing, found)


def _predictions(
    model: xgboost.Booster, sample: Sample, side: slice, blanked: list[int]
) -> NDArray[np.float32]:
    matrix = sample.features[side]
    offsets = None if sample.offsets is None else sample.offsets[side]
    rows, width = matrix.shape
    step, parts = max(1, _DENSE_CELLS // width), []
    for start in range(0, rows, step):
        features = without_features(matrix[start : start + step], blanked)
        values = model.inplace_predict(
            features,
            predict_type="margin" if sample.has_classes else "value",
            base_margin=None if offsets is None else offsets[start : start + step],
            validate_features=False,
        )
        values = np.asarray(values, np.float32).reshape(features.shape[0], -1)
        if sample.targets == 1 and not sample.has_classes:
            values = np.sort(values, axis=1)  # as `predict` sorts quantiles
        parts.append(profiled_outputs(values, sample.has_classes))
    return np.concatenate(parts)


def _output(
    values: NDArray[np.float32],
    held_out: NDArray[np.float32],
    periods: Periods | None,
    parents: OutputProfile | None,
) -> OutputProfile:
    trained, rows = values.astype(np.float64), len(values)
    usual = DEVIATIONS * periods.spread_of_mean(trained) if periods else 0.0
    moments = map(float, (trained.mean(), trained.std(), trained.min(), trained.max()))
    centre, deviation, low, high = moments
    mean = Mean(centre, deviation, low, high, rows, parents.mean.usual if parents else usual)
    of_trained = histogram(trained, "prediction", periods, parents.trained if parents else None)
    if len(held_out) < _FEWEST_HELD_OUT:
        return OutputProfile(mean, of_trained, None)
    # Held-out rows are too few to show how days differ, so the training rows' shift applies.
    of_held_out = histogram(held_out, "prediction", None, of_trained)
    return OutputProfile(mean, of_trained, of_held_out)
