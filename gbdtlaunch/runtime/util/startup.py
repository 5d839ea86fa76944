"""A faster start and exit for our own processes. The SDK must not use this in its caller's."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util


def skip_scikit_learn() -> None:
    """Keep XGBoost from importing scikit-learn, which would triple its import time."""
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]


def collect_garbage_rarely() -> None:
    """Searching every library for cycles, as they load and at exit, slows a short command."""
    gc.set_threshold(2000, 10, 30)  # the imports end before the first full collection
    atexit.register(gc.freeze)


def let_blas_threads_sleep() -> None:
    """Call this before numpy loads. Its threads, and SciPy's, would spin for 2**28 cycles."""
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # the exponent


def defer_numpy_tools() -> None:
    """SciPy's `from numpy import *` would load numpy's Fortran and testing tools."""
    _import_on_first_use("numpy.f2py")
    _import_on_first_use("numpy.testing")


@contextmanager
def fast_imports() -> Iterator[None]:
    """Wraps a worker's import of XGBoost, which is most of the time that a small job takes."""
    skip_scikit_learn()
    gc.disable()  # imports make many objects and little garbage
    try:
        defer_numpy_tools()
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_on_first_use(submodule: str) -> None:
    if submodule in sys.modules or not (spec := util.find_spec(submodule)) or not spec.loader:
        return
    spec.loader = util.LazyLoader(spec.loader)
    module = sys.modules[submodule] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    package, _, name = submodule.rpartition(".")
    setattr(sys.modules[package], name, module)
