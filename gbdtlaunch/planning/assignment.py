"""Which instance reads which shards."""

from ..data.dataset import Dataset
from ..data.manifest import Shard
from ..worker.job import Channel, ShardFile


def assign(
    dataset: Dataset, shards: list[Shard], instances: int, replicated: bool, copies: int = 1
) -> Channel:
    """Shards go round the instances, so that these too differ by at most one row."""
    numbers = list(range(len(shards)))
    return Channel(
        shards=[ShardFile(dataset._uri(shard), shard.rows, shard.crc32) for shard in shards],
        assignment=[
            numbers if replicated else numbers[rank::instances] for rank in range(instances)
        ],
        copies=copies,
    )
