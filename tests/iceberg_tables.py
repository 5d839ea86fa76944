"""Iceberg tables that pyiceberg writes. It writes no delete files, so `commit` adds those."""

import json
import struct
import zlib
from contextlib import closing, contextmanager
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet
from pyiceberg import manifest
from pyiceberg.catalog import load_catalog
from pyiceberg.manifest import DataFileContent, FileFormat
from pyroaring import BitMap

from tests.support import write

URL, FOLDER = "iceberg://lake/shop.orders", "lake/shop/orders"


def configure(monkeypatch, **settings):
    for key, value in settings.items():
        name = key.upper().replace(".", "__").replace("-", "_")
        monkeypatch.setenv(f"PYICEBERG_CATALOG__LAKE__{name}", value)


@contextmanager
def new_table(monkeypatch, schema, **settings):
    """The table at URL, by default in FOLDER. pyiceberg is configured with its catalog's place."""
    places = {"uri": f"sqlite:///{Path.cwd()}/lake.db", "warehouse": f"file://{Path.cwd()}/lake"}
    configure(monkeypatch, **places)
    with closing(load_catalog("lake", **places | settings)) as catalog:
        catalog.create_namespace("shop")
        yield catalog.create_table("shop.orders", schema)


def on_disk(location):
    return Path(location.removeprefix("file://"))


def paths(table):
    """The data files, oldest first."""
    return [task.file.file_path for task in table.scan().plan_files()][::-1]


def commit(table, path, content=DataFileContent.POSITION_DELETES, format=FileFormat.PARQUET):
    """Add a file to the table's current snapshot, in a manifest of its own."""

    class Writer(manifest.ManifestWriterV2):
        def content(self):
            return manifest.ManifestContent(min(content, 1))

    table.append(
        table.schema().as_arrow().empty_table()
    )  # a new snapshot, whose list of manifests is replaced
    snapshot, path = table.current_snapshot(), Path(path).absolute()
    ids, earlier = (snapshot.snapshot_id, snapshot.sequence_number), snapshot.manifests(table.io)
    file = manifest.DataFile.from_args(
        content=content,
        file_path=f"file://{path}",
        file_format=format,
        partition=manifest.Record(),
        record_count=1,
        file_size_in_bytes=path.stat().st_size,
    )
    output = table.io.new_output(f"{path}.avro")
    with Writer(table.spec(), table.schema(), output, ids[0], "null") as writer:
        writer.add(manifest.ManifestEntry.from_args(snapshot_id=ids[0], data_file=file))
    output = table.io.new_output(snapshot.manifest_list)
    with manifest.write_manifest_list(2, output, ids[0], None, ids[1], "null") as listing:
        listing.add_manifests([*earlier, writer.to_manifest_file()])


def position_deletes(name, positions):
    pairs = [{"file_path": path, "pos": n} for path, its in positions.items() for n in its]
    parquet.write_table(pa.Table.from_pylist(pairs), name, row_group_size=2)
    return name


def deletion_vectors(name, positions):
    content, blobs = b"PFA1", []
    for path, its in positions.items():
        vector = b"\xd1\xd3\x39\x64" + struct.pack("<QI", 1, 0) + BitMap(its).serialize()
        blob = struct.pack(">I", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
        about = {"type": "deletion-vector-v1", "properties": {"referenced-data-file": path}}
        about |= {"fields": [], "snapshot-id": -1, "sequence-number": -1}
        blobs.append(about | {"offset": len(content), "length": len(blob)})
        content += blob
    footer = json.dumps({"blobs": blobs}).encode()
    return write(content + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1", name)
