"""Tables that this process holds: frames, sparse matrices and Arrow streams."""

import sys

from ...config.values import SparseMatrix
from .base import Context, Source
from .files import File

_FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}


class FrameSource(Source):
    @property
    def unopened_name(self) -> str | None:
        return None if isinstance(self.given, SparseMatrix) or is_frame(self.given) else "a stream"

    def files(self, context: Context) -> list[File]:
        return [File(self.name, table=self.given)]


def is_frame(table: object) -> bool:
    """Whether all its rows are in memory. No library is imported to find out."""
    kinds = (getattr(sys.modules.get(library), kind, None) for library, kind in _FRAMES.items())
    return isinstance(table, tuple(filter(None, kinds)))
