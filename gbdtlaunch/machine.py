"""What this machine has to offer."""

import ctypes
import importlib.util
import math
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from . import text
from .worker.memory import machine_bytes
from .worker.parallel import R, T, ordered_map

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
    """The default for workers that share this machine."""
    return max(1, cores() // instances)


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    return ordered_map(function, items, cores())


def xgboost_release() -> str:
    """Read from its files, since importing it takes half a second."""
    package = importlib.util.find_spec("xgboost")
    assert package and package.origin
    return Path(package.origin).with_name("VERSION").read_text().strip()


def xgboost_version() -> tuple[int, int]:
    major, minor, *_ = xgboost_release().split(".")
    return int(major), int(minor)


def description() -> str:
    memory = text.size(machine_bytes())
    return f"{platform.system()} {platform.machine()}, {text.count(cores(), 'core')}, {memory}"


def gpus() -> int:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return 0
    found = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(found))
    return 0 if failed else found.value
