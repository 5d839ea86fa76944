"""Files, globs and folders, on disk or in S3, and standard input."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import unquote

from ...common.errors import Refused
from ...store import workspace
from ...store.s3 import S3Prefix, is_s3
from ...store.walking import matches, walk
from . import lakehouse
from .base import Context, Source
from .files import File, RemoteContent, new_path, stamp_of
from .iceberg.source import FolderSource
from .side_files import side_files_among, side_files_of, without_compression

_COMPRESSED = r"(\.(gz|zst|bz2))?"
_TABLE = re.compile(
    r"(?i)([^.]*|.*\.(csv|tsv|tab|psv|txt|data|part|parquet|parq|pq|arrows?|feather|ipc"
    rf"|jsonl|ndjson|libsvm|svm|svmlight|\d+|c\d\d\d)){_COMPRESSED}|.*\.(gz|zst)"
)
_JSON = re.compile(rf"(?i).*\.json{_COMPRESSED}")
# What Redshift, Athena and people leave beside the parts of a table.
_COMPANION = re.compile(
    r"(?i)[^.]*manifest|[0-9a-f-]{36}-manifest\.csv|.*\.metadata|(readme|licen[cs]e)(\.(md|txt))?"
)
# Spark's and Hive's marker files, which a shell's `out/*` also matches.
_MARKER = re.compile(r"_(SUCCESS|temporary|(common_)?metadata|(started|committed)_\w+)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
# The table formats that a folder may be in, by the names that `lakehouse` detects.
_FORMATS: dict[str, type[lakehouse.FolderTable]] = {
    "Delta": lakehouse.DeltaSource,
    "Iceberg": FolderSource,
}


class PathSource(Source):
    @property
    def unopened_name(self) -> str | None:
        path = workspace.absolute(self.given)
        is_stream = self.given == "-" or (path.exists() and not (path.is_file() or path.is_dir()))
        return "a stream" if is_stream else None

    def files(self, context: Context) -> list[File]:
        source, listing = self.name, _Listing(context)
        if source == "-":
            context.inputs.append(Path("/dev/stdin"))  # a shell may have opened a file as it
            return [listing.copy(sys.stdin.buffer, "standard input")]
        try:
            files = list(listing.on_s3(source) if is_s3(source) else listing.on_disk(source))
        except OSError as error:
            cause = f"the file cannot be read ({error.strerror})"
            raise Refused(cause, source, "Check the path and its permissions.") from None
        if not files:
            cause = "there is no table and no Dataset here"
            raise Refused(cause, source, "Name a file such as CSV or Parquet, or a folder of them.")
        every = (each for file in files for each in (file, *file.side_files.values()))
        context.inputs.extend(file.path for file in every if file.path)
        return files


def is_marker(path: str) -> bool:
    """Whether a path names a marker or a companion, such as _SUCCESS, and not a table."""
    name = PurePosixPath(path).name
    return bool(_MARKER.fullmatch(name) or _COMPANION.fullmatch(name))


class _Listing:
    def __init__(self, context: Context) -> None:
        self._context = context

    def copy(self, stream: BinaryIO, name: str) -> File:
        with (path := new_path(self._context.scratch)).open("wb") as copy:
            shutil.copyfileobj(stream, copy, 2**20)
        return File(name, size=path.stat().st_size, path=path)

    def on_disk(self, source: str) -> Iterator[File]:
        path = workspace.absolute(source)
        if path.is_dir():
            root, names = source, self._inside(path)
        elif not path.exists() and glob.has_magic(source):
            root, names = self._matching(os.path.expanduser(source))  # noqa: PTH111
        else:
            with path.open("rb") as file:
                if self._context.has_several:
                    lakehouse.refuse_parts(lakehouse.on_disk(path.parents), source)
                yield (
                    _with_side_files(_local(source, ""))
                    if path.is_file()
                    else self.copy(file, source)
                )
            return
        top, inner = workspace.absolute(root), {name.rpartition("/")[0] for name in names}
        folders = {top, *top.parents, *(top / up for n in inner for up in Path(n, "_").parents)}
        tables = lakehouse.on_disk(folders)
        if path.is_dir() and (table := _FORMATS.get(tables.get(str(top), ""))):
            yield from table(str(top), partial(_local, root)).files(self._context)
            return
        lakehouse.refuse_parts(tables, source)
        yield from (_with_side_files(_local(root, n)) for n in self._tables_among(names, source))

    def _inside(self, folder: Path) -> dict[str, bool]:
        """The files under a folder, each mapped to False because the user did not name it."""
        found = (
            file
            for _, files in walk(folder, (".",), self._context.notices.append)
            for file in files
        )
        return {str(file)[len(str(folder)) :].lstrip("/"): False for file in found}

    def _matching(self, pattern: str) -> tuple[str, dict[str, bool]]:
        """The folder before the first wildcard, its files, and whether each itself matched."""
        root = Path(_stem(pattern).rpartition("/")[0] or ("/" if pattern[0] == "/" else ""))
        names: dict[str, bool] = {}
        for match in map(Path, matches(pattern, self._context.notices.append)):
            name = match.relative_to(root).as_posix()
            if match.is_dir() and not pattern.endswith(("**", "**/*")):  # those descend anyway
                names = {f"{name}/{inner}": False for inner in self._inside(match)} | names
            elif match.is_file():
                names[name] = True
        return str(root), names

    def on_s3(self, source: str) -> Iterator[File]:
        bucket, _, key = source.removeprefix("s3://").partition("/")
        store = S3Prefix(f"s3://{bucket}", self._context.account)
        listed = store.listing(without_compression(_stem(key)))
        objects = {name: info for name, info in listed.items() if not name.endswith("/")}

        def remote(root: str, name: str) -> File:
            info, uri = objects[root + name], store.uri(root + name)
            stamp = info.size, info.stamp
            file = File(
                uri, uri, info.size, stamp, remote=RemoteContent(store, root + name, uri, *stamp)
            )
            return replace(file, partition=_partition(name), context=_partition(root + name))

        def with_side_files(root: str, name: str) -> File:
            sides = side_files_of(root + name, objects.__contains__)
            return replace(
                remote(root, name), side_files={k: remote("", n) for k, n in sides.items()}
            )

        if key in objects:
            yield replace(with_side_files("", key), partition={})
            return
        if is_pattern := _stem(key) != key:
            root = key[: _stem(key).rfind("/") + 1]
            pattern = key.rstrip("/")
            kept = (k for k in objects if fnmatchcase(k, pattern) or fnmatchcase(k, pattern + "/*"))
        else:
            root = key.rstrip("/") + "/" if key else ""
            kept = (k for k in objects if k.startswith(root))
        names = {k.removeprefix(root): is_pattern and _names_file(key, k) for k in kept}
        tables = lakehouse.on_s3(store, root, objects)
        if not is_pattern and (table := _FORMATS.get(tables.get(store.uri(root).rstrip("/"), ""))):
            yield from table(store.uri(root), partial(remote, root)).files(self._context)
            return
        lakehouse.refuse_parts(tables, source)
        yield from (with_side_files(root, name) for name in self._tables_among(names, source))

    def _tables_among(self, names: dict[str, bool], place: str) -> list[str]:
        """Pick the tables by suffix.

        A file that a glob matched, or with side files, may have any.
        """
        with_sides = side_files_among(names)
        sides = {side for its in with_sides.values() for side in its}
        visible = {n: n.rpartition("/")[2] for n in names if not (_is_hidden(n) or n in sides)}
        parts = {name: last for name, last in visible.items() if not _COMPANION.fullmatch(last)}
        tables = {name for name, last in parts.items() if names[name] or _TABLE.fullmatch(last)}
        tables |= with_sides.keys() & parts.keys()
        # Beside other tables, a .json file is more often a schema than rows.
        tables = tables or {name for name, last in parts.items() if _JSON.fullmatch(last)}
        # Keep ARFF files, so that the error names the format and does not say "no table".
        tables = tables or {name for name in parts if name.lower().endswith(".arff")}
        if others := sorted(visible.keys() - tables):
            more = f" and {len(others) - 5:,} more" if len(others) > 5 else ""
            self._context.notices.append(
                f"In {place}, these are not read: {', '.join(others[:5])}{more}."
            )
        return sorted(tables, key=_natural_order)


def _with_side_files(file: File) -> File:
    sides = side_files_of(file.name, lambda name: os.path.isfile(workspace.absolute(name)))  # noqa: PTH113
    return (
        replace(file, side_files={k: _local(name, "") for k, name in sides.items()})
        if sides
        else file
    )


def _local(root: str, name: str) -> File:
    shown = str(Path(root, name)) if name else root
    path = workspace.absolute(shown)
    status, partition, context = path.stat(), _partition(name), _partition(str(path))
    return File(
        shown, str(path), status.st_size, stamp_of(status), path, None, None, partition, context
    )


def _stem(pattern: str) -> str:
    return re.split(r"[*?\[]", pattern, maxsplit=1)[0]


def _names_file(pattern: str, key: str) -> bool:
    """Whether the pattern's last part matches the file's name. On S3, `*` also crosses `/`."""
    return fnmatchcase(key.rpartition("/")[2], pattern.rpartition("/")[2])


def _is_hidden(name: str) -> bool:
    """Whether a name is a marker such as _SUCCESS, or in a temporary folder. `_key=1` is not."""
    parts = name.split("/")
    hidden = (part[0] == "." or (part[0] == "_" and "=" not in part) for part in parts if part)
    return any(hidden) or name.endswith("_$folder$")


def _natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts part 2 before part 10."""
    pieces = re.split(r"([0-9]{1,30})", name)
    return [int(piece) if odd % 2 else piece for odd, piece in enumerate(pieces)], name


def _partition(name: str) -> dict[str, str | None]:
    pairs = (part.partition("=") for part in name.split("/")[:-1])
    values = {unquote(key): unquote(value) for key, equals, value in pairs if equals}
    return {key: None if value in ("", _NO_VALUE) else value for key, value in values.items()}
