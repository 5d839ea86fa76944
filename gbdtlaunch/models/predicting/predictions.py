"""The result of `predict`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...common import text
from ...store import Storage
from .drift_report import Drift

if TYPE_CHECKING:
    import polars as pl


class Predictions(text.ShownAsFacts):
    """A row for each row of the table.

    Its columns are any that were carried, `prediction`, `probability_<class>` for each class, and
    any contributions. Several targets have `prediction_<label>` and `probability_<label>`.
    """

    def __init__(
        self,
        kept: Any,  # the output's path, the Storage of its parts, or an Arrow table
        rows: int,
        scores: dict[str, float],
        notices: list[str],
        index: Any = None,
        carried: int = 0,  # the number of carried columns
        text_answers: Sequence[int] = (),  # as the model's Description has them
        drift: Drift | None = None,
    ) -> None:
        self._kept, self._index, self._carried = kept, index, carried
        self._text_columns = [*range(carried), *(carried + each for each in text_answers)]  # in CSV
        self.path = str(kept) if isinstance(kept, Path) else None
        if isinstance(kept, Storage):
            self.path = f"{kept.location}/"
        self.rows, self.scores, self.notices = rows, scores, notices
        self._drift = drift or Drift()
        document = self._drift.to_dict()
        self.drift: list[dict[str, Any]] | None = document["drift"]
        self.prediction_drift: dict[str, Any] | None = document["prediction_drift"]
        self.drifted = self._drift.drifted

    def check_drift(self) -> "Predictions":
        """Return these predictions, or raise CheckFailed if the table has drifted."""
        self._drift.check(self)
        return self

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        from .csv_output import read_csv
        from .output import is_parquet
        from .parts import PartFolder

        if isinstance(self._kept, Storage):
            return PartFolder(self._kept).to_polars(self._text_columns)
        if not isinstance(self._kept, Path):
            return pl.DataFrame(self._kept)
        with self._kept.open("rb") as file:
            if is_parquet(self._kept.suffix):
                return pl.read_parquet(file)
            return read_csv(file.read(), self._text_columns)

    def to_pandas(self) -> Any:
        """The predictions as a pandas frame, with the index of the frame that was scored."""
        table = self.to_polars()
        frame = table.to_pandas()
        for column in table.get_columns()[: self._carried]:
            if column.dtype.is_integer() and column.has_nulls():  # floats would round long ids
                frame[column.name] = column.to_pandas(use_pyarrow_extension_array=True)
        return frame if self._index is None else frame.set_axis(self._index)

    def to_dicts(self) -> list[dict[str, Any]]:
        """A dict for each row."""
        rows: list[dict[str, Any]]
        rows = self.to_polars().to_dicts() if self.path else self._kept.to_pylist()
        return rows

    def to_dict(self) -> dict[str, Any]:
        """The document that `gbdtlaunch predict --json` prints."""
        scores = self.scores or None
        counted = {"out": self.path, "rows": self.rows, "scores": scores}
        return counted | self._drift.to_dict() | {"notices": self.notices}

    def facts(self) -> dict[str, str]:
        where = f" in {self.path}" if self.path else ""
        scores = {name: text.score(value) for name, value in self.scores.items()}
        return {
            "Predictions": text.count(self.rows, "row") + where,
            **scores,
            **self._drift.facts(),
        }

    def __repr__(self) -> str:
        return f"<Predictions of {text.count(self.rows, 'row')}>"
