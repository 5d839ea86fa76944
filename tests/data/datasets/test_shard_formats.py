"""What every shard format must do, checked on random rows of every layout."""

import io
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from gbdtlaunch.data.datasets.manifest import Shard
from gbdtlaunch.data.datasets.shards.formats import FORMATS, format_of
from gbdtlaunch.data.readers import arrays
from gbdtlaunch.data.readers.batch import Batch
from gbdtlaunch.runtime.shards.layout import RowLayout
from gbdtlaunch.runtime.shards.readers import reader_for
from gbdtlaunch.store.folder import Folder
from gbdtlaunch.store.layout import owner_of

ROWS, FEATURES = 60, 5
CASES = [
    pytest.param(kind(layout), id="-".join([name, *layout.roles]))
    for name, kind in FORMATS.items()
    for layout in (RowLayout(FEATURES, *flags) for flags in product([False, True], repeat=3))
    if not (name == "libsvm" and layout.has_offset)  # which that format cannot hold
]
CASES += [
    pytest.param(FORMATS[name](layout), id="-".join([name, *layout.roles]))
    for name in ("csv", "binary", "sparse")
    for layout in (RowLayout(FEATURES, True, targets=3), RowLayout(FEATURES, True, has_upper=True))
]


def random_parts(layout):
    """By name, in the order that docs/formats.md gives. Some rows have no feature at all."""
    random = np.random.default_rng(0)
    features = random.normal(size=(ROWS, FEATURES))
    features[random.random(features.shape) < 0.2] = 0
    features[random.random(features.shape) < 0.4] = np.nan
    features[::7] = np.nan
    return {
        "label": random.integers(0, 3, (ROWS, layout.targets)).squeeze(),
        "upper": random.choice([3, np.inf], ROWS) if layout.has_upper else None,
        "weight": random.random(ROWS) if layout.has_weight else None,
        "offset": random.normal(size=ROWS) if layout.has_offset else None,
        "group": np.arange(ROWS) // 4 if layout.has_group else None,
        "features": features,
    }


def encoded_rows(format):
    columns = [each for each in random_parts(format.layout).values() if each is not None]
    table = np.column_stack(columns).astype(np.float32)
    return as_list(format.encode([table], Batch(np.zeros(ROWS, np.int64))))


def with_nan_for_absent(matrix):
    dense, cells = np.full(matrix.shape, np.nan, np.float32), matrix.tocoo()
    dense[cells.row, cells.col] = cells.data
    return dense


@pytest.mark.parametrize("format", CASES)
def test_a_worker_reads_each_named_part_as_it_was_written(format):
    reader = reader_for(f"train/part-00000{format.suffix}", format.layout)
    rows = reader.parse(b"".join(encoded_rows(format)))
    for name, written in random_parts(format.layout).items():
        read = getattr(rows, name)
        if name == "features" and format.is_sparse:
            read = with_nan_for_absent(read)
        np.testing.assert_array_equal(read, None if written is None else np.float32(written))


@pytest.mark.parametrize("format", CASES)
def test_blocks_of_any_size_are_whole_rows(format):
    rows = encoded_rows(format)
    for size in (8, 9, 64, 101, 10**5):
        blocks = format.blocks(io.BytesIO(b"".join(rows)), size)
        assert [row for block in blocks for row in as_list(format.split_rows(block))] == rows


def as_list(rows):
    return [bytes(arrays.content(rows[number : number + 1])) for number in range(len(rows))]


@pytest.mark.parametrize("format", CASES[::5])
def test_a_range_of_bytes_gives_consecutive_whole_rows(format, tmp_path):
    rows, name = encoded_rows(format), f"train/part-00000{format.suffix}"
    (tmp_path / "train").mkdir()
    size = Path(tmp_path, name).write_bytes(b"".join(rows))
    shard = Shard(path=name, rows=ROWS, bytes=size, crc32=0, missing=0)
    assert format_of(shard).rows_between(Folder(tmp_path), shard, 0, size) == rows
    for start in range(1, size // 2, 13):
        found = format.rows_between(Folder(tmp_path), shard, start, size // 3)
        assert len(found) > ROWS // 6
        assert any(rows[first : first + len(found)] == found for first in range(ROWS))


@pytest.mark.parametrize("name", FORMATS)
def test_only_dense_formats_store_missing_cells(name):
    format = FORMATS[name](RowLayout(FEATURES))
    missing = np.isnan(random_parts(format.layout)["features"]).sum()
    stored = format.count_missing(b"".join(encoded_rows(format)))
    assert stored == (missing if name in ("csv", "binary") else 0)


@pytest.mark.parametrize("name", FORMATS)
def test_clean_knows_the_shards_of_every_format(name):
    dataset = "datasets/0123456789abcdef"
    assert owner_of(f"{dataset}/train/part-00000{FORMATS[name].suffix}") == dataset
