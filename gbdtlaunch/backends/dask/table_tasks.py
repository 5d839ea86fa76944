"""The functions that run on a Dask worker to shard or score a table.

Functions, items and results travel as bytes, so that the scheduler need not have gbdtlaunch.
"""

import pickle
import threading
from collections.abc import Callable, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from ...common.aws import AwsError
from ...common.bundle import Bundle
from ...common.errors import Error, Refused, as_error
from ...common.version import __version__
from ...data.sources.files import stored
from .allocator import keeping_freed_memory
from .tasks import SAME_VERSIONS, differences

_LIBRARIES = ("numpy", "pyarrow", "polars")  # they parse, hash and print the rows

_loaded: dict[str, Callable[[Any], Any]] = {}
_loading = threading.Lock()
_running: list[str] = []


@cache
def versions() -> dict[str, str]:
    """The versions that workers must share. The source can change while its version does not."""
    ours = {"gbdtlaunch": f"{__version__} ({Bundle.of_package('gbdtlaunch').digest()})"}
    return ours | {name: metadata.version(name) for name in _LIBRARIES}


def unreachable(pickled: bytes) -> str | None:
    """Try to read some files and write to the shared folder. Describe the first failure."""
    contents, shared = pickle.loads(pickled)
    for content in contents:
        try:
            content.read(0, 1)
        except Refused:
            return f"read {content.name} (it is missing there, or another file)"
        except (Error, OSError) as error:
            return f"read {content.name} ({as_error(error).cause})"
    try:
        stored(Path.touch, shared, "a trial")
    except (Error, OSError) as error:
        return f"write {as_error(error).place} ({as_error(error).cause})"
    return None


def run(
    name: str, pickled_function: bytes, pickled_items: bytes, expected: dict[str, str]
) -> bytes:
    """Apply the function to each item. Return the results up to the first Error, and the Error.

    Any other exception is raised, so that Dask retries the task.
    """
    import cloudpickle
    from distributed import get_worker

    results: list[Any] = []
    _running.append(name)
    try:
        if found := differences(versions(), expected):  # it joined after the workers were checked
            raise Refused(found[0], get_worker().address, SAME_VERSIONS)
        function = _function(name, pickled_function)
        items: Sequence[Any] = pickle.loads(pickled_items)
        with keeping_freed_memory():
            for item in items:
                results.append(function(item))
    except Error as error:
        if isinstance(error, AwsError) and not error.answered:
            raise
        return bytes(cloudpickle.dumps((results, error)))
    finally:
        _running.remove(name)
    return bytes(cloudpickle.dumps((results, None)))


def _function(name: str, pickled: bytes) -> Callable[[Any], Any]:
    """Unpickle a function once for all its tasks, as it may hold a model. Cache the last two."""
    from distributed import get_worker

    with _loading:
        if name not in _loaded:
            for stale in list(_loaded)[:-1]:
                del _loaded[stale]
            try:
                _loaded[name] = pickle.loads(pickled)
            except (ImportError, AttributeError) as error:
                cause = f"the worker cannot load a step ({error})"
                remedy = "Install the step's module on every worker, or define it in your script."
                raise Refused(cause, get_worker().address, remedy) from None
        return _loaded[name]


def is_running(prefix: str) -> bool:
    """Whether this worker is running a function whose name starts with `prefix`."""
    return any(name.startswith(prefix) for name in list(_running))
