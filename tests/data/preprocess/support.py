"""What a Dataset holds, in a form that tests can compare."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from gbdtlaunch import shard
from gbdtlaunch.common.aws import Account
from gbdtlaunch.common.executor import Threads
from gbdtlaunch.config.spec import DataSpec
from gbdtlaunch.data.preprocess import ids
from gbdtlaunch.data.preprocess.features import FeatureReader
from gbdtlaunch.data.sources.resolver import SourceResolver
from gbdtlaunch.runtime.shards.readers import reader_for
from tests.support import all_lines, write


def in_order(data, **options):
    return shard(data, **{"shards": 1, "order": "keep"} | options)


def read(content, **options):
    return in_order(write(content), **options)


def numbers(dataset, channel="train"):
    """Each row's values but for calendar features, with None where one is missing."""
    schema = dataset.manifest.encoding
    width = len(schema.leading) + schema.calendar_start
    rows = (line.split(",")[:width] for line in all_lines(dataset, channel))
    return [[None if cell == "nan" else float(cell) for cell in row] for row in rows]


def floats(dataset, channel="train"):
    """The same as XGBoost gets them, from shards of either format."""
    paths = [Path(shard["uri"]) for shard in dataset.to_dict()[channel]]
    reader = reader_for(paths[0].name, dataset.manifest.encoding.layout)
    return np.vstack([reader.parse(path.read_bytes()).table for path in paths])


def manifest(dataset):
    return json.loads(Path(dataset.location, "manifest.json").read_text())


def categories(dataset):
    inputs = manifest(dataset)["encoding"]["inputs"]
    return {each["name"]: each["categories"] for each in inputs if each["categories"]}


def content(dataset):
    names = dataset.features[: dataset.manifest.encoding.calendar_start]
    return names, dataset.classes, categories(dataset), numbers(dataset)


def noted(result, words):
    return any(words in notice for notice in result.notices)


def with_column(cells, name="a"):
    """A table of alternating labels and these cells."""
    return f"y,{name}\n" + "".join(f"{row % 2},{cell}\n" for row, cell in enumerate(cells))


def column(cells, **options):
    return [row[1] for row in numbers(read(with_column(cells), **options))]


def parquet(columns, name="data.parquet", **options):
    """These columns, after one of alternating labels."""
    rows = len(next(iter(columns.values())))
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"y": np.arange(rows) % 2} | columns), name, **options)
    return name


def features(dataset):
    return [row[1:] for row in numbers(dataset)]


def replayed(dataset, source, **options):
    """The features that `predict` makes of a table, as `features` gives them; and its notices."""
    files = SourceResolver(Path(), Account()).resolve([source])
    schema, tables = dataset.manifest.encoding, ids.unpack(dataset.id_tables() or "{}")
    reader = FeatureReader(files, DataSpec(**options), schema, False, Threads(Path()), tables)
    rows = np.vstack([each.matrix for each in reader])[:, : schema.calendar_start].tolist()
    return [[None if cell != cell else cell for cell in row] for row in rows], reader.notices()
