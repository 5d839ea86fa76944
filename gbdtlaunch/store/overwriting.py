"""Checks that a write replaces no input, no model and no stored result."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from ..common.errors import Refused
from .layout import owner_of

# XGBoost's models as UBJSON, as JSON, and in the binary format of old versions.
_MODEL_START = re.compile(rb'\{L\0{7}\x07learner|\{\s*"learner"\s*:|binf.{0,8}\0', re.DOTALL)


def check_output(path: Path, inputs: Iterable[Path], remedy: str) -> None:
    """Refuse a file that a user chose, if it is an input, a model, or part of a stored result."""
    check_replaceable(path, inputs, remedy)
    check_unowned(os.path.realpath(path), str(path), remedy)


def check_unowned(location: str, place: str, remedy: str) -> None:
    """Refuse a path or URI that names a file of a Dataset, a run or a study."""
    parts = location.split("/")
    for start in range(len(parts)):
        if owner := owner_of("/".join(parts[start:])):
            raise Refused(f"it would overwrite a file of {owner}", place, remedy)


def check_replaceable(path: Path, inputs: Iterable[Path], remedy: str) -> None:
    """Refuse to replace a file or folder that is, or holds, an input or a model.

    Files are compared by device and inode, so no link or spelling of a path hides one.
    """
    path = Path(os.path.realpath(path))  # also settles `new/../x`, before `new` is made
    read = {_identity(each) for each in inputs if each.exists()}
    for file in filter(Path.is_file, path.rglob("*") if path.is_dir() else [path]):
        if _identity(file) in read:
            raise Refused("it would overwrite an input", str(file), remedy)
        with file.open("rb") as content:
            if _MODEL_START.match(content.read(64)):
                raise Refused("it would overwrite a model", str(file), remedy)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
