"""This process's peak memory and network traffic."""

import resource
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# `tcpi_bytes_acked` and `tcpi_bytes_received` in Linux's `struct tcp_info`.
_TCP_BYTES = struct.Struct("120xQQ")


def peak_memory_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss would count the peak of the process that started this one.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def sent_bytes() -> int | None:
    """Bytes delivered over the TCP connections that are open now. None except on Linux."""
    return sum(sent for sent, _ in _traffic()) if sys.platform == "linux" else None


def moved_bytes() -> int:
    """Bytes sent and received over the open TCP connections."""
    return sum(map(sum, _traffic()))


def _traffic() -> Iterator[tuple[int, ...]]:
    if sys.platform != "linux":
        return
    for descriptor in Path("/proc/self/fd").iterdir():
        # Most descriptors are not TCP sockets, and the listing's own is closed by now.
        with suppress(OSError, struct.error):
            borrowed = socket.socket(fileno=int(descriptor.name))
            try:
                info = borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_BYTES.size)
            finally:
                borrowed.detach()
            yield _TCP_BYTES.unpack(info)
