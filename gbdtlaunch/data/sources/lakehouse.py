"""Delta, Iceberg and Hudi tables, whose folders also hold the files of older versions."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from ...common.aws import Account, AwsError
from ...common.errors import Refused
from ...store.s3 import S3Prefix, is_s3
from .base import Context, Source, import_client
from .files import File

_MARKERS = {"Delta": "_delta_log/*", "Hudi": ".hoodie/*", "Iceberg": "metadata/*.metadata.json*"}
_MARKED_KEY = re.compile(
    r"(.*?)/?(?<![^/])(?:(?P<Delta>_delta_log/)|(?P<Hudi>\.hoodie/)"
    r"|(?P<Iceberg>metadata/[^/]*\.metadata\.json))"
)
_EXPORT = "Export its current rows as Parquet, or give the SDK an Arrow stream of them."


def on_disk(folders: Iterable[Path]) -> dict[str, str]:
    """The format of each folder that is a Delta, Hudi or Iceberg table."""
    return {
        str(folder): name
        for folder in folders
        for name, marker in _MARKERS.items()
        if (folder / marker).parent.is_dir() and any(folder.glob(marker))
    }


def on_s3(store: S3Prefix, root: str, keys: Iterable[str]) -> dict[str, str]:
    """Like `on_disk`, for the folders of these keys and the folders above `root`."""
    keys, parts = list(keys), root.split("/")[:-1]
    if any(key.endswith(".parquet") for key in keys):
        for depth in range(len(parts) + 1):
            for marker in _MARKERS.values():
                prefix = "/".join([*parts[:depth], marker.partition("*")[0]])
                with suppress(AwsError):  # a policy may allow listing only the user's own prefix
                    limit = {"PaginationConfig": {"MaxItems": 100, "PageSize": 100}}
                    found = store.pages("list_objects_v2", "Contents", Prefix=prefix, **limit)
                    keys += [entry["Key"] for entry in found]
    marked = filter(None, map(_MARKED_KEY.match, keys))
    return {store.uri(found[1]).rstrip("/"): str(found.lastgroup) for found in marked}


def refuse_parts(tables: Mapping[str, str], source: str) -> None:
    if tables:
        folder, name = next(iter(tables.items()))
        cause = f"{folder} is a table in {name} format, whose files include rows of older versions"
        remedy = _EXPORT if name == "Hudi" else f"Name {folder} alone; --where picks rows."
        raise Refused(cause, source, remedy)


class FolderTable(Source):
    """A table whose format is detected in its folder. `find` looks a file up by relative path."""

    def __init__(self, given: str, find: Callable[[str], File]) -> None:
        super().__init__(given)
        self.find = find


class DeltaSource(FolderTable):
    def files(self, context: Context) -> list[File]:
        return _delta_files(self.name, context.account, self.find)


def _delta_files(location: str, account: Account, find: Callable[[str], File]) -> list[File]:
    """The files of a Delta table's current version."""
    deltalake = import_client("deltalake", "delta", location)
    import pyarrow as pa

    try:
        options = _credentials(account) if is_s3(location) else None
        table = deltalake.DeltaTable(location, storage_options=options)
        settings, features = table.metadata().configuration, table.protocol().reader_features or []
        added = pa.table(table.get_add_actions(flatten=True))
    except (deltalake.exceptions.DeltaError, OSError) as error:
        raise Refused(f"the Delta table cannot be read ({error})", location, _EXPORT) from error
    if settings.get("delta.columnMapping.mode", "none") != "none":
        raise Refused("the Delta table maps its columns to other names", location, _EXPORT)
    if "deletionVectors" in features:
        raise Refused("the Delta table marks deleted rows in deletion vectors", location, _EXPORT)
    values = {
        key: added[f"partition.{key}"].cast(pa.string()).to_pylist()
        for key in table.metadata().partition_columns
    }
    names = [unquote(path) for path in added["path"].to_pylist()]
    if any("://" in name or name.startswith("/") for name in names):
        raise Refused("the Delta table is a shallow clone of another", location, _EXPORT)
    files = [(name, {k: v[row] for k, v in values.items()}) for row, name in enumerate(names)]
    words = {key for key in values if added[f"partition.{key}"].type == pa.string()}
    return [
        replace(
            find(name),
            partition=partition,
            words=words,
            allows_missing_columns=True,
            source=location,
        )
        for name, partition in sorted(files, key=lambda file: file[0])
    ]


def _credentials(account: Account) -> dict[str, str]:
    """Credentials for deltalake's own S3 client, which does not know of --profile."""
    client, keys = account.client("s3"), account.session.get_credentials().get_frozen_credentials()
    options = {
        "aws_access_key_id": keys.access_key,
        "aws_secret_access_key": keys.secret_key,
        "aws_session_token": keys.token,
        "aws_region": client.meta.region_name,
        "aws_endpoint_url": client.meta.endpoint_url,
        "allow_http": str(client.meta.endpoint_url.startswith("http:")).lower(),
    }
    return {name: value for name, value in options.items() if value}
