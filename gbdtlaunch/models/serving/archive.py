"""The files of an exported model: the model, the source that scores with it, and its checks."""

from importlib import resources
from pathlib import Path

from ...common.bundle import Bundle
from ..predicting.predictor import Predictor
from ..thresholds import CORRECTED
from . import checks, handler

PROGRAM = "inference.py"

_PACKAGE = "gbdtlaunch_serving"  # not `gbdtlaunch`, which the image may have installed too
_ENTRY = f'''"""Raw rows in, as CSV, JSON or JSON lines; labels and probabilities out."""

from {_PACKAGE}.models.serving.handler import model_fn, transform_fn

__all__ = ["model_fn", "transform_fn"]
'''


def model_content(path: Path, predictor: Predictor) -> bytes:
    """The model's bytes, unchanged if possible: saving stamps them with our XGBoost version."""
    content = path.read_bytes()
    corrected_on_loading = predictor.booster.attr(CORRECTED) and CORRECTED.encode() not in content
    is_ubjson = content.startswith(b"{L")
    return predictor.saved() if corrected_on_loading or not is_ubjson else content


def code() -> Bundle:
    """The entry point, the handler and every module that the handler imports."""
    return Bundle.of_imports(handler.__name__, renamed=_PACKAGE) | {PROGRAM: _ENTRY.encode()}


def bundle(content: bytes, predictor: Predictor) -> Bundle:
    """Only the model is at the top, as the image's algorithm mode loads every file found there."""
    return code().within("code") | data_files(content, predictor)


def data_files(content: bytes, predictor: Predictor) -> dict[str, bytes]:
    """What `handler.model_fn` reads."""
    files = {handler.MODEL_FILE: content, checks.CHECKS_FILE: checks.record(predictor)}
    columns = predictor.about.encoding.required
    for zone in {column.timezone for column in columns if column.timezone}:
        rules = resources.files("tzdata") / "zoneinfo" / zone
        files[f"{handler.ZONES_FOLDER}/{zone}"] = rules.read_bytes()
    return files
