"""Tables that this process holds: frames, arrays, sparse matrices and Arrow streams."""

from ...config.arrays import Arrays, is_data_frame, is_instance
from ...config.values import SparseMatrix
from .base import Context, Source
from .files import File


class FrameSource(Source):
    @property
    def name(self) -> str:
        if isinstance(self.given, Arrays):
            return "the array" if self.given.labels is None else "the pair (X, y)"
        return super().name

    @property
    def unopened_name(self) -> str | None:
        is_in_memory = isinstance(self.given, Arrays | SparseMatrix) or is_frame(self.given)
        return None if is_in_memory else "a stream"

    def files(self, context: Context) -> list[File]:
        return [File(self.name, table=self.given)]


def is_frame(table: object) -> bool:
    """Whether all its rows are in memory. No library is imported to find out."""
    return is_data_frame(table) or is_instance(table, "pyarrow.Table")
