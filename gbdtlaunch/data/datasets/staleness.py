"""How a Dataset's sources differ now from what they were when it was made."""

import glob
import hashlib
from collections.abc import Iterator
from pathlib import Path

from ...common.aws import Account
from ...common.errors import Error
from ...common.text import count, listed
from ...config.spec import DataSpec
from ...store import workspace
from ...store.s3 import is_s3
from ..sources.files import Content
from ..sources.resolver import SourceResolver
from .manifest import Manifest, SourceFile


def listed_in(spec: DataSpec) -> list[str]:
    """The sources that are found by listing: folders, globs and locations in S3."""
    names = [each for each in (*spec.sources, spec.validation) if isinstance(each, str)]
    paths = [workspace.absolute(name) for name in names if not is_s3(name)]
    local = [p for p in paths if p.is_dir() or (glob.has_magic(str(p)) and not p.exists())]
    return [*filter(is_s3, names), *map(str, local)]


def source_changes(manifest: Manifest, account: Account) -> Iterator[str]:
    """A sentence for each way in which the same command would now read other rows."""
    for source in manifest.sources:
        if (path := workspace.absolute(source.name)).is_file() and _has_changed(path, source):
            yield f"{source.name} has changed."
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


def _has_changed(path: Path, source: SourceFile) -> bool:
    if Content(path, source.name).sha256() == source.sha256:
        return False
    with path.open("rb") as file:  # the first release hashed even a large file in one piece
        return hashlib.file_digest(file, "sha256").hexdigest() != source.sha256
