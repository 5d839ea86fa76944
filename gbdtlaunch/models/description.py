"""The description stored in a model file: everything needed to predict from a raw table.

It is read without pydantic, which AWS's serving image lacks.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, is_dataclass, replace
from functools import cache, cached_property
from itertools import zip_longest
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin, get_type_hints

from ..common.errors import RESTORE_IT, Refused
from ..data.preprocess import ids
from ..data.preprocess.schema import Schema
from ..runtime.model_file.decision import Decision

if TYPE_CHECKING:
    import xgboost

ATTRIBUTE = "gbdtlaunch"
ID_TABLES_ATTRIBUTE = "gbdtlaunch_ids"
LOSS_ATTRIBUTE = "gbdtlaunch_loss"  # the name and checksum of --objective-function
_VERSION = 3
_field_types = cache(get_type_hints)


@dataclass(frozen=True, kw_only=True)
class Description:
    version: int = _VERSION
    run: str
    dataset: str
    task: Literal["binary", "multiclass", "regression", "ranking"]
    objective: str
    outputs: list[str]  # the columns of a prediction that has no classes, or of several targets
    classes: list[int | float | str] | None
    features: list[str]  # stored empty for a sparse table, which may have millions
    encoding: Schema
    params: dict[str, Any] | None = None  # the hyperparameters that `--from` inherits
    # The packed sketches of its Dataset's and its parents' training rows, as manifests have them.
    training_rows: list[str] | None = None

    @classmethod
    def of(cls, attribute: str | None, place: str) -> "Description":
        if attribute is None:
            cause = "gbdtlaunch did not train this model, so its encodings are unknown"
            raise Refused(cause, place, "Predict with XGBoost itself.")
        try:
            stored = json.loads(attribute)
            if stored["version"] > _VERSION:
                cause = f"a newer gbdtlaunch wrote this file (format {stored['version']})"
                raise Refused(cause, place, "Upgrade gbdtlaunch.")
            description: Description = _built(cls, stored)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"the file is damaged (its description cannot be read: {error})"
            raise Refused(cause, place, RESTORE_IT) from None
        return replace(description, features=description.features or description.encoding.features)

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False, separators=(",", ":"))

    @cached_property
    def targets(self) -> list["Description"]:
        """For each label, the description of a model of that label alone."""
        schema = self.encoding
        if not schema.more_labels:
            return [self]
        pairs = zip_longest(range(len(schema.labels)), schema.target_classes or [])
        return [
            replace(self, encoding=schema.of_target(number), classes=its, outputs=["prediction"])
            for number, its in pairs
        ]

    @cached_property
    def width(self) -> int:
        """The columns of a row's scores: those of each target's classes or outputs, in turn."""
        return sum(len(each.classes or each.outputs) for each in self.targets)

    @property
    def classes_by_label(self) -> dict[str, list[int | float | str] | None]:
        return {each.encoding.label: each.classes for each in self.targets}

    @property
    def text_answers(self) -> list[int]:
        """The positions of the predictions that are text. There is one for each target."""
        return [number for number, each in enumerate(self.targets) if each.has_text_classes]

    @property
    def has_text_classes(self) -> bool:
        return any(isinstance(each, str) for each in self.classes or [])


def read_id_tables(attribute: str | None, schema: Schema, place: str) -> ids.IdTables:
    """The tables in a model's `ID_TABLES_ATTRIBUTE`, checked against its schema."""
    widths = {column.name: len(column.features) for column in schema.inputs if column.is_id}
    if not widths:
        return {}
    if attribute is None:
        remedy = "Use the model.ubj of the run's own folder, which has them."
        raise Refused("the model lacks the tables that encode its ids", place, remedy)
    with suppress(ValueError, RecursionError):
        tables = ids.unpack(attribute)
        if {name: table.values.shape[1] for name, table in tables.items()} == widths:
            return tables
    raise Refused("the file is damaged (its tables of ids cannot be read)", place, RESTORE_IT)


def read_decision(booster: "xgboost.Booster", place: str) -> Decision:
    try:
        return Decision.of(booster)
    except ValueError as error:
        cause = f"its threshold and calibration cannot be read ({error})"
        raise Refused(cause, place, RESTORE_IT) from None


def _built(hint: Any, value: Any) -> Any:
    """Convert JSON to the annotated type, or raise TypeError. Dataclasses ignore unknown keys."""
    if type(value) is hint or hint is Any or (hint is float and type(value) is int):
        return value
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Literal and value in arguments:
        return value
    if origin in (Union, UnionType):
        if type(value) in arguments:  # as most are: a failed choice is slow
            return value
        for choice in arguments:
            with suppress(TypeError):
                return _built(choice, value)
    elif origin in (list, tuple) and isinstance(value, list):
        is_uniform = origin is list or ... in arguments
        hints = arguments[:1] * len(value) if is_uniform else arguments
        return origin(_built(*pair) for pair in zip(hints, value, strict=True))
    elif origin is dict and isinstance(value, dict):
        return {key: _built(arguments[1], each) for key, each in value.items()}
    elif isinstance(hint, type) and is_dataclass(hint) and isinstance(value, dict):
        fields = _field_types(hint)
        return hint(**{name: _built(fields[name], value[name]) for name in fields.keys() & value})
    raise TypeError(f"{value!r:.40} has the wrong type")
