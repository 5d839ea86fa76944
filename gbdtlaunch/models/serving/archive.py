"""The files of an exported model: the model, the source that scores with it, and its checks."""

import ast
from collections.abc import Iterator
from importlib import resources
from pathlib import Path

from ..predicting.predictor import Predictor
from ..thresholds import CORRECTED
from . import checks, handler

PROGRAM = "inference.py"

_SOURCE = Path(__file__).parents[2]
_PACKAGE = "gbdtlaunch_serving"  # not our own name, which may be installed beside it
_ENTRY = f'''"""Raw rows in, as CSV, JSON or JSON lines; labels and probabilities out."""

from {_PACKAGE}.models.serving.handler import model_fn, transform_fn

__all__ = ["model_fn", "transform_fn"]
'''


def model_content(path: Path, predictor: Predictor) -> bytes:
    """The file as it is if possible, since saving it again would mark it with our XGBoost."""
    content = path.read_bytes()
    corrected_on_loading = predictor.booster.attr(CORRECTED) and CORRECTED.encode() not in content
    is_ubjson = content.startswith(b"{L")
    return predictor.saved() if corrected_on_loading or not is_ubjson else content


def files(content: bytes, predictor: Predictor) -> dict[str, bytes]:
    """All but the model is in a folder, as the image's algorithm mode loads each top-level file."""
    found = {
        handler.MODEL_FILE: content,
        f"code/{PROGRAM}": _ENTRY.encode(),
        checks.CHECKS_FILE: checks.record(predictor),
    }
    for zone in {column.timezone for column in predictor.about.encoding.inputs if column.timezone}:
        rules = resources.files("tzdata") / "zoneinfo" / zone
        found[f"{handler.ZONES_FOLDER}/{zone}"] = rules.read_bytes()
    for source in _with_imports(Path(handler.__file__)):
        name = Path("code", _PACKAGE, source.relative_to(_SOURCE))
        found |= {f"{folder}/__init__.py": b"" for folder in name.parents[:-2]}
        found[str(name)] = source.read_bytes()
    return found


def _with_imports(module: Path) -> list[Path]:
    """A module, and all of ours that it imports, directly or not."""
    found = [module]
    for source in found:
        for node in _imports(ast.parse(source.read_bytes())):
            base = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for each in (base, *(base / alias.name for alias in node.names)):
                if (path := each.with_suffix(".py")).is_file() and path not in found:
                    found.append(path)
    return sorted(found)


def _imports(node: ast.AST) -> Iterator[ast.ImportFrom]:
    """The relative ones, but for those that only a type checker follows."""
    if isinstance(node, ast.ImportFrom) and node.level:
        yield node
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from _imports(child)
