"""Sharding that is cut short leaves nothing that passes for a Dataset."""

import resource
import signal

import pytest

from gbdtlaunch import Error, shard
from tests.support import learnable, write, write_table


@pytest.mark.parametrize("is_clean", [True, False])
def test_a_file_that_cannot_grow_gives_a_clear_error_and_no_dataset(workspace, is_clean):
    table = write_table(*learnable()) if is_clean else write("y,a\n" + "no,b\nyes,c\n" * 9000)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(Error, match="Free some space"):
            shard(table, shards=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert not list(workspace.rglob("*.csv")) + list(workspace.rglob("manifest.json"))
    assert shard(table, shards=2).rows
