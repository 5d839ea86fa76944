"""Train in a temporary workspace, and keep the model in memory."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from ...models.model import Model
from ...runs.ending import open_store
from ...runs.run import RunFailed, find_model
from ...runtime.run_directory import MODEL
from ...store import workspace
from ..verbs import train
from .notices import shown_once

# With any of these, the run is to be kept or another machine reads its files.
_NEED_THE_WORKSPACE = ("to", "stack", "mlflow", "scheduler", "config")
_SHOWN_LINES = 20
_OF_CODES = "The positive class is"  # `train` is given the classes' codes, and not their names


class HeldModel(Model):
    """A Model that holds its file's bytes, so that it needs no workspace and can be pickled."""

    def __init__(self, content: bytes) -> None:
        with _temporary_workspace():
            (path := workspace.home() / MODEL).write_bytes(content)
            super().__init__(path, open_store())
        self._content = content
        del self.path

    @cached_property
    def path(self) -> str:  # type: ignore[override]
        """A temporary file, which is written when first asked for and lasts as long as this."""
        folder = tempfile.mkdtemp(prefix="gbdtlaunch-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        (path := Path(folder, MODEL)).write_bytes(self._content)
        return str(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return HeldModel, (self._content,)


def train_model(table: Any, options: Mapping[str, Any]) -> tuple[HeldModel, list[str]]:
    """The model, and the notices of its training."""
    is_billed = "sagemaker" in (options.get("backend"), options.get("on"))
    is_kept = is_billed or any(map(options.get, _NEED_THE_WORKSPACE))
    hidden = [_OF_CODES] if is_kept else [_OF_CODES, "Run run-"]  # the id would lead nowhere
    with shown_once(*hidden) as notices, nullcontext() if is_kept else _temporary_workspace():
        try:
            run = train(table, **options)
        except RunFailed as failure:
            if is_kept:
                raise
            remedy = "To keep the run and its logs, give the estimator to=FOLDER."
            brief = RunFailed(failure.cause, failure.place, remedy)
            brief.add_note("\n".join(failure.run.logs().splitlines()[-_SHOWN_LINES:]))
            raise brief from None
        return HeldModel(find_model(run, open_store()).read_bytes()), notices


@contextmanager
def _temporary_workspace() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="gbdtlaunch-") as folder, workspace.at(Path(folder)):
        yield
