"""A faster start and exit for our own processes. The SDK must not use this in its caller's."""

import atexit
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import util


def skip_scikit_learn() -> None:
    """Keep XGBoost from importing scikit-learn, which would triple its import time."""
    sys.modules.setdefault("sklearn", None)  # type: ignore[arg-type]


def skip_garbage_collection_at_exit() -> None:
    """At exit Python searches every library for cycles, which is a quarter of a short command."""
    atexit.register(gc.freeze)


@contextmanager
def fast_imports() -> Iterator[None]:
    """Wraps a worker's import of XGBoost, which is most of the time that a small job takes."""
    skip_scikit_learn()
    gc.disable()  # imports make many objects and little garbage
    try:
        _import_on_first_use("numpy.f2py")  # SciPy's `from numpy import *` would load these two
        _import_on_first_use("numpy.testing")
        yield
    finally:
        gc.freeze()
        gc.enable()


def _import_on_first_use(submodule: str) -> None:
    spec = util.find_spec(submodule)
    if submodule in sys.modules or not spec or not spec.loader:
        return
    spec.loader = util.LazyLoader(spec.loader)
    module = sys.modules[submodule] = util.module_from_spec(spec)
    spec.loader.exec_module(module)
    package, _, name = submodule.rpartition(".")
    setattr(sys.modules[package], name, module)
