"""How a Dataset's sources differ now from what they were when it was made."""

import glob
from collections.abc import Iterator
from pathlib import Path

from ...common.aws import Account
from ...common.errors import Error
from ...common.text import count, listed
from ...config.spec import DataSpec
from ...store import workspace
from ...store.folder import sha256_of
from ...store.s3 import is_s3
from ..sources.files import Content
from ..sources.resolver import SourceResolver
from ..sources.side_files import side_files_of
from .manifest import Manifest, SourceFile


def listed_in(spec: DataSpec) -> list[str]:
    """The sources that are found by listing: folders, globs and locations in S3."""
    names = [each for each in (*spec.sources, spec.validation) if isinstance(each, str)]
    paths = [workspace.absolute(name) for name in names if "://" not in name]
    local = [p for p in paths if p.is_dir() or (glob.has_magic(str(p)) and not p.exists())]
    return [*filter(is_s3, names), *map(str, local)]


def source_changes(manifest: Manifest, account: Account) -> Iterator[str]:
    """A sentence for each way in which the same command would now read other rows."""
    for source in manifest.sources:
        if source.version:  # a snapshot's files never change, and the checksum may be of their rows
            continue
        if (path := workspace.absolute(source.name)).is_file() and _has_changed(path, source):
            yield f"{source.name} has changed."
        for suffix in _changed_side_files(source):
            yield f"The {suffix} file beside {source.name} has changed."
    sizes = {source.name: source.bytes for source in manifest.sources}
    for place in manifest.listed:
        try:
            with workspace.temporary() as scratch:
                files = SourceResolver(scratch, account).resolve([place])
        except Error as error:
            yield f"{place} could not be checked for new files ({error.cause})."
            continue
        if new := [file.name for file in files if file.origin not in sizes]:
            yield f"{place} has grown by {count(len(new), 'file')}: {listed(new, most=3)}."
        for file in files:
            if file.remote and sizes.get(file.name, file.size) != file.size:
                yield f"{file.name} has changed."


def side_file_checksums(name: str) -> dict[str, str]:
    """The SHA-256 of each side file that is beside a libsvm file on disk, by suffix."""
    found = side_files_of(name, lambda side: Path(side).is_file())
    return {suffix: Content(Path(side), side).sha256() for suffix, side in found.items()}


def _changed_side_files(source: SourceFile) -> list[str]:
    """The suffixes of the side files that were changed, added or deleted."""
    if (before := source.side_files) is None or not Path(source.name).is_file():
        return []
    now = side_file_checksums(source.name)
    return [suffix for suffix in before | now if before.get(suffix) != now.get(suffix)]


def _has_changed(path: Path, source: SourceFile) -> bool:
    is_same = Content(path, source.name).sha256() == source.sha256
    # Version 1 of the manifest hashed even a large file in one piece.
    return not (is_same or sha256_of(path) == source.sha256)
