"""The training functions that run on a Dask worker.

They never import XGBoost, which may exit its process. Training runs in a subprocess.
"""

import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Any

from ... import runtime
from ...common import machine
from ...common.bundle import Bundle
from ...common.version import __version__
from ...runtime.supervise import agent
from ...runtime.supervise.agent import exchange
from ...runtime.supervise.link import Message
from ...runtime.util import memory

__all__ = ["describe", "exchange", "host", "unreadable"]

SAME_VERSIONS = (
    "Install the same versions of Python, gbdtlaunch and its dependencies here and on every worker."
)
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def versions() -> dict[str, str]:
    """The versions that workers must share. The source can change while its version does not."""
    digest = Bundle.of_package(runtime.__name__).digest()
    return {"gbdtlaunch": f"{__version__} ({digest})", "xgboost": machine.xgboost_release()}


def differences(theirs: dict[str, str], ours: dict[str, str]) -> list[str]:
    return [
        f"the worker has {name} {theirs.get(name)}, and this machine {version}"
        for name, version in ours.items()
        if theirs.get(name) != version
    ]


def describe() -> dict[str, Any]:
    host = container = socket.gethostname()
    with suppress(OSError):  # containers on one machine differ in name, but share a boot id
        host = _BOOT_ID.read_text()
    return {
        "versions": versions(),
        "machine": host,
        "machine_cores": os.cpu_count() or 1,
        "container": f"{host} {container}",
        "cores": machine.cores(),
        "container_bytes": memory.machine_bytes(),
        "process_bytes": memory.process_bytes(),
        "gpus": machine.gpus(),
        "gpu_view": f"{host} {container} {os.environ.get('CUDA_VISIBLE_DEVICES')}",
    }


def unreadable(uris: list[str], region: str | None, profile: str | None) -> str | None:
    from ...runtime.shards.reading import check_readable

    for uri in uris:
        try:
            check_readable(uri, region, profile)
        except OSError as error:
            return f"{uri} ({error.strerror or error})"
    return None


def host(key: str, start_message: Message) -> None:
    """Run one rank's agent. It leaves Dask's thread pool, so two runs never block each other."""
    from distributed import get_worker, secede

    secede()
    agent.run(key, start_message, get_worker().local_directory)
