"""Choose the Source of each table that the user gave, and list its files, each once."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from ...common.aws import Account
from ...common.errors import Refused
from ...config.options import flag
from ...config.source_url import scheme_of
from ...config.spec import DataSpec
from ...config.values import is_cursor
from .athena import Athena
from .base import Context, Source
from .files import File
from .frames import FrameSource
from .iceberg.source import METADATA_SUFFIXES, CatalogSource, MetadataFileSource
from .kafka.source import KafkaSource
from .paths import PathSource, is_marker
from .sql.sources import Cursor, PostgreSQL, SQLite

# A new kind of source is added here. None stands for a path.
SCHEMES: dict[str | None, type[Source]] = {
    None: PathSource,
    "s3": PathSource,
    "postgresql": PostgreSQL,
    "postgres": PostgreSQL,
    "sqlite": SQLite,
    "athena": Athena,
    "iceberg": CatalogSource,
    "kafka": KafkaSource,
}
# The options that only some sources take, and the tables that they are for.
SOURCE_OPTIONS = {"query": "a database, such as postgresql://", "since": "a kafka:// topic"}


def source_of(table: Any) -> Source:
    """The Source of one table: a path, a URL without its secrets, or an object in memory."""
    if not isinstance(table, str):
        return Cursor(table) if is_cursor(table) else FrameSource(table)
    if (scheme := scheme_of(table)) not in SCHEMES:
        known = ", ".join(f"{each}://" for each in SCHEMES if each)
        remedy = f"Name a file or a URL in {known}, or download the table first."
        raise Refused(f"{scheme}:// cannot be read", table, remedy)
    if SCHEMES[scheme] is PathSource and table.endswith(METADATA_SUFFIXES):
        return MetadataFileSource(table)
    return SCHEMES[scheme](table)


def unused_options(spec: DataSpec) -> set[str]:
    """Those of `SOURCE_OPTIONS` that none of the spec's tables takes."""
    tables = *spec.sources, spec.validation
    kinds = (source_of(table) for table in tables if not isinstance(table, float | None))
    return SOURCE_OPTIONS.keys() - {option for kind in kinds for option in kind.options}


def without_unused_options(spec: DataSpec) -> DataSpec:
    """Drop a config's options that are meant for its own table, and not for the one given now."""
    unused = unused_options(spec) & spec.inherited
    spec = spec.model_copy(update=dict.fromkeys(unused))
    spec.model_fields_set.difference_update(unused)
    return spec


class SourceResolver:
    def __init__(self, scratch: Path, account: Account, spec: DataSpec | None = None) -> None:
        """`spec` has the options that say which rows to read, such as `query`."""
        self._context = Context(scratch, account, spec := spec or DataSpec())
        self.notices, self.inputs = self._context.notices, self._context.inputs
        for option in sorted(unused_options(spec) - spec.inherited):
            if getattr(spec, option) is not None:
                cause = f"{flag(option)} requires {SOURCE_OPTIONS[option]}"
                raise Refused(cause, flag(option), "Leave it out. --where picks a file's rows.")

    def resolve(self, sources: Sequence[Any]) -> list[File]:
        """List the sources' files in the order given, each once."""
        files: dict[object, File] = {}
        context = replace(self._context, has_several=len(sources) > 1)
        for source in list(map(source_of, self._without_markers(sources))):
            for file in source.files(context):
                if files.setdefault(_identity(file), file) is not file:
                    self.notices.append(f"{file.name} is named more than once, and is read once.")
        # A shell's `rank.*` names the side files along with their table.
        sides = {side.origin for file in files.values() for side in file.side_files.values()}
        return _with_varying_partitions([f for f in files.values() if f.origin not in sides])

    def _without_markers(self, sources: Sequence[Any]) -> Sequence[Any]:
        paths = [each if isinstance(source_of(each), PathSource) else "" for each in sources]
        names, unread = [PurePosixPath(path).name for path in paths], list(map(is_marker, paths))
        if all(unread) or not any(unread):
            return sources
        skipped = (name for name, skip in zip(names, unread, strict=True) if skip)
        self.notices.append(f"These are not tables, and are not read: {', '.join(skipped)}.")
        return [source for source, skip in zip(sources, unread, strict=True) if not skip]


def _with_varying_partitions(files: list[File]) -> list[File]:
    """Make a column of each folder key that varies, as when a shell expands `region=*/*.csv`."""
    keys = dict.fromkeys(key for file in files for key in file.context)
    varying = [k for k in keys if len({f.context[k] for f in files if k in f.context}) > 1]
    return [promoted(file, varying) for file in files]


def promoted(file: File, keys: Iterable[str]) -> File:
    """Make these keys columns of the file, if its path has `key=value` folders for them."""
    found = {key: file.context[key] for key in keys if key in file.context}
    return replace(file, partition=found | dict(file.partition)) if found else file


def _identity(file: File) -> object:
    if not file.path or file.source:
        return file.origin or id(file)
    # A content-addressed cache links equal files of different partitions to one copy.
    partition = file.partition if file.path.is_symlink() else {}
    return os.path.realpath(file.path), *partition.items()
