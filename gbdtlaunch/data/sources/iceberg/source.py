"""A snapshot of an Iceberg table, from its folder, a metadata file or a catalog."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import unquote

from ....common.errors import Refused
from ....store import open_storage, workspace
from ....store.s3 import is_s3
from ..base import Context, Source, import_client
from ..files import File
from ..lakehouse import FolderTable
from .data_file import DataFile, Layout, vectors_in
from .warehouse import Warehouse, local_path

METADATA_SUFFIXES = (".metadata.json", ".metadata.json.gz")
_NUMBERED = re.compile(r"v?(\d+)(?:-[^/]*)?(?:\.gz)?\.metadata\.json(?:\.gz)?")
_URL = re.compile(r"(?i)iceberg://([^/?]+)/([^/?]+)(?:\?snapshot=(-?\d+)(?:&schema=(\d+))?)?")
_NAME_IT = (
    "Name the table in its catalog, as iceberg://CATALOG/NAMESPACE.TABLE, or a metadata file."
)
_REWRITE = "Rewrite the table's data files as Parquet, as Spark's rewrite_data_files does."


class CatalogSource(Source):
    def files(self, context: Context) -> list[File]:
        if not (parts := _URL.fullmatch(self.name)):
            remedy = "Write it as iceberg://CATALOG/NAMESPACE.TABLE."
            raise Refused("this is not the URL of an Iceberg table", self.name, remedy)
        import_client("pyiceberg", "iceberg", self.name)
        warehouse = Warehouse(self.name, context.account, unquote(parts[1]), unquote(parts[2]))
        with warehouse.errors_as_refused():
            table = warehouse.from_catalog()
            scan = table.scan(snapshot_id=parts[3] and int(parts[3]))
            if parts[3] and not scan.snapshot():
                remedy = "Leave out ?snapshot= to read the current one."
                raise Refused(f"snapshot {parts[3]} has expired or never was", self.name, remedy)
            schema = table.schemas()[int(parts[4])] if parts[4] else scan.projection()
            pinned = f"?snapshot={_snapshot_id(scan, self.name)}&schema={schema.schema_id}"
            return _files(scan, schema, self.name.partition("?")[0] + pinned, warehouse, context)


class MetadataFileSource(Source):
    def files(self, context: Context) -> list[File]:
        import_client("pyiceberg", "iceberg", self.name)
        location = self.name if is_s3(self.name) else str(workspace.absolute(self.name))
        warehouse = Warehouse(self.name, context.account)
        with warehouse.errors_as_refused():
            scan = warehouse.from_metadata(location).scan()
            return _files(scan, scan.projection(), location, warehouse, context)


class FolderSource(FolderTable):
    def files(self, context: Context) -> list[File]:
        import_client("pyiceberg", "iceberg", self.name)
        return MetadataFileSource(self._current_metadata(context)).files(context)

    def _current_metadata(self, context: Context) -> str:
        folder = open_storage(self.name, context.account).within("metadata")
        listed = folder.listing("")
        numbers = {n: int(found[1]) for n in listed if (found := _NUMBERED.fullmatch(n))}
        highest = [name for name in numbers if numbers[name] == max(numbers.values())]
        # In Hadoop's layout, writing `vN` is the commit, and the hint may lag behind it.
        if len(highest) == 1 and highest[0].startswith("v"):
            return folder.uri(highest[0])
        hint = (folder.read("version-hint.text") or b"").decode(errors="replace").strip()
        hinted = [n for n in numbers if hint in (n, n.partition(".")[0], str(numbers[n]))]
        if len(current := hinted or highest) != 1:
            cause = "the folder does not show which Iceberg metadata file is current"
            raise Refused(cause, self.name, _NAME_IT)
        # A table that is dropped and created again numbers its files from 0, beside the old ones.
        first = min(numbers, key=lambda name: numbers[name])
        last = max(numbers, key=lambda name: listed[name].modified)
        warehouse = Warehouse(self.name, context.account)
        with warehouse.errors_as_refused():
            tables = (warehouse.from_metadata(folder.uri(n)) for n in {first, last, *current})
            if not hinted and len({table.metadata.table_uuid for table in tables}) > 1:
                raise Refused("the folder holds more than one Iceberg table", self.name, _NAME_IT)
        context.notices.append(
            f"{self.name} is read as of {current[0]}. Only its catalog knows if that was committed."
        )
        return folder.uri(current[0])


def _snapshot_id(scan: Any, place: str) -> int:
    if (snapshot := scan.snapshot()) is None:
        raise _no_rows(place)
    return int(snapshot.snapshot_id)


def _no_rows(place: str) -> Refused:
    return Refused("the Iceberg table has no rows", place, "Add rows.")


def _files(
    scan: Any, schema: Any, source: str, warehouse: Warehouse, context: Context
) -> list[File]:
    """`source` is the DATA that reads this snapshot again, with these columns."""
    metadata, place = scan.table_metadata, warehouse.place
    version = {"snapshot": _snapshot_id(scan, place), "schema": schema.schema_id}
    mapping = metadata.properties.get("schema.name-mapping.default")
    layout = Layout(schema.model_dump_json(), mapping, metadata.format_version)
    reused, specs = _reused_names(schema, metadata.schemas) if mapping else {}, metadata.specs()
    # pyiceberg gives every data file all the deletion vectors of its partition.
    covered = cache(lambda location: set(vectors_in(warehouse.read(location))))
    files, without_catalog = [], Warehouse(place, context.account)
    for task in _planned(scan, place):
        data, deletes = task.file, {each.file_path: each for each in task.delete_files}
        vectors = [name for name, each in deletes.items() if each.file_format == "PUFFIN"]
        partition = zip(specs[data.spec_id].fields, _values(data.partition), strict=True)
        split = DataFile(
            without_catalog if scan.io.uses_account(data.file_path) else warehouse,
            layout,
            data.file_path,
            data.file_size_in_bytes,
            data.record_count,
            constants={f.source_id: v for f, v in partition if str(f.transform) == "identity"},
            deletes=sorted(deletes.keys() - {*vectors}),
            vectors=[name for name in vectors if data.file_path in covered(name)],
            unclear={
                id: name for id, name in reused.items() if id not in (data.column_sizes or {})
            },
        )
        if path := local_path(data.file_path):
            context.inputs.append(path)
        name, stamp = str(path or data.file_path), (source, *version.values())
        files.append(
            File(name, name, split.size, stamp, fetch=split.fetch, source=source, version=version)
        )
    return files


def _values(record: Any) -> Iterator[Any]:
    return (record[position] for position in range(len(record)))


def _planned(scan: Any, place: str) -> list[Any]:
    """The snapshot's data files with their deletes, in the order that pyiceberg reads them."""
    equality = Refused("the Iceberg table has equality deletes", place, _REWRITE)
    try:
        tasks = list(scan.plan_files())
    except (ValueError, NotImplementedError) as error:
        if "equality deletes" in str(error):
            raise equality from None
        raise
    for file in (each for task in tasks for each in (task.file, *task.delete_files)):
        if file.content.name == "EQUALITY_DELETES":
            raise equality
        if file.file_format not in ("PARQUET", "PUFFIN"):
            raise Refused(f"the Iceberg table has {file.file_format.name} files", place, _REWRITE)
        if file.key_metadata:
            raise Refused("the Iceberg table is encrypted", place, "Export its rows as Parquet.")
    if not tasks:
        raise _no_rows(place)
    if len({task.file.file_path for task in tasks}) < len(tasks):
        raise Refused("the Iceberg table lists a data file twice", place, _REWRITE)
    return tasks


def _reused_names(schema: Any, history: Sequence[Any]) -> dict[int, str]:
    """By id, the columns whose name another column has had, before it was dropped or renamed."""
    ids = defaultdict(set)
    for each in history:
        for id in each.field_ids:
            ids[each.find_column_name(id)].add(id)
    names = {id: schema.find_column_name(id) for id in schema.field_ids}
    return {id: name for id, name in names.items() if len(ids[name]) > 1}
