"""How an Iceberg table's metadata and files are reached, here or on a Dask worker."""

import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ....common.aws import Account, translate_aws_errors
from ....common.errors import Error, Refused
from ....common.executor import Shared
from ....store import workspace
from ....store.s3 import S3Prefix
from ..files import Content, RemoteContent, stored

_S3 = re.compile(r"s3[an]?://([^/]+)/(.+)")
_SECRET_KEY = re.compile(r"(?i)passw|token|secret|credential|key|header")
_PASSWORD = re.compile(r"://[^/:]*:(.+)@")


def local_path(location: str) -> Path | None:
    path = re.sub(r"^file:(//)?", "", location)
    return None if "://" in path else workspace.absolute(path)


def read_with(account: Account, location: str) -> bytes:
    """A whole file, on disk or in S3."""
    if path := local_path(location):
        return path.read_bytes()
    store, key = _in_s3(account, location)
    with translate_aws_errors(location):
        return bytes(store.call("get_object", key)["Body"].read())


def is_ours(location: str) -> bool:
    return bool(local_path(location) or _S3.fullmatch(location))


def _in_s3(account: Account, location: str) -> tuple[S3Prefix, str]:
    parts = _S3.fullmatch(location)
    assert parts
    return S3Prefix(f"s3://{parts[1]}", account), parts[2]


@dataclass(frozen=True)
class Warehouse:
    """It holds no credentials: a worker that needs the catalog's finds them in its own config."""

    place: str
    account: Account
    catalog: str | None = None
    table: str | None = None

    def from_metadata(self, location: str) -> Any:
        from pyiceberg.catalog.noop import NoopCatalog
        from pyiceberg.serializers import FromByteStream
        from pyiceberg.table import StaticTable

        from .file_io import ACCOUNT, AccountIO, unpacked

        metadata = FromByteStream.table_metadata(unpacked(read_with(self.account, location)))
        io = AccountIO({ACCOUNT: self.account})
        return StaticTable(("static", location), metadata, location, io, NoopCatalog("static"))

    def from_catalog(self) -> Any:
        from pyiceberg.catalog import load_catalog

        from .file_io import AccountIO, through_account

        if not (settings := self._settings()):
            remedy = "Configure it in ~/.pyiceberg.yaml, or in PYICEBERG_CATALOG__ variables."
            raise Refused(f"pyiceberg has no catalog {self.catalog!r} here", self.place, remedy)
        defaults = {"init_catalog_tables": "false"}  # a SQL catalog would create its tables
        aws = {"profile-name": self.account.profile, "region": self.account.given_region}
        defaults |= {f"glue.{k}": v for k, v in aws.items() if v and f"client.{k}" not in settings}
        settings = through_account(defaults | settings, self.account)
        with closing(load_catalog(self.catalog, **settings)) as catalog:
            table = catalog.load_table(self.table)
        if not isinstance(table.io, AccountIO):  # the table's own properties named another class
            table.io = AccountIO(through_account(table.io.properties, self.account))
        return table

    def _settings(self) -> dict[str, Any]:
        from pyiceberg.utils.config import Config

        try:
            return dict(Config().get_catalog_config(self.catalog) or {}) if self.catalog else {}
        except Exception:  # the parser's error quotes a line, which may hold a secret
            cause = "pyiceberg's configuration cannot be read"
            raise Refused(cause, self.place, "Check the syntax of .pyiceberg.yaml.") from None

    def read(self, location: str) -> bytes:
        with _io_of(self).new_input(location).open() as file:
            return bytes(file.read())

    def content(self, location: str, size: int, shared: Shared) -> Content:
        """A file to be read by range. It is copied if that saves requests, or must be."""
        if path := local_path(location):
            return Content(path, str(path))
        if (io := _io_of(self)).uses_account(location):
            remote = RemoteContent(*_in_s3(self.account, location), location, size)
            return remote.downloaded(shared) if isinstance(shared, Path) else remote

        def copy(path: Path) -> None:
            with io.new_input(location).open() as file, path.open("wb") as target:
                shutil.copyfileobj(file, target, 2**23)

        return stored(copy, shared, location)

    @contextmanager
    def errors_as_refused(self) -> Iterator[None]:
        try:
            yield
        except Error:
            raise
        except FileNotFoundError as error:
            cause = f"a file of the Iceberg table is missing ({error.filename or error})"
            remedy = "Check that the snapshot has not expired, and that the table has not moved."
            raise Refused(cause, self.place, remedy) from None
        except Exception as error:  # each catalog raises the errors of its own client
            detail = f"{type(error).__name__}: {error}"
            for secret in sorted(_secrets(self._settings()), key=len, reverse=True):
                detail = detail.replace(secret, "***")
            cause = f"the Iceberg table cannot be read ({detail.splitlines()[0]})"
            remedy = "Check the table's name and files, and the settings of its catalog."
            raise Refused(cause, self.place, remedy) from None


@lru_cache(maxsize=8)
def _io_of(warehouse: Warehouse) -> Any:
    from .file_io import ACCOUNT, AccountIO

    if warehouse.catalog:
        return warehouse.from_catalog().io
    return AccountIO({ACCOUNT: warehouse.account})


def _secrets(settings: Mapping[str, Any], parent: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _secrets(value, f"{parent}{key}.")
        elif _SECRET_KEY.search(parent + key):  # `credential` is ID:SECRET
            yield from filter(None, [str(value), str(value).rpartition(":")[2]])
        else:
            for password in _PASSWORD.findall(str(value)):
                yield from (password, unquote(password))
            pairs = re.findall(r"[?&]([^=&]+)=([^&]+)", str(value))
            yield from (secret for name, secret in pairs if _SECRET_KEY.search(name))
