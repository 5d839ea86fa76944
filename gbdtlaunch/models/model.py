"""A trained model, opened once to score many tables and rows."""

import copy
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import xgboost

from ..common import text
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..common.executor import Threads
from ..config.options import build_spec
from ..config.values import is_sparse
from ..data.preprocess.features import FeatureReader, category_notices
from ..data.preprocess.schema import Schema
from ..data.preprocess.steps.prepared import check_prepared
from ..data.readers.formats.frames import index_of
from ..data.sources.resolver import SourceResolver
from ..store.run_store import RunStore
from .categories import saved_with_categories
from .description import ID_TABLES_ATTRIBUTE
from .evaluation.drift import TableSample, measure_drift
from .loading import open_model
from .predicting.drift_report import Drift
from .predicting.predictions import Predictions
from .predicting.predictor import Encoded, Predictor
from .predicting.results import Results
from .predicting.rows import Row

if TYPE_CHECKING:
    import pandas as pd

Steps = Sequence[Callable[[Any], Any]]

_SHOWN_COLUMNS = 5
_ENCODED = "gbdtlaunch_encoded"  # a key in a frame's `attrs`, which its slices keep
_ROWS_OF_ONE_THREAD = 64  # XGBoost shares its work out in blocks of this many


class _Booster(xgboost.Booster):
    """A Booster whose `inplace_predict` also accepts the frame that `Model.transform` returns.

    XGBoost accepts category codes in an array, but not in a frame, where a number could also
    be the category itself. So a frame that is marked as encoded is converted to an array.
    """

    def inplace_predict(self, data: Any, *arguments: Any, **options: Any) -> Any:
        is_encoded = _ENCODED in getattr(data, "attrs", ()) and data.ndim == 2
        if is_encoded and (data.dtypes == "float32").all() and self._has_features(list(data)):
            data = data.to_numpy()
        return super().inplace_predict(data, *arguments, **options)

    def _has_features(self, names: list[str]) -> bool:
        return self.feature_names in (None, names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as a plain Booster, which opens without gbdtlaunch."""
        return xgboost.Booster, (), self.__getstate__()


class Model(text.ShownAsFacts):
    """A trained model with the encodings of its table, from `gbdtlaunch.load`.

    Threads can share it. Where a method takes a table, that is anything `predict` reads, a list
    of dicts, or one dict.
    """

    def __init__(self, path: Path, store: RunStore) -> None:
        self._predictor, self.path = open_model(path, store=store), str(path)
        about = self._predictor.about
        self.task: str = about.task
        self.classes: list[Any] | None = copy.deepcopy(
            about.encoding.target_classes or about.classes
        )
        self.labels = about.encoding.labels
        self.threshold = self._predictor.decision.threshold
        self.columns = [column.name for column in about.encoding.required]

    def __fspath__(self) -> str:
        return self.path

    @cached_property
    def booster(self) -> xgboost.Booster:
        """A copy of the XGBoost Booster, for use with `transform`, such as in SHAP."""
        saved = saved_with_categories(self._predictor.booster, self._predictor.about.encoding)
        return _Booster(model_file=saved)

    @cached_property
    def _on_one_thread(self) -> Predictor:
        """A predictor for a few rows. Waking all of XGBoost's threads is slow on a busy machine."""
        predictor = copy.copy(self._predictor)
        predictor.booster = predictor.booster.copy()
        predictor.booster.set_attr(**{ID_TABLES_ATTRIBUTE: None})  # the encoder has them
        predictor.use_one_thread()
        return predictor

    def predict(
        self,
        table: Any,
        *,
        carry: str | int | Sequence[str | int] | None = None,
        threshold: float | None = None,
        contributions: bool = False,
        steps: Steps | None = None,
        prepared: bool = False,
    ) -> Predictions:
        """A row of predictions for each row, with the options of `gbdtlaunch.predict`.

        Example:
            >>> [answer] = model.predict({"age": 41, "town": "Oslo"}).to_dicts()
        """
        rows = _as_rows(table, self._predictor.about.encoding)
        is_small = rows is not None and len(rows) <= _ROWS_OF_ONE_THREAD
        predictor = self._on_one_thread if is_small else self._predictor
        results = Results.of(predictor, carry, threshold, contributions)
        scorer, sample = results.new_scorer(), TableSample()
        if rows is None:
            with self._reading(table, results, steps, prepared) as (reader, notices):
                batches = chain(
                    results.batches(reader, scorer, sample), results.header(reader.encoder)
                )
                kept = pa.Table.from_batches(batches)
        else:
            ready = self._prepared(rows, steps, prepared)
            encoded = self._predictor.encode(ready)
            notices = self._notices(encoded)
            kept = pa.Table.from_batches([results.of_rows(rows, ready, encoded, scorer)])
        drift = measure_drift(predictor, sample) if rows is None else Drift()
        notices = notices + scorer.notices() + drift.notices()
        announce(notices)
        index = index_of(table if isinstance(table, list | tuple) else [table])
        return Predictions(
            kept, len(kept), scorer.scores(), notices, index, len(results.carry), drift=drift
        )

    def transform(self, table: Any, *, steps: Steps | None = None, prepared: bool = False) -> Any:
        """The numbers that the trees see: a pandas frame, or a CSR matrix if the model is sparse.

        A category is its code, since `shap` takes no categorical columns.
        """
        import pandas as pd

        if (rows := _as_rows(table, self._predictor.about.encoding)) is None:
            with self._reading(table, Results(self._predictor), steps, prepared) as (
                reader,
                notices,
            ):
                matrices = [features.matrix for features in reader]
            matrix = self._predictor.stacked(matrices)
        else:
            encoded = self._predictor.encode(self._prepared(rows, steps, prepared))
            matrix, notices = encoded.matrix, self._notices(encoded)
        announce(notices)
        if self._predictor.about.encoding.is_sparse:
            return matrix
        index = index_of(table if isinstance(table, list | tuple) else [table])
        frame = pd.DataFrame(matrix, index, self._predictor.feature_names, copy=False)
        frame.attrs[_ENCODED] = True
        return frame

    def importance(self) -> "pd.DataFrame":
        """Each column as `feature`, and the `gain` of all its splits, from the largest down."""
        import pandas as pd

        return pd.DataFrame(self._predictor.importance())

    def _notices(self, encoded: Encoded) -> list[str]:
        return category_notices(self._predictor.about.encoding, encoded.unseen, encoded.respelled)

    def _prepared(self, rows: Sequence[Row], steps: Steps | None, prepared: bool) -> Sequence[Row]:
        """Apply the model's Python steps to the rows."""
        schema = self._predictor.about.encoding
        if not (schema.steps or steps):
            return rows
        spec = build_spec({"steps": steps, "prepared": prepared, "config": []}).data
        check_prepared(schema, spec, {name for row in rows for name in row})
        if not spec.steps:
            return rows
        from .predicting.stepped_rows import stepped_rows  # loads polars

        return stepped_rows(rows, schema, spec.steps)

    @contextmanager
    def _reading(
        self, table: Any, results: Results, steps: Steps | None, prepared: bool
    ) -> Iterator[tuple[FeatureReader, list[str]]]:
        """Yield a reader of the table, and a list that gets its notices when the block ends.

        It uses the system's temporary folder, since a service may have no writable workspace.
        """
        options = {"source": table, "steps": steps, "prepared": prepared, "config": []}
        spec, notices = build_spec(options).data, list[str]()
        with aws_errors_as_refused(), tempfile.TemporaryDirectory(prefix="gbdtlaunch-") as scratch:
            resolver = SourceResolver(Path(scratch), Account())
            reader = results.open(resolver.resolve(spec.sources), spec, Threads(Path(scratch)))
            yield reader, notices
        notices += resolver.notices + reader.notices()

    def facts(self) -> dict[str, str]:
        about, booster = self._predictor.about, self._predictor.booster
        gains = [each for each in self._predictor.importance() if each["gain"]]
        total = sum(each["gain"] for each in gains)
        leading = [f"{e['feature']} {e['gain'] / total:.0%}" for e in gains[:_SHOWN_COLUMNS]]
        facts = {
            "Model": f"{text.count(booster.num_boosted_rounds(), 'round')} of {about.objective}",
            "Run": about.run,
            "Label": ", ".join(about.encoding.labels),
            "Classes": text.listed([str(each) for each in about.classes or []]),
            "Columns": text.listed(self.columns),
            "Most gain": ", ".join(leading),
        }
        return {heading: fact for heading, fact in facts.items() if fact}

    def __repr__(self) -> str:
        return f"<Model of {self._predictor.about.run}>"


def _as_rows(table: Any, schema: Schema) -> Sequence[Row] | None:
    if table is None:
        raise Refused("there is no table", "DATA", "Give a path, a frame or dicts.")
    first = table[0] if isinstance(table, list | tuple) and table else None
    if is_sparse(table) or is_sparse(first):  # scipy's DOK matrix is a dict too
        return None
    is_dense = isinstance(first, list) or (isinstance(table, np.ndarray) and table.ndim == 2)
    if is_dense and [column.kind for column in schema.required] == ["vector"]:
        return [{schema.required[0].name: row} for row in table]
    if isinstance(table, Mapping):
        return [table]
    pandas = sys.modules.get("pandas")  # without importing it
    if pandas and isinstance(table, pandas.Series):  # a row of a frame
        return [table.to_dict()]
    is_rows = isinstance(table, list | tuple) and (not table or isinstance(table[0], Mapping))
    return table if is_rows else None
