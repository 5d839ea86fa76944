"""Raw rows -> features -> margins -> probabilities and the table's own labels.

An exported model ships this module and what it imports. They need only numpy, scipy, pyarrow and
xgboost, and run on Python 3.10.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import xgboost
from numpy.typing import NDArray

from ...common.errors import RESTORE_IT, Problem, Refused, refuse
from ...data.preprocess.cells.decoder import FOR_ROWS, Decoder
from ...data.preprocess.derive.deriver import Deriver
from ...data.preprocess.encoder import Encoder
from ...data.preprocess.schema import Column
from ...data.readers import arrays
from ...data.readers.batch import MAX_FAULTS, RowFault
from ...data.readers.spellings import unique_names
from ...runtime.objectives.metric_params import read_metric_params
from ...runtime.objectives.objective import objective_of
from ...runtime.objectives.outputs import class_probabilities
from ..description import ATTRIBUTE, ID_TABLES_ATTRIBUTE, Description, read_decision, read_id_tables
from .cell_cache import CellCache
from .compact import CompactModel
from .row_formats import respelled
from .rows import Row, batches

Floats: TypeAlias = NDArray[np.float32]
Matrix: TypeAlias = Any  # a row of features for each row of a table, dense or CSR


@dataclass
class Encoded:
    matrix: Matrix
    offsets: Floats | None = None
    # Counts of cells by column: unseen categories, and known ones in another spelling.
    unseen: Counter[str] = field(default_factory=Counter)
    respelled: Counter[str] = field(default_factory=Counter)


class Predictor:
    """Encodes rows and predicts. Threads can share it, and it can be pickled for workers."""

    def __init__(
        self, booster: xgboost.Booster, place: str = "the model", about: Description | None = None
    ) -> None:
        """`about` is the booster's description, if that has been read already."""
        self.booster, self.about = booster, about or Description.of(booster.attr(ATTRIBUTE), place)
        self.params = _params_of(booster, self.about, place)  # the hyperparameters that metrics use
        self.objective = objective_of(self.params)
        self.decision = read_decision(booster, place)
        self.levels = self.objective.levels(self.params)  # quantiles or expectiles
        id_tables = read_id_tables(booster.attr(ID_TABLES_ATTRIBUTE), self.about.encoding, place)
        self.encoder = Encoder(self.about.encoding, id_tables)
        self._markers = self.about.encoding.markers
        # The numeric features that need no check for a missing marker such as -999.
        numbers = [each.name for each in self.about.encoding.inputs if each.kind == "number"]
        self._unmarked = frozenset([] if self._markers.numbers else numbers)
        derived = self.about.encoding.derived_inputs  # these need their operands' exact values
        self._unmarked -= {name for each in derived for name in (each.name, *each.reads)}
        self._cache = CellCache(self.about.encoding)
        self.width = self.about.width
        self.margin_columns = slice(None)  # of the booster's; see `of_target`
        self._compact = CompactModel.of(booster) if self.about.encoding.is_sparse else None

    def of_target(self, number: int) -> "Predictor":
        """A predictor of one of several targets alone. It shares this one's booster."""
        alone = copy.copy(self)
        alone.about = self.about.targets[number]
        alone.width, alone.margin_columns = alone.about.width, slice(number, number + 1)
        return alone

    def use_one_thread(self) -> None:
        self.booster.set_param({"nthread": 1})
        self._compact = self._compact and self._compact.on_one_thread()

    def saved(self) -> bytes:
        """The bytes of a model file that predicts as this does, without needing its run."""
        return bytes(self.booster.save_raw("ubj"))

    def encode(
        self,
        rows: Sequence[Row],
        absent_is_missing: bool = False,
        spelled: Sequence[Column] = (),
    ) -> Encoded:
        """Encode rows, each a mapping from column name to a value or to CSV-like text.

        `spelled` has the columns whose decimal mark or date order differs from training's.
        """
        schema = self.about.encoding
        encoded, matrices, keys = Encoded(None), [], []
        if schema.offset is not None:
            encoded.offsets = np.empty(len(rows), np.float32)
        faults: list[RowFault] = []
        if not spelled and schema.rules >= 3:
            spelled = respelled(schema, rows)
        changed = {column.name: column for column in spelled}
        columns = [changed.get(column.name, column) for column in schema.required]
        cells = self._cache.keys(rows, columns)
        for batch, format in batches(rows, columns, absent_is_missing, self._unmarked):
            if schema.derivation:
                deriver = Deriver(schema.derivation, {0: format}, self._markers, FOR_ROWS)
                deriver.add_to(batch, (each.name for each in schema.encoded), MAX_FAULTS)
            batch.floats |= self._cache.recall(cells)
            decoder = Decoder(batch, format, self._markers, MAX_FAULTS, FOR_ROWS)
            matrices.append(self.encoder.matrix(decoder))
            self._cache.keep(cells, decoder, matrices[-1])
            keys.append(batch.keys)
            if encoded.offsets is not None:
                encoded.offsets[batch.keys] = self.encoder.offsets(decoder)
            encoded.unseen.update(decoder.unseen)
            encoded.respelled.update(decoder.respelled)
            faults += decoder.faults
        first = sorted(faults, key=lambda fault: fault.key)[:MAX_FAULTS]
        refuse([Problem(f.cause, f"row {f.key + 1}, column {f.column!r}", f.remedy) for f in first])
        encoded.matrix = self.stacked(matrices)
        if len(keys) > 1:
            encoded.matrix = encoded.matrix[np.argsort(np.concatenate(keys))]
        return encoded

    def stacked(self, matrices: Sequence[Matrix]) -> Matrix:
        """Stack the encoder's matrices, dense or sparse, into one."""
        if len(matrices) == 1:
            return matrices[0]
        empty = np.empty((0, len(self.about.features)), np.float32)
        if not self.about.encoding.is_sparse:
            return np.concatenate([empty, *matrices])
        from scipy import sparse  # slow to import

        return sparse.vstack([sparse.csr_matrix(empty), *matrices], format="csr")

    def margins(self, matrix: Matrix, offsets: Floats | None = None) -> Floats:
        """The raw margins, with a column for each of XGBoost's outputs (one for a binary model).

        Quantiles and expectiles are not sorted here, so they may cross.
        """
        return self._predict(matrix, offsets, "margin")

    def scores(self, matrix: Matrix, offsets: Floats | None = None) -> Floats:
        """By target: a column of probabilities for each class, or of values for each output."""
        if not matrix.shape[0]:
            return np.empty((0, self.width), np.float32)
        if calibration := self.decision.calibration:
            positive = calibration.probabilities(self.margins(matrix, offsets))
            return class_probabilities(positive, are_margins=False)
        by_margin = not self.objective.applies_inverse_link
        scores = self._predict(matrix, offsets, "margin" if by_margin else "value")
        if self.about.classes:
            return class_probabilities(scores, by_margin)
        if self.about.encoding.target_classes:
            return np.stack([1 - scores, scores], axis=2).reshape(len(scores), -1)
        # Each level has trees of its own, so they can cross. Sorting never raises their loss.
        return np.sort(scores, axis=1) if len(self.levels) > 1 else scores

    def _predict(self, matrix: Matrix, offsets: Floats | None, kind: str) -> Floats:
        booster = self.booster
        if self._compact:
            booster, matrix = self._compact.booster, self._compact.narrowed(matrix)
        raw = booster.inplace_predict(
            matrix, predict_type=kind, validate_features=False, base_margin=offsets
        )
        return np.asarray(raw, np.float32).reshape(matrix.shape[0], -1)[:, self.margin_columns]

    def answers(self, scores: Floats, threshold: float | None = None) -> Any:
        """An Arrow batch of the predictions, then the probability of each class.

        Of several targets, only the positive classes have one. `threshold` overrides the model's.
        """
        threshold = self.decision.threshold if threshold is None else threshold
        columns = list(map(arrays.from_numpy, scores.T))
        about, names = self.about, self.about.classes
        if about.encoding.target_classes:
            columns, names = columns[1::2], list(about.encoding.labels)
        if names is None:
            return pa.record_batch(columns, about.outputs)
        parts = zip(about.targets, np.hsplit(scores, len(about.targets)), strict=True)
        chosen = [arrays.pick(_classes_of(each), choose(its, threshold)) for each, its in parts]
        headings = [*about.outputs, *(f"probability_{name}" for name in names)]
        return pa.record_batch([*chosen, *columns], headings)

    @cached_property
    def feature_names(self) -> list[str]:
        """The booster's feature names, or f0, f1 and so on if it has none."""
        return list(
            self.booster.feature_names or map("f{}".format, range(len(self.about.features)))
        )

    @cached_property
    def _columns(self) -> tuple[list[str], NDArray[np.intp]]:
        """The names used in importances and contributions, and the first feature of each.

        These are the table's columns. If its only column is a vector, they are the elements:
        for a sparse vector, only those that some tree splits on.
        """
        inputs, features = self.about.encoding.inputs, self.about.features
        if len(inputs) == 1 and inputs[0].kind == "vector":
            used = self.booster.get_score() if inputs[0].sparse else set(self.feature_names)
            firsts = [n for n, name in enumerate(self.feature_names) if name in used]
            return [features[n] for n in firsts], np.array(firsts, np.intp)
        positions = self.about.encoding.positions
        return list(positions), np.array([each.start for each in positions.values()], np.intp)

    def _by_column(self, values: NDArray[Any]) -> NDArray[Any]:
        """Sum the last axis, which has the features, into the columns of `_columns`."""
        (names, firsts), schema = self._columns, self.about.encoding
        sums = np.add.reduceat(values[..., : schema.calendar_start], firsts, axis=-1)
        for name, positions in schema.calendar_positions.items():
            sums[..., names.index(name)] += values[..., positions].sum(axis=-1)
        return sums

    def importance(self) -> list[dict[str, Any]]:
        """Each column's total gain, over all the features made from it, from the largest down."""
        gains, names = self.booster.get_score(importance_type="total_gain"), self._columns[0]
        totals = self._by_column(np.array([gains.get(n, 0.0) for n in self.feature_names]))
        found = sorted(zip(names, totals.tolist(), strict=True), key=lambda each: -each[1])
        return [{"feature": name, "gain": gain} for name, gain in found]

    def check_explainable(self) -> None:
        try:
            self._shap_values(np.full((1, len(self.about.features)), np.nan, np.float32))
        except xgboost.core.XGBoostError:
            cause = f"XGBoost {xgboost.__version__} has no SHAP values for this model's trees"
            remedy = "Use XGBoost 3.3 or newer, or train without multi_strategy=multi_output_tree."
            raise Refused(cause, "--contributions", remedy) from None

    def contributions(self, matrix: Matrix, offsets: Floats | None = None) -> Any:
        """An Arrow batch of SHAP values: for each margin, those of the columns, then the bias."""
        names, about = self._columns[0], self.about
        values = self._shap_values(matrix)
        if len(self.levels) > 1 and len(values):  # each follows its margin, which `scores` sorts
            order = np.argsort(self.margins(matrix, offsets), axis=1, kind="stable")
            values = np.take_along_axis(values, order[:, :, None], axis=1)
        values = np.concatenate([self._by_column(values), values[..., -1:]], axis=2)
        if about.encoding.offset is not None:
            assert offsets is not None
            names = [*names, about.encoding.offset]
            values = np.insert(values, -1, offsets[:, None], axis=2)
        if calibration := self.decision.calibration:  # so that they add up to the log-odds
            values = values * np.float32(calibration.slope)
            values[:, :, -1] += calibration.intercept
        if about.task == "multiclass":
            endings = [f"_{name}" for name in about.classes or []]
        else:
            endings = [name.removeprefix("prediction") for name in about.outputs]
        bias, *names = unique_names(["bias", *names])
        headings = [f"contribution_{name}{end}" for end in endings for name in (*names, bias)]
        by_heading = np.ascontiguousarray(values.reshape(len(values), len(headings)).T)
        return pa.record_batch(list(map(arrays.from_numpy, by_heading)), unique_names(headings))

    def _shap_values(self, matrix: Matrix) -> Floats:
        """SHAP values indexed by row, margin and feature, with the bias as the last feature."""
        shape = (
            matrix.shape[0],
            len(self.about.outputs) if self.about.task == "binary" else self.width,
        )
        if not matrix.shape[0]:
            return np.empty((*shape, len(self.about.features) + 1), np.float32)
        # An offset replaces the intercept. Pass an offset of 0, or XGBoost adds it to the bias.
        base = None if self.about.encoding.offset is None else np.zeros(shape, np.float32)
        rows = xgboost.DMatrix(matrix, base_margin=base, nthread=1)
        return self.booster.predict(
            rows, pred_contribs=True, validate_features=False, strict_shape=True
        )


def _classes_of(about: Description) -> Any:
    if about.has_text_classes:  # not `pa.array`, which imports pandas
        return arrays.strings(list(map(str, about.classes or ())))
    return arrays.from_numpy(np.array(about.classes))


def _params_of(booster: xgboost.Booster, about: Description, place: str) -> dict[str, Any]:
    try:
        stored = read_metric_params(booster)
    except (ValueError, TypeError, RecursionError):
        cause = "the file is damaged (its metrics cannot be read)"
        raise Refused(cause, place, RESTORE_IT) from None
    return stored | (about.params or {}) | {"objective": about.objective}


def choose(scores: Floats, threshold: float | None = None) -> NDArray[np.intp]:
    """The likeliest class, or the second of two wherever its probability reaches the threshold."""
    if threshold is not None:
        return (scores[:, 1] >= np.float32(threshold)).astype(np.intp)
    if scores.shape[1] == 2:  # `argmax` is slow along so short an axis
        return (scores[:, 1] > scores[:, 0]).astype(np.intp)
    return np.asarray(scores.argmax(axis=1))
