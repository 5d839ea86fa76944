"""This machine's cores, GPUs and installed XGBoost."""

import ctypes
import importlib.util
import math
import os
import platform
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ..runtime.util.memory import machine_bytes
from ..runtime.util.parallel import R, T, ordered_map
from . import text
from .errors import Refused

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def cores() -> int:
    """The cores that this process may use, within its affinity mask and container quota."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # no cgroup, or the quota is "max"
        return visible or 1
    return min(visible or 1, math.ceil(quota / period))


def threads_each(instances: int) -> int:
    """The default thread count of workers that share this machine."""
    return max(1, cores() // instances)


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    return ordered_map(function, items, cores())


def _xgboost_folder() -> Path:
    package = importlib.util.find_spec("xgboost")
    assert package and package.origin
    return Path(package.origin).parent


def xgboost_release() -> str:
    """XGBoost's version, read from its files because importing it takes half a second."""
    return (_xgboost_folder() / "VERSION").read_text().strip()


def require_xgboost() -> None:
    """Refuse if XGBoost's native library cannot be loaded. The wheels for macOS lack OpenMP."""
    is_mac = platform.system() == "Darwin"
    library = _xgboost_folder() / "lib" / f"libxgboost.{'dylib' if is_mac else 'so'}"
    if not library.exists():  # conda keeps it elsewhere, and installs OpenMP with it
        return
    try:
        ctypes.CDLL(str(library))
    except OSError as error:
        cause = f"XGBoost cannot be loaded ({error})"
        remedy = "Install it again, with `pip install --force-reinstall --no-deps xgboost`."
        if re.search(r"libg?omp\b", str(error)):
            cause = "XGBoost cannot be loaded, because the OpenMP runtime is missing"
            command = "`brew install libomp`" if is_mac else "your system's libgomp package"
            remedy = f"Install it with {command}."
        raise Refused(cause, str(library), remedy) from None


def xgboost_version() -> tuple[int, int]:
    major, minor, *_ = xgboost_release().split(".")
    return int(major), int(minor)


def description() -> str:
    memory = text.size(machine_bytes())
    return f"{platform.system()} {platform.machine()}, {text.count(cores(), 'core')}, {memory}"


def xgboost_has_cuda() -> bool:
    import xgboost  # slow to import, and only GPU jobs need this

    return bool(xgboost.build_info()["USE_CUDA"])


def gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    found = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(found))
    return 0 if failed else found.value
