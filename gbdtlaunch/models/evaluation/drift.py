"""Compare a table with the profile that a model keeps of its training rows."""

import zlib
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...common.errors import RESTORE_IT, Refused
from ...data.preprocess.features import Features
from ...data.preprocess.ids import MISSING_KEY
from ...runtime.profile.fitting import profiled_outputs
from ...runtime.profile.references import Chance, Shift
from ...runtime.profile.sample import feature_columns, without_features
from ...runtime.profile.stored import ATTRIBUTE, FeatureProfile, OutputProfile, Profile
from ..predicting.drift_report import ColumnDrift, Drift
from ..predicting.predictor import Predictor

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 4096, 512, 2**19
_parsed = lru_cache(2)(Profile.from_json)


@dataclass
class TableSample:
    """A table's counts of missing cells, and a random sample of its rows, of a fixed size.

    A batch alone decides its rows' tickets, and the lowest tickets are kept. So any division of the
    batches among tasks gives the same sample.
    """

    rows: int = 0
    missing: Any = 0  # cells by feature. Those of a sparse table are counted in the sample
    missing_ids: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    tickets: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    matrix: Any = None
    offsets: NDArray[np.float32] | None = None

    def add(self, features: Features) -> None:
        matrix, offsets = features.matrix, features.offsets
        if not (rows := matrix.shape[0]):
            return
        is_dense = isinstance(matrix, np.ndarray)
        first_row = matrix[0] if is_dense else matrix[0].indices
        # Adding 0 gives every NaN and zero the same bytes, from any reader.
        seed = zlib.crc32((np.nan_to_num(first_row) + 0).tobytes())
        tickets, size = np.random.default_rng([seed, rows]).random(rows), _size_for(matrix)
        kept = _lowest(tickets, size, self.tickets[-1] if len(self.tickets) == size else 1)
        batch = TableSample(
            rows,
            _count_missing(matrix) if is_dense else 0,
            features.missing_ids,
            features.unseen,
            tickets[kept],
            matrix[kept],
            None if offsets is None else offsets[kept],
        )
        self.merge(batch)

    def merge(self, later: "TableSample") -> None:
        self.rows, self.missing = self.rows + later.rows, self.missing + later.missing
        self.missing_ids += later.missing_ids
        self.unseen += later.unseen
        if not len(later.tickets):
            return
        tickets = np.concatenate([self.tickets, later.tickets])
        kept = _lowest(tickets, _size_for(later.matrix), 1)
        self.tickets, self.matrix = tickets[kept], _stacked(self.matrix, later.matrix)[kept]
        if later.offsets is not None:
            self.offsets = _stacked(self.offsets, later.offsets)[kept]


def _size_for(matrix: Any) -> int:
    if not isinstance(matrix, np.ndarray):
        return _MOST_ROWS // 2
    return int(min(max(_CELLS // matrix.shape[1], _FEWEST_ROWS), _MOST_ROWS))


def _lowest(tickets: NDArray[np.float64], size: int, below: float) -> NDArray[np.intp]:
    if len(tickets) > 2 * size:
        below = min(below, 1.5 * size / len(tickets))  # saves sorting those that cannot win
    places = np.flatnonzero(tickets < below)
    return places[tickets[places].argsort(kind="stable")[:size]]


def _count_missing(matrix: NDArray[np.float32]) -> NDArray[np.int64]:
    is_missing = np.isnan(matrix)
    if not is_missing.any():
        return np.zeros(matrix.shape[1], np.int64)
    return np.asarray(is_missing.view(np.uint8).sum(axis=0, dtype=np.uint32), np.int64)


def _stacked(first: Any, second: Any) -> Any:
    if first is None:
        return second
    if isinstance(first, np.ndarray):
        return np.concatenate([first, second])
    from scipy import sparse  # slow to import

    return sparse.vstack([first, second], format="csr")


def require_profile(predictor: Predictor) -> None:
    """Refuse `--fail-on-drift` where it could only pass."""
    if read_profile(predictor) is None:
        cause = "the model has no profile of its training rows to compare the table with"
        remedy = "Train it again from its table with this release, or leave the option out."
        raise Refused(cause, "--fail-on-drift", remedy)


def measure_drift(predictor: Predictor, table: TableSample) -> Drift:
    if (profile := read_profile(predictor)) is None:
        return Drift()
    if not table.rows:
        return Drift([])
    tests = 2 * (len(profile.features) + len(profile.outputs))
    clustering = (profile.group_size - 1) * (1 / table.rows + 1 / profile.training_rows)
    comparison = _Comparison(predictor, table, Chance(tests, clustering))
    return Drift(comparison.columns(profile.features), comparison.predictions(profile))


def read_profile(predictor: Predictor) -> Profile | None:
    attribute = predictor.booster.attr(ATTRIBUTE)
    try:
        return _parsed(attribute) if attribute else None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        cause = "the file is damaged (its profile cannot be read)"
        raise Refused(cause, "the model", RESTORE_IT) from None


@dataclass(frozen=True)
class _Comparison:
    predictor: Predictor
    table: TableSample
    chance: Chance

    def columns(self, features: list[FeatureProfile]) -> list[ColumnDrift]:
        """The columns as `importance` has them. A vector among others is its worst element."""
        columns = feature_columns(self.table.matrix, [each.position for each in features])
        columns.sort(axis=1)  # which puts NaN last
        present = (~np.isnan(columns)).sum(axis=1).tolist()
        found = [
            self._id(each) if each.unseen else self._feature(each, values[:rows])
            for each, values, rows in zip(features, columns, present, strict=True)
        ]
        about = self.predictor.about
        if [column.kind for column in about.encoding.inputs] == ["vector"]:
            names = [about.features[each.position] for each in features]
            return [replace(each, column=name) for each, name in zip(found, names, strict=True)]
        found.sort(key=lambda each: (each.drifted, each.distance))
        worst = {each.column: each for each in found}
        return [worst[e["feature"]] for e in self.predictor.importance() if e["feature"] in worst]

    def _feature(self, profile: FeatureProfile, ascending: NDArray[np.float32]) -> ColumnDrift:
        assert profile.values
        if isinstance(self.table.matrix, np.ndarray):
            rows, missing = self.table.rows, int(self.table.missing[profile.position])
        else:
            rows, missing = len(self.table.tickets), len(self.table.tickets) - len(ascending)
        return self._column(profile, missing, rows, profile.values.shift(ascending, self.chance))

    def _id(self, profile: FeatureProfile) -> ColumnDrift:
        """An id's feature is fitted otherwise in training, so only unseen ids are compared."""
        assert profile.unseen
        name, rows = profile.column, self.table.rows
        missing, unseen = self.table.missing_ids[name], self.table.unseen[name]
        if self.predictor.encoder.id_tables[name].places(np.array([MISSING_KEY]))[0] < 0:
            unseen -= missing
        present = max(rows - missing, 1)
        shift = profile.unseen.rise(unseen / present, present, self.chance)
        return self._column(profile, missing, rows, shift)

    def _column(
        self, profile: FeatureProfile, missing: int, rows: int, of_values: Shift
    ) -> ColumnDrift:
        share = missing / rows
        drifted, distance = max(of_values, profile.missing.shift(share, rows, self.chance))
        return ColumnDrift(
            profile.column, round(distance, 6), share, profile.missing.share, drifted
        )

    def predictions(self, profile: Profile) -> ColumnDrift | None:
        if not profile.outputs:
            return None
        about = self.predictor.about
        has_classes = bool(about.classes)
        predict = self.predictor.margins if has_classes else self.predictor.scores
        matrix = without_features(self.table.matrix, profile.blanked)
        found = predict(matrix, self.table.offsets)
        values = profiled_outputs(
            found[:, 1::2] if about.encoding.target_classes else found, has_classes
        )
        shifts = list(map(self._output, profile.outputs, np.sort(values.T, axis=1)))
        drifted, distance = worst = max(shifts)
        name = about.outputs[shifts.index(worst)] if about.encoding.more_labels else "prediction"
        return ColumnDrift(name, round(distance, 6), 0.0, 0.0, drifted)

    def _output(self, profile: OutputProfile, ascending: NDArray[np.float32]) -> Shift:
        """Predictions may resemble those of the held-out rows, or those of the training rows."""
        if profile.held_out is None:
            return profile.mean.shift(ascending, self.chance)
        return min(
            each.shift(ascending, self.chance) for each in (profile.held_out, profile.trained)
        )
