"""Memory limits on this machine, and its count of out-of-memory kills."""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def machine_bytes() -> int:
    """The memory that this process and its children share: RAM, or a lower cgroup limit."""
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits()])


def process_bytes() -> int:
    """The most memory that one process may use."""
    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([machine_bytes(), *(limit for limit in limits if limit != resource.RLIM_INFINITY)])


def _cgroup_limits() -> Iterator[int]:
    """The limits of this process's cgroup and its ancestors, in cgroup v1 or v2."""
    for _, controller, group in (line.split(":", 2) for line in _read("/proc/self/cgroup")):
        if controller in ("", "memory"):
            name, own = "memory.limit_in_bytes" if controller else "memory.max", Path(group[1:])
            for folder in (own, *own.parents):
                lines = _read(_CGROUPS / controller / folder / name)
                yield from (int(line) for line in lines if line.isdecimal())


def oom_kills() -> int:
    """How many processes Linux has killed so far because memory ran out."""
    found = re.search(r"oom_kill (\d+)", " ".join(_read("/proc/vmstat")))
    return int(found[1]) if found else 0


def _read(path: str | Path) -> list[str]:
    with suppress(OSError):
        return Path(path).read_text().splitlines()
    return []
