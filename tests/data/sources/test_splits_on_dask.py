"""Workers in other processes open an Iceberg table's files and a topic's partitions."""

import shutil
from contextlib import closing

import pyarrow as pa
import pytest

import gbdtlaunch
from tests.hosts import Host, dask_cluster
from tests.iceberg_tables import URL, commit, new_table, paths, position_deletes
from tests.kafka_broker import Broker

ROWS = [{"y": n % 2, "a": n % 7} for n in range(60)]


@pytest.mark.slow
def test_dask_makes_the_dataset_of_this_machine(monkeypatch, workspace):
    with (
        closing(Broker()) as broker,
        new_table(monkeypatch, pa.Table.from_pylist(ROWS).schema) as table,
        dask_cluster([Host()]) as scheduler,
    ):
        sources = [URL, broker.create()]
        for partition, rows in enumerate([ROWS[:50], ROWS[50:]]):
            broker.send(rows, partition)
            table.append(pa.Table.from_pylist(rows))
        commit(table, position_deletes("deletes", {paths(table)[0]: [3]}))
        here = gbdtlaunch.shard(sources, label="y")
        shutil.rmtree(workspace)
        there = gbdtlaunch.shard(sources, label="y", on="dask", scheduler=scheduler)
    assert there.manifest.train == here.manifest.train
    assert (there.id, there.rows) == (here.id, 119)
