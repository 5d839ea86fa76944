"""The allocator of a worker that Dask's nanny has started."""

import json
import os
import platform
import subprocess
import sys

import pytest

PAGE_FAULTS = """
import ctypes, resource
from gbdtlaunch.backends.dask.allocator import keeping_freed_memory

ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # no huge pages, so that every 4 KiB counts

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        bytearray(2**22)
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

counts = [faults()]
with keeping_freed_memory():
    with keeping_freed_memory():
        pass  # another of our tasks ends
    counts.append(faults())
print([*counts, faults()])
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the setting is glibc's")
def test_freed_memory_is_reused_while_a_task_runs_and_returned_again_afterwards():
    environment = os.environ | {"MALLOC_TRIM_THRESHOLD_": "65536"}
    output = subprocess.check_output([sys.executable, "-c", PAGE_FAULTS], env=environment)
    before, during, after = json.loads(output)
    assert 5 * during < min(before, after)
