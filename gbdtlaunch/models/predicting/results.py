"""Turn a table's features into rows of predictions, and score them against its labels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ...common.errors import Refused
from ...common.executor import Executor
from ...config.spec import DataSpec
from ...data.preprocess.features import FeatureEncoder, FeatureReader, Features, GroundTruth
from ...data.preprocess.steps.prepared import check_has_made_columns, check_prepared
from ...data.readers.arrays import Array
from ...data.readers.formats.pairs import named_as_in_training
from ...data.sources.files import File
from ...runtime.util.parallel import ordered_map
from ..description import Description
from ..evaluation.drift import TableSample
from ..evaluation.metrics import Scorer
from ..evaluation.targets import scorer_for
from . import rows as python_rows
from .predictor import Encoded, Floats, Matrix, Predictor
from .rows import Row

_SCORES_OF_A_BATCH = 2**22  # so that memory does not grow with the classes or the contributions


class _Slice(NamedTuple):
    """The rows that are predicted in one call."""

    matrix: Matrix
    offsets: Floats | None
    carried: dict[str, Array]
    known: Sequence[Any]  # the labels, weights and groups, if the table has labels


@dataclass(frozen=True)
class Results:
    """A predictor, and the options that choose its output columns."""

    predictor: Predictor
    carry: Sequence[str | int] = ()
    threshold: float | None = None
    contributions: bool = False

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        carry: str | int | Sequence[str | int] | None = None,
        threshold: float | None = None,
        contributions: bool = False,
    ) -> Self:
        """Check the options as the user gave them, and refuse any that do not suit the model."""
        if threshold is not None:
            place, task = f"--threshold {threshold}", predictor.about.task
            if task != "binary":
                cause = f"a threshold is for two classes, and the model's task is {task}"
                raise Refused(cause, place, "Leave it out.")
            if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
                raise Refused("this is not a probability", place, "Give a number from 0 to 1.")
            threshold = float(threshold)
        else:
            threshold = predictor.decision.threshold
        if contributions:
            predictor.check_explainable()
        return cls(predictor, as_columns(carry), threshold, contributions)

    def open(self, files: list[File], spec: DataSpec, executor: Executor) -> FeatureReader:
        about, tables = self.predictor.about, self.predictor.encoder.id_tables
        check_prepared(about.encoding, spec)
        schema = about.encoding
        required = [each.name for each in schema.required]
        files = [named_as_in_training(f, schema.labels, schema.columns, required) for f in files]
        open_reader: type[FeatureReader] = FeatureReader
        if spec.steps:
            from ...data.preprocess.steps.predicting import SteppedReader  # loads polars

            open_reader = SteppedReader
        reader = open_reader(
            files, spec, about.encoding, about.has_text_classes, executor, tables, self.carry
        )
        if not spec.steps:
            stored = {name for part in reader.table.parts for name in part.positions}
            check_prepared(about.encoding, spec, stored)
            check_has_made_columns(about.encoding, stored, files[0].name)
        next(self.header(reader.encoder))  # so that a clash of names is refused before any work
        return reader

    def new_scorer(self) -> Scorer:
        return scorer_for(self.predictor.about, self.threshold, self.predictor.params)

    def batches(
        self, table: Iterable[Features], scorer: Scorer, sample: TableSample, at_once: int = 2
    ) -> Iterator[Any]:
        """Arrow batches with one row for each row of the table, in order.

        XGBoost spreads a batch over the cores. With two `at_once`, its threads neither wait for
        this one to score and write, nor spin on cores that could be reading.
        """

        def predict(rows: _Slice) -> tuple[Any, Floats, Sequence[Any]]:
            scores = self.predictor.scores(rows.matrix, rows.offsets)
            return self._batch(rows.carried, scores, rows.matrix, rows.offsets), scores, rows.known

        for batch, scores, known in ordered_map(predict, self._slices(table, sample), at_once):
            if known:
                scorer.add(scores, *known)
            yield batch

    def _slices(self, table: Iterable[Features], sample: TableSample) -> Iterator[_Slice]:
        about = self.predictor.about
        width = self.predictor.width * (1 + self.contributions * len(about.features))
        step = max(1, _SCORES_OF_A_BATCH // width)
        for features in table:
            sample.add(features)
            truth = features.truth
            known = _known(truth, about) if truth else ()
            for start in range(0, features.matrix.shape[0], step):
                rows = slice(start, start + step)
                yield _Slice(
                    features.matrix[rows],
                    None if features.offsets is None else features.offsets[rows],
                    {name: cells[rows] for name, cells in features.carried.items()},
                    [None if each is None else each[rows] for each in known],
                )

    def header(self, encoder: FeatureEncoder) -> Iterator[Any]:
        """A batch with no rows, so that an empty table's result has its columns."""
        carried = {each.name: pa.nulls(0, each.type) for each in encoder.carried}
        empty = self.predictor.encode([])
        yield self._batch(carried, self.predictor.scores(empty.matrix), empty.matrix, empty.offsets)

    def of_rows(
        self, given: Sequence[Row], rows: Sequence[Row], encoded: Encoded, scorer: Scorer
    ) -> Any:
        """The result for dicts, in one batch. `rows` are the `given` ones after any steps."""
        about, schema = self.predictor.about, self.predictor.about.encoding
        scores = self.predictor.scores(encoded.matrix, encoded.offsets)
        present = {name for name in schema.leading if any(name in row for row in rows)}
        if known := GroundTruth.columns(schema, about.has_text_classes, present):
            for batch, format in python_rows.batches(rows, known, absent_is_missing=True):
                truth = GroundTruth.read(batch, format, schema.markers, known, schema)
                scorer.add(scores[batch.keys], *_known(truth, about))
        carried = {str(name): python_rows.values_of(given, str(name)) for name in self.carry}
        return self._batch(carried, scores, encoded.matrix, encoded.offsets)

    def _batch(
        self, carried: Mapping[str, Array], scores: Floats, matrix: Matrix, offsets: Floats | None
    ) -> Any:
        parts = [self.predictor.answers(scores, self.threshold)]
        if self.contributions:
            parts.append(self.predictor.contributions(matrix, offsets))
        names = [name for part in parts for name in part.schema.names]
        if clashes := [name for name in carried if name in names]:
            cause = f"the predictions have a column {clashes[0]!r} of their own"
            raise Refused(cause, "--carry", "Rename the table's column, or leave it out.")
        columns = [column for part in parts for column in part.columns]
        return pa.record_batch([*carried.values(), *columns], [*carried, *names])


def _known(truth: GroundTruth, about: Description) -> tuple[Any, ...]:
    """What a scorer takes after the scores."""
    return truth.coded(about.classes_by_label), truth.weights, truth.groups, truth.uppers


def as_columns(given: str | int | Sequence[str | int] | None) -> list[str | int]:
    if isinstance(given, str | int):
        given = str(given).split(",")
    return [] if given is None else list(dict.fromkeys(given))
