"""Resolve paths, globs and S3 URIs to the files of a table, reading and importing little."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO
from urllib.parse import unquote

from ...common.aws import Account
from ...common.errors import Refused
from ...store import workspace
from ...store.s3 import S3Prefix, is_s3
from ...store.walking import matches, walk
from . import lakehouse
from .files import File, RemoteContent, new_path, stamp_of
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


class SourceResolver:
    def __init__(self, scratch: Path, account: Account) -> None:
        self._scratch, self._account = scratch, account
        self.notices: list[str] = []
        self.inputs: list[Path] = []  # the user's own files, which no output may replace

    def resolve(self, sources: Sequence[Any]) -> list[File]:
        """List the sources' files in the order given, each once."""
        files: dict[object, File] = {}
        for source in self._without_markers(sources):
            for file in self._files_of(source, among_others=len(sources) > 1):
                if files.setdefault(_identity(file), file) is not file:
                    self.notices.append(f"{file.name} is named more than once, and is read once.")
        # A shell's `rank.*` names the side files along with their table.
        sides = {side.origin for file in files.values() for side in file.side_files.values()}
        return _with_varying_partitions([f for f in files.values() if f.origin not in sides])

    def _without_markers(self, sources: Sequence[Any]) -> Sequence[Any]:
        names = [PurePosixPath(each).name if isinstance(each, str) else "" for each in sources]
        unread = [bool(_MARKER.fullmatch(name) or _COMPANION.fullmatch(name)) for name in names]
        if all(unread) or not any(unread):
            return sources
        skipped = (name for name, skip in zip(names, unread, strict=True) if skip)
        self.notices.append(f"These are not tables, and are not read: {', '.join(skipped)}.")
        return [source for source, skip in zip(sources, unread, strict=True) if not skip]

    def _files_of(self, source: Any, among_others: bool) -> list[File]:
        if not isinstance(source, str):
            return [File(f"the {type(source).__name__}", table=source)]
        if source == "-":
            self.inputs.append(Path("/dev/stdin"))  # a shell may have opened a file as it
            return [self._copy(sys.stdin.buffer, "standard input")]
        if "://" in source and not is_s3(source):
            raise Refused("only files and s3:// can be read", source, "Download it first.")
        try:
            found = self._on_s3(source) if is_s3(source) else self._on_disk(source, among_others)
            files = list(found)
        except OSError as error:
            cause = f"the file cannot be read ({error.strerror})"
            raise Refused(cause, source, "Check the path and its permissions.") from None
        if not files:
            cause = "there is no table and no Dataset here"
            raise Refused(cause, source, "Name a file such as CSV or Parquet, or a folder of them.")
        every = (each for file in files for each in (file, *file.side_files.values()))
        self.inputs += [file.path for file in every if file.path]
        return files

    def _copy(self, stream: BinaryIO, name: str) -> File:
        with (path := new_path(self._scratch)).open("wb") as copy:
            shutil.copyfileobj(stream, copy, 2**20)
        return File(name, size=path.stat().st_size, path=path)

    def _on_disk(self, source: str, among_others: bool) -> Iterator[File]:
        path = workspace.absolute(source)
        if path.is_dir():
            root, names = source, self._inside(path)
        elif not path.exists() and glob.has_magic(source):
            root, names = self._matching(os.path.expanduser(source))  # noqa: PTH111
        else:
            with path.open("rb") as file:
                if among_others:
                    lakehouse.refuse_parts(lakehouse.on_disk(path.parents), source)
                yield (
                    _with_side_files(_local(source, ""))
                    if path.is_file()
                    else self._copy(file, source)
                )
            return
        top, inner = workspace.absolute(root), {name.rpartition("/")[0] for name in names}
        folders = {top, *top.parents, *(top / up for n in inner for up in Path(n, "_").parents)}
        tables = lakehouse.on_disk(folders)
        if path.is_dir() and tables.get(str(top)) == "Delta":
            yield from lakehouse.delta_files(str(top), self._account, partial(_local, root))
            return
        lakehouse.refuse_parts(tables, source)
        yield from (_with_side_files(_local(root, n)) for n in self._tables_among(names, source))

    def _inside(self, folder: Path) -> dict[str, bool]:
        """The files under a folder, each mapped to False because the user did not name it."""
        found = (file for _, files in walk(folder, (".",), self.notices.append) for file in files)
        return {str(file)[len(str(folder)) :].lstrip("/"): False for file in found}

    def _matching(self, pattern: str) -> tuple[str, dict[str, bool]]:
        """The folder before the first wildcard, its files, and whether each itself matched."""
        root = Path(_stem(pattern).rpartition("/")[0] or ("/" if pattern[0] == "/" else ""))
        names: dict[str, bool] = {}
        for match in map(Path, matches(pattern, self.notices.append)):
            name = match.relative_to(root).as_posix()
            if match.is_dir() and not pattern.endswith(("**", "**/*")):  # those descend anyway
                names = {f"{name}/{inner}": False for inner in self._inside(match)} | names
            elif match.is_file():
                names[name] = True
        return str(root), names

    def _on_s3(self, source: str) -> Iterator[File]:
        bucket, _, key = source.removeprefix("s3://").partition("/")
        store = S3Prefix(f"s3://{bucket}", self._account)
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
        if not is_pattern and tables.get(store.uri(root).rstrip("/")) == "Delta":
            yield from lakehouse.delta_files(store.uri(root), self._account, partial(remote, root))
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
            self.notices.append(f"In {place}, these are not read: {', '.join(others[:5])}{more}.")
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
    if not file.path:
        return file.origin or id(file)
    # A content-addressed cache links equal files of different partitions to one copy.
    partition = file.partition if file.path.is_symlink() else {}
    return os.path.realpath(file.path), *partition.items()
