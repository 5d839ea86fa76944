"""What people run in place of gbdtlaunch.

    python experiments/speed/numeric_csv/peers.py NAME ARGUMENT...

A training script is "plain", with each library's defaults, or "tuned", with float32 columns
and a quantised matrix.
"""

import sys

PARAMS = {"objective": "binary:logistic", "tree_method": "hist"}


def polars_split(table: str, shards: str, folder: str) -> None:
    import polars as pl

    frame = pl.read_csv(table, has_header=False)
    for number, part in enumerate(frame.iter_slices(-(-len(frame) // int(shards)))):
        part.write_csv(f"{folder}/{number}.csv", include_header=False)


def bare_split(table: str, shards: str, folder: str) -> None:
    """The least that a Dataset's format can cost. No cell is checked, and no label is read.

    It takes the file's SHA-256, deals the lines out in turn, and writes each shard with its CRC-32.
    The file is mapped, which saves copying it, so memory grows with the rows.
    """
    import hashlib
    import mmap
    import zlib
    from concurrent.futures import ThreadPoolExecutor
    from itertools import pairwise
    from pathlib import Path

    import numpy as np
    import pyarrow as pa

    count, hashed_bytes, batch_bytes = int(shards), 2**28, 2**22
    with Path(table).open("rb") as source:
        text = np.frombuffer(mmap.mmap(source.fileno(), 0, prot=mmap.PROT_READ), np.uint8)

    def sha256(start: int) -> bytes:
        return hashlib.sha256(text[start : start + hashed_bytes]).digest()

    def line_ends(start: int) -> np.ndarray:
        return start + 1 + np.flatnonzero(text[start : start + batch_bytes] == ord("\n"))

    def write(shard: int) -> int:
        crc32, rows = 0, np.arange(shard, len(lines), count)
        cuts = np.linspace(0, len(rows), len(text) // count // 2**19 + 2, dtype=int)
        with Path(folder, f"{shard}.csv").open("wb") as file:
            for start, end in pairwise(cuts):
                wanted = [None, pa.py_buffer(rows[start:end])]
                data = lines.take(pa.Array.from_buffers(pa.int64(), end - start, wanted))
                file.write(chunk := data.buffers()[2])
                crc32 = zlib.crc32(chunk, crc32)
        return crc32

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(sha256, range(0, len(text), hashed_bytes)))
        offsets = np.concatenate([[0], *pool.map(line_ends, range(0, len(text), batch_bytes))])
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
        lines = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        list(pool.map(write, range(count)))


def pandas_train(table: str, rounds: str, folder: str, style: str) -> None:
    import pandas as pd
    import xgboost

    kind = xgboost.QuantileDMatrix if style == "tuned" else xgboost.DMatrix
    frame = pd.read_csv(table, header=None, dtype="float32" if style == "tuned" else None)
    matrix = kind(frame.iloc[:, 1:], frame[0], nthread=2)
    xgboost.train(PARAMS | {"nthread": 2}, matrix, int(rounds)).save_model(f"{folder}/model.ubj")


def dask_train(table: str, rounds: str, folder: str, style: str) -> None:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster
    from xgboost import dask as xgboost_dask
    from xgboost.collective import Config

    # Every address is explicit, since the defaults probe the network for one.
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        protocol="tcp://",
        dashboard_address="127.0.0.1:0",
    )
    with cluster, Client(cluster) as client:
        if style == "tuned":
            frame = dd.read_csv(table, header=None, dtype="float32").persist()
            matrix = xgboost_dask.DaskQuantileDMatrix(client, frame.drop(columns=0), frame[0])
        else:
            frame = dd.read_csv(table, header=None)
            matrix = xgboost_dask.DaskDMatrix(client, frame.drop(columns=0), frame[0])
        config = Config(tracker_host_ip="127.0.0.1")
        result = xgboost_dask.train(client, PARAMS, matrix, int(rounds), coll_cfg=config)
        result["booster"].save_model(f"{folder}/model.ubj")


def bare_xgboost(floats: str, columns: str, rounds: str) -> None:
    """The least that streaming can cost: float32 rows from a binary file, and no parser."""
    import numpy as np
    import xgboost

    width = int(columns)

    class Batches(xgboost.DataIter):
        offset = 0

        def reset(self) -> None:
            self.offset = 0

        def next(self, input_data) -> bool:
            batch = np.fromfile(floats, np.float32, 2**19 // width * width, offset=self.offset)
            self.offset += batch.nbytes
            if batch.size:
                table = batch.reshape(-1, width)
                input_data(data=table[:, 1:], label=table[:, 0])
            return batch.size > 0

    matrix = xgboost.QuantileDMatrix(Batches(), nthread=1)
    xgboost.train(PARAMS | {"nthread": 1}, matrix, int(rounds))


if __name__ == "__main__":
    every = polars_split, bare_split, pandas_train, dask_train, bare_xgboost
    peers = {peer.__name__: peer for peer in every}
    if sys.argv[1] != "dask_train":  # xgboost.dask needs it
        sys.modules["sklearn"] = None  # as gbdtlaunch does: it only costs xgboost time and memory
    peers[sys.argv[1]](*sys.argv[2:])
