"""Where a Plan runs. This is the only place that knows the backends by name."""

from ..config.spec import BackendName
from .base import Backend
from .local import LocalBackend

_BACKENDS: dict[BackendName, type[Backend]] = {"local": LocalBackend}


def backend_named(name: BackendName) -> Backend:
    return _BACKENDS[name]()
