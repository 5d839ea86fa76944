"""Keep freed memory for reuse while our tasks run on a Dask worker.

Dask's nanny sets MALLOC_TRIM_THRESHOLD_, under which glibc returns every large buffer to the kernel
as it is freed. Page faults then take longer than all the rest of reading a table. The worker may be
other people's too, so its setting is restored when our last task ends.
"""

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...runtime.util.files import reuse_freed_memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_USUAL_MMAP_BYTES, _MOST_MMAP_BYTES = 128 * 2**10, 32 * 2**20

_lock = threading.Lock()
_tasks = 0


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    reuse_freed_memory()  # enough for a worker without the setting
    _count(1)
    try:
        yield
    finally:
        _count(-1)


def _count(change: int) -> None:
    global _tasks
    own_trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    own_mmap = os.environ.get("MALLOC_MMAP_THRESHOLD_", str(_USUAL_MMAP_BYTES))
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt and own_trim.isdigit() and own_mmap.isdigit():
        with _lock:
            _tasks += change
            # Our tasks get the thresholds that glibc would have risen to by itself.
            mallopt(_M_TRIM_THRESHOLD, 2 * _MOST_MMAP_BYTES if _tasks else int(own_trim))
            mallopt(_M_MMAP_THRESHOLD, _MOST_MMAP_BYTES if _tasks else int(own_mmap))
