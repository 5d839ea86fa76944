"""Encode a new table as the matrices that a model expects, using its training schema."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...common.console import progress
from ...common.executor import Executor
from ...common.machine import cores, on_all_cores
from ...common.text import count
from ...config.spec import DataSpec
from ...config.values import SparseMatrix
from ...runtime.util.parallel import chain_ahead
from ..readers.arrays import Array
from ..readers.assembly import Assembly
from ..readers.batch import MAX_FAULTS, Batch, RowFault
from ..readers.carry import Carried, find_carried
from ..readers.spellings import Markers
from ..readers.table import Split
from ..sources.files import File
from .bounds import known_bounds
from .cells.decoder import Decoder
from .cells.words import without_point_zero
from .derive.deriver import Deriver
from .encoder import Encoder, unseen_notices
from .fitting import notices
from .fitting.inference import settle_formats
from .fitting.scan import ScanRequest, scan_table
from .ids import MISSING_KEY, IdTables, Keys
from .labels import Labels, class_numbers, read_labels
from .rejects import Rejects
from .schema import Column, Format, Schema


@dataclass(frozen=True)
class GroundTruth:
    """What the predictions of one batch are scored against."""

    labels: Mapping[str, Labels]  # by column. Of several, the table may have only some
    weights: NDArray[np.float64] | None
    groups: NDArray[np.object_] | None
    uppers: NDArray[np.float64] | None = None  # if the labels are lower bounds

    @staticmethod
    def columns(schema: Schema, label_is_text: bool, present: Container[str]) -> list[Column]:
        """The labels, weight and group that a table has. The list is empty without a label."""
        if not any(name in present for name in schema.labels):
            return []
        if schema.label_upper is not None and schema.label_upper not in present:
            return []
        texts = [schema.label] if label_is_text else schema.text_targets
        found = [
            Column(name, "text" if name in texts else "number", decimal=schema.decimals.get(name))
            for name in schema.labels
        ]
        numbers = (name for name in (schema.label_upper, schema.weight) if name is not None)
        found += [Column(name, decimal=schema.decimals.get(name)) for name in numbers]
        found += [] if schema.group is None else [Column(schema.group, "text")]
        return [each for each in found if each.name in present]

    @classmethod
    def read(
        cls,
        batch: Batch,
        format: Format,
        markers: Markers,
        columns: Sequence[Column],
        schema: Schema,
    ) -> Self:
        upper = schema.label_upper
        decoder = Decoder(batch, format, markers, 0, upper=upper)  # a fault leaves its row unscored
        columns = [each for each in columns if each.name != upper]
        others = {c.name: read_labels(decoder, c.name, c.kind == "text") for c in columns}
        labels = {name: others.pop(name) for name in schema.labels if name in others}
        weights = groups = uppers = None
        if upper is not None:
            labels[schema.label], uppers = known_bounds(decoder, schema.label, upper)
        for each in others.values():
            if isinstance(each.found, np.ndarray):
                weights = each.found[each.places]
            else:
                # pandas writes the group 1 as 1.0 in a file that has gaps.
                names = [word and without_point_zero(word) for word in each.found]
                groups = np.array(names, object)[each.places]
        return cls(labels, weights, groups, uppers)

    def coded(self, classes: Mapping[str, Sequence[Any] | None]) -> NDArray[np.float64]:
        """Class numbers or values, and NaN for a label that is missing or new.

        `classes` are by label. If there are several, the result has a column for each.
        """
        rows = len(next(iter(self.labels.values())).places)
        columns = [np.full(rows, np.nan)] * len(classes)
        for number, (name, its) in enumerate(classes.items()):
            if labels := self.labels.get(name):
                codes = class_numbers(labels.found, its) if its else labels.found
                columns[number] = np.asarray(codes, np.float64)[labels.places]
        return np.column_stack(columns) if len(columns) > 1 else columns[0]


@dataclass(frozen=True)
class Features:
    """The encoded rows of one batch."""

    matrix: Any  # of float32: an array, or a CSR matrix if the schema is sparse
    offsets: NDArray[np.float32] | None
    truth: GroundTruth | None  # if the table has labels
    carried: dict[str, Array]
    faults: list[RowFault]
    unseen: Counter[str]
    respelled: Counter[str]
    id_keys: dict[str, Keys] = field(default_factory=dict)  # of the columns encoded by target
    missing_ids: Counter[str] = field(default_factory=Counter)  # which the matrix does not show


@dataclass(frozen=True)
class FeatureEncoder:
    """Encodes the batches of a split. It keeps no state, so any thread or worker can run it."""

    encoder: Encoder
    formats: Sequence[Format]
    markers: Markers
    known: Sequence[Column]  # the label, weight and group columns that the table has
    carried: Sequence[Carried]

    def batches(self, split: Split) -> Iterator[Batch]:
        names = [each.name for each in (*self.encoder.schema.encoded, *self.known)]
        carried = [each.name for each in self.carried]
        names = list(dict.fromkeys(names + carried))
        return split.batches(names, apart=self.formats.__getitem__, verbatim=set(carried))

    def encode(self, batch: Batch) -> Features:
        format = self.formats[batch.file]
        decoder = Decoder(batch, format, self.markers, MAX_FAULTS + 1)
        matrix, offsets = self.encoder.matrix(decoder), self.encoder.offsets(decoder)
        truth = None
        if self.known:
            truth = GroundTruth.read(batch, format, self.markers, self.known, self.encoder.schema)
        carried = {each.name: each.read(batch) for each in self.carried}
        inputs = self.encoder.schema.inputs
        ids = {each.name: decoder.id_keys(each.name) for each in inputs if each.kind == "target"}
        keys = ((each.name, decoder.id_keys(each.name)) for each in inputs if each.is_id)
        missing_ids = Counter({name: int((each == MISSING_KEY).sum()) for name, each in keys})
        noted = decoder.faults, decoder.unseen, decoder.respelled
        return Features(matrix, offsets, truth, carried, *noted, ids, missing_ids)


class FeatureReader:
    def __init__(
        self,
        files: Sequence[File],
        spec: DataSpec,
        schema: Schema,
        label_is_text: bool,
        executor: Executor,
        id_tables: IdTables | None = None,
        carry: Sequence[str | int] = (),
        optional: Sequence[Column] = (),
    ) -> None:
        """`optional` are more inputs, to be read if the table has them."""
        # Training's missing-value markers apply, along with any that are given now.
        missing = (*schema.missing, *(spec.missing or ()))
        not_missing = (*schema.not_missing, *(spec.not_missing or ()))
        spec = spec.model_copy(update={"missing": missing, "not_missing": not_missing})
        markers = Markers.of(missing, not_missing)
        header = schema.columns if schema.header else []
        assembly = Assembly({"train": files}, spec, executor, header, code_page=schema.code_page)
        features = [each.name for each in schema.required]
        self.table = table = assembly.for_prediction(
            features, schema.columns, schema.outcomes, schema.header, list(map(str, carry))
        )
        if found := [each for each in optional if each.name in table.names]:
            schema = replace(schema, inputs=[*schema.inputs, *found])
        carried = find_carried(table, carry, bool(spec.union_columns))

        derivation = schema.derivation
        present = derivation.columns_after(table.names) if derivation else table.names
        known = GroundTruth.columns(schema, label_is_text, present)
        targets = derivation.as_stored(known) if derivation else known
        targets = [each for each in targets if each.name not in features]
        spelled = [each for each in (*schema.required, *targets) if each.kind in ("number", "date")]
        names = [each.name for each in spelled]
        dates = {each.name for each in spelled if each.kind == "date"}
        # After training on decimal commas, a plain 45.500 may mean 45500.
        skim = set() if schema.has_decimal_comma and schema.rules >= 3 else set(names) - dates
        request = ScanRequest(
            names, markers, skim, set(names), dict.fromkeys(names, 0), dates=dates
        )
        self._rejects = Rejects(table, None)
        scan = scan_table(table, request, executor, self._rejects)
        formats = settle_formats(table, scan.profiles, schema.required, spec, schema.rules, targets)
        if derivation:
            table.add_computed(Deriver(derivation, dict(enumerate(formats)), markers))
        self.encoder = FeatureEncoder(Encoder(schema, id_tables), formats, markers, known, carried)
        self._notices = [*dict.fromkeys(assembly.notices), *notices.of_lines(scan)]
        if known and schema.weight is not None and schema.weight not in present:
            self._notices.append(f"There is no column {schema.weight!r}, so scores are unweighted.")
        if schema.label in present and (upper := schema.label_upper) and upper not in present:
            self._notices.append(f"There is no column {upper!r}, so there are no scores.")
        self._notices += _of_narrow_matrices(spec, schema)
        self._unseen, self._respelled = Counter[str](), Counter[str]()

    def __iter__(self) -> Iterator[Features]:
        """Yield every row in order, a batch at a time, or raise Refused."""
        splits = self.table.splits
        streams = (zip(repeat(n), self.encoder.batches(split)) for n, split in enumerate(splits))
        with progress("Predicting", len(splits)) as bar:

            def batches() -> Iterator[Batch]:
                for done, batch in chain_ahead(streams, cores()):
                    bar(done)
                    yield batch

            for features in on_all_cores(self.encoder.encode, batches()):
                self.note(features.faults, features.unseen, features.respelled)
                if features.matrix.shape[0] and not features.faults:
                    yield features
        self.close()

    def note(self, faults: list[RowFault], unseen: Counter[str], respelled: Counter[str]) -> None:
        """Record the faults and counts from the next rows, wherever those were encoded."""
        self._rejects.add(faults)
        self._unseen += unseen
        self._respelled += respelled

    def close(self) -> None:
        """Refuse if any row had a fault."""
        self._rejects.close()

    def notices(self) -> list[str]:
        return self._notices + category_notices(
            self.encoder.encoder.schema, self._unseen, self._respelled
        )


def _of_narrow_matrices(spec: DataSpec, schema: Schema) -> list[str]:
    """Warn of a matrix narrower than training's: scikit-learn shifts libsvm's 1-based indices."""
    widths = {each.matrix.shape[1] for each in spec.sources if isinstance(each, SparseMatrix)}
    return [
        f"The matrix has {count(width, 'column')} and training had {column.feature_count:,}; "
        "the last are read as missing. If it is from a libsvm file, load that with zero_based=True."
        for column in schema.inputs
        for width in sorted(widths)
        if column.sparse and column.name == "features" and width < column.feature_count
    ]


def category_notices(schema: Schema, unseen: Counter[str], respelled: Counter[str]) -> list[str]:
    said = unseen_notices(schema, unseen)
    said += [
        f"{name!r} has {count(cells, 'cell')} spelled unlike training's categories, each "
        "matched to the one category of the same value."
        for name, cells in respelled.items()
    ]
    return said
