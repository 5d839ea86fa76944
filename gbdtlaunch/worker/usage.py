"""What this process has used."""

import resource
import socket
import struct
import sys
from contextlib import suppress
from pathlib import Path

# `tcpi_bytes_acked` in Linux's `struct tcp_info`.
_BYTES_ACKED = struct.Struct("120xQ")


def peak_memory_bytes() -> int:
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss would count the peak of the process that started this one.
    status = Path("/proc/self/status").read_text()
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def sent_bytes() -> int | None:
    """Bytes delivered over the TCP connections that are open now. Unknown but on Linux."""
    if sys.platform != "linux":
        return None
    total = 0
    for descriptor in Path("/proc/self/fd").iterdir():
        # Most descriptors are not TCP sockets, and the listing's own is closed by now.
        with (
            suppress(OSError),
            socket.fromfd(int(descriptor.name), socket.AF_INET, socket.SOCK_STREAM) as twin,
        ):
            info = twin.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_ACKED.size)
            total += _BYTES_ACKED.unpack(info)[0]
    return total
