"""Parse numbers where they lie in a block of text, without copying them out of it."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def cast_spans(block: bytes, starts: Any, ends: Any, dtype: type) -> NDArray[Any]:
    """Parse a number in each of some ascending spans. Arrow sees the text between as nulls."""
    if not len(starts):
        return np.empty(0, dtype)
    offsets = np.empty(2 * len(starts), np.int32)
    offsets[::2], offsets[1::2] = starts, ends
    every_other = b"\x55" * (len(offsets) // 8 + 1)
    buffers = [pa.py_buffer(each) for each in (every_other, offsets, block)]
    spans = pa.Array.from_buffers(pa.string(), len(offsets) - 1, buffers)
    numbers = spans.cast(pa.from_numpy_dtype(np.dtype(dtype))).buffers()[1]
    return np.frombuffer(numbers, dtype, len(spans))[::2].copy()
