"""Predict from a raw table, with the encodings that a model file carries."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost

from ..aws.account import Account
from ..config.spec import DataSpec, Kind
from ..errors import Refused, did_you_mean
from ..storage import workspace
from ..tables import values
from ..tables.batch import Batch
from ..tables.decoding import Decoder
from ..tables.encoding import Encoding, Input
from ..tables.faults import Rejects
from ..tables.files import Gatherer
from ..tables.profile import profile_table
from ..tables.reading import settle_readings
from ..tables.table import Part, Table, open_parts
from ..text import count
from .model import Description
from .scoring import Scorer

# A spreadsheet would run such a cell as a formula.
_FORMULA = re.compile(r"[=+\-@\t\r]")


class Predictor:
    def __init__(self, path: Path) -> None:
        try:
            self._booster = xgboost.Booster(model_file=bytearray(path.read_bytes() or b"?"))
        except xgboost.core.XGBoostError:
            cause = f"XGBoost {xgboost.__version__} cannot load this as a model"
            raise Refused(cause, str(path), "Name a run, or the model.ubj of one.") from None
        self._about = Description.of(self._booster.attr("gbdtlaunch"), str(path))
        self.scorer = Scorer(self._about.task)
        self.notices: list[str] = []

    def batches(self, spec: DataSpec, account: Account) -> Iterator[pl.DataFrame]:
        """One row for each row of the table, in order."""
        about, encoding = self._about, self._about.encoding
        with workspace.temporary() as scratch:
            gatherer = Gatherer(scratch, account)
            like = encoding.columns if encoding.header else None
            parts = open_parts(
                gatherer.gather(spec.sources), gatherer, spec, like, keep_empty_rows=True
            )
            table = _matched(parts, encoding)
            inputs = {table.names.index(each.name): each for each in encoding.inputs}
            label = self._label_input(table)
            wanted = inputs | {table.names.index(each.name): each for each in label}
            kinds: dict[int, Kind] = {position: each.kind for position, each in wanted.items()}
            unread = [p for p in range(len(table.names)) if kinds.get(p, "text") == "text"]
            profiles = profile_table(table, {}, unread, skip_bad_rows=False)
            readings = settle_readings(table, profiles, kinds, spec, wanted)
            words = {
                p: pl.Series(i.categories, dtype=pl.String)
                for p, i in inputs.items()
                if i.kind == "text"
            }
            rejects = Rejects(None)
            unseen: Counter[str] = Counter()

            def decode(part: int, batch: Batch) -> tuple[Decoder, pl.DataFrame, list[pl.Series]]:
                decoder = Decoder(table, part, batch, rejects.limit)
                columns = [
                    c
                    for p, i in inputs.items()
                    for c in decoder.features(readings[p], words.get(p), i.has_time)
                ]
                matrix = pl.DataFrame(
                    {str(n): c.cast(pl.Float32, strict=False) for n, c in enumerate(columns)}
                )
                lenient = Decoder(table, part, batch, 0)  # a label only feeds the score
                return (
                    decoder,
                    matrix,
                    [lenient.value(readings[table.names.index(i.name)]) for i in label],
                )

            for decoder, matrix, known in table.map(decode, "Predicting", rejects.limit):
                rejects.add(decoder.faults, "train")
                unseen += decoder.unseen
                if len(matrix) and not decoder.faults:
                    scores = self._scores(matrix.to_numpy(order="c"))
                    if known:
                        self.scorer.add(self._coded(known[0]), scores, *known[1:])
                    yield self._frame(scores)
            rejects.close()
        self.notices += dict.fromkeys(gatherer.notices)
        for name, cells in unseen.items():
            self.notices.append(
                f"{name!r} has {count(cells, 'cell')} of unseen categories, read as missing."
            )
        if self.scorer.unscored:
            self.notices.append(
                f"{count(self.scorer.unscored, 'row')} with no known label left unscored."
            )
        yield self._frame(np.empty((0, len(about.classes or []) or len(about.outputs))))

    def _label_input(self, table: Table) -> list[Input]:
        """The label, and for ranking the group, if the table has them."""
        encoding, classes = self._about.encoding, self._about.classes or []
        is_text = any(isinstance(each, str) for each in classes)
        needed = [Input(name=encoding.label, kind="text" if is_text else "number")]
        if encoding.group is not None:
            needed.append(Input(name=encoding.group, kind="text"))
        return needed if all(each.name in table.names for each in needed) else []

    def _coded(self, labels: pl.Series) -> Any:
        classes = self._about.classes
        if classes and isinstance(classes[0], str):
            codes = {str(name).lower(): n for n, name in enumerate(classes)}
            exact = labels.replace_strict(classes, range(len(classes)), default=None)
            return (
                exact.fill_null(labels.str.to_lowercase().replace_strict(codes, default=None))
                .cast(pl.Float64)
                .to_numpy()
            )
        numbers = values.as_floats(labels)
        if classes:
            numbers = numbers.replace_strict(
                list(map(float, classes)), range(len(classes)), default=None
            )
        return numbers.cast(pl.Float64).to_numpy()

    def _scores(self, matrix: Any) -> Any:
        """A column for each class or output."""
        about = self._about
        by_margin = about.objective in ("multi:softmax", "binary:logitraw")
        kind = "margin" if by_margin else "value"
        raw = self._booster.inplace_predict(matrix, predict_type=kind, validate_features=False)
        scores = np.asarray(raw, np.float32).reshape(len(matrix), -1)
        if by_margin:
            margins = scores if scores.shape[1] > 1 else np.hstack([np.zeros_like(scores), scores])
            odds = np.exp(margins - margins.max(axis=1, keepdims=True))
            return odds / odds.sum(axis=1, keepdims=True)
        return np.hstack([1 - scores, scores]) if about.task == "binary" else scores

    def _frame(self, scores: Any) -> pl.DataFrame:
        if (classes := self._about.classes) is None:
            return pl.DataFrame(
                dict(zip(self._about.outputs, scores.astype(np.float32).T, strict=True))
            )
        chosen = pl.Series(classes, strict=False).gather(scores.argmax(axis=1))
        chances = {
            f"probability_{name}": scores[:, n].astype(np.float32) for n, name in enumerate(classes)
        }
        return pl.DataFrame({"prediction": chosen, **chances})


def _matched(parts: list[Part], encoding: Encoding) -> Table:
    """By name. Without names on either side, by position among the columns of training."""
    features = [each.name for each in encoding.inputs]
    first = parts[0]
    if first.names and (encoding.header or set(features) <= set(first.names)):
        names = [*first.names, *(key for key in first.file.partition if key not in first.names)]
        if absent := [name for name in features if name not in names]:
            remedy = did_you_mean(absent[0], set(names) - set(features), "The model needs them.")
            cause = f"it has no column {', '.join(map(repr, absent[:10]))}"
            raise Refused(cause, first.file.name, f"Add the columns that are named. {remedy}")
        return Table(parts, names, optional=[name for name in names if name not in features])
    unlabelled = [name for name in encoding.columns if name != encoding.label]
    for names in (encoding.columns, unlabelled, features):
        if len(names) == first.reader.width:
            for part in parts:
                part.reader.names = None
            return Table(parts, names)
    cause = (
        f"it has {first.reader.width} columns, and the model's table had {len(encoding.columns)}"
    )
    raise Refused(cause, first.file.name, "Give it the same columns, with or without the label.")


def write_predictions(batches: Iterator[pl.DataFrame], out: Path) -> tuple[int, list[str]]:
    """CSV, or Parquet by its suffix. The file appears only when it is whole."""
    from pyarrow import parquet

    partial, rows, escaped = out.with_name(f".{out.name}.{os.getpid()}"), 0, False
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            writer = None
            for frame in batches:
                if out.suffix == ".parquet":
                    writer = writer or parquet.ParquetWriter(file, frame.to_arrow().schema)
                    writer.write_table(frame.to_arrow())
                else:
                    if frame.dtypes[0] == pl.String:
                        safe = frame.to_series().str.replace(f"^({_FORMULA.pattern})", "'$1")
                        escaped |= not safe.equals(frame.to_series())
                        frame = frame.with_columns(safe)
                    frame.write_csv(file, include_header=not rows)
                rows += len(frame)
            if writer:
                writer.close()
        partial.replace(out)
    finally:
        partial.unlink(missing_ok=True)
    warning = "Labels that a spreadsheet would run as formulas start with ' in the CSV; .parquet has them as they are."
    return rows, [warning] * escaped
