"""Fingerprints of what a named command reads, by which a retry tells that it is the same."""

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...common import machine, text
from ...common.aws import Account
from ...common.console import announce
from ...common.errors import Refused
from ...config.arrays import Arrays
from ...config.spec import Spec
from ...config.values import SparseMatrix
from ...data.datasets.dataset import Dataset, is_dataset
from ...data.readers.formats.frames import as_stream
from ...data.readers.formats.pairs import joined
from ...data.sources.files import File, content_of
from ...data.sources.frames import is_frame
from ...data.sources.resolver import SourceResolver, source_of
from ...runtime.util.parallel import ordered_map
from ...store import workspace
from ...store.names import NamedInput
from ...store.s3 import is_s3

# The settings that name an input, and how a message calls each.
OPTIONS = {
    "data.source": "DATA",
    "data.validation": "--validation",
    "data.like": "--like",
    "model.from": "--from",
}
_HASHED_ROWS = 2**16


def unopened_name(source: object) -> str | None:
    """What a name's record holds for a source that a retry must not open. None for any other."""
    return None if source is None else source_of(source).unopened_name


class Inputs:
    """The tables and models of one command, by the keys of `OPTIONS`."""

    def __init__(self, spec: Spec, account: Account) -> None:
        self._account = account
        self._unread: list[str] = []
        tables = {"data.source": spec.data.sources}
        if not isinstance(spec.data.validation, float | None):
            tables["data.validation"] = [spec.data.validation]
        self.named = {key: self._table(key, sources) for key, sources in tables.items()}
        for key, model in {"data.like": spec.data.like, "model.from": spec.model.from_}.items():
            if model:
                self.named[key] = self._model(key, model)

    def announce_unread(self) -> None:
        """Say which inputs could not be compared, when the stored Dataset is used for them."""
        announce(
            f"{why}, so it was not read or compared. The run keeps the rows of its first attempt."
            for why in self._unread
        )

    def _table(self, key: str, sources: list[Any]) -> NamedInput:
        given = [unopened_name(source) or _name_of(source) for source in sources]
        unopened = [name for name in map(unopened_name, sources) if name]
        self._unread += [f"{OPTIONS[key]} is {name}" for name in dict.fromkeys(unopened)]
        try:
            files = self._fingerprints([each for each in sources if not unopened_name(each)])
        except Refused as refusal:  # a retry may do without the files
            self._unread.append(f"{OPTIONS[key]} cannot be opened here ({refusal.cause})")
            return NamedInput(given=given, files=None)
        return NamedInput(given=given, files=files + [(name, name) for name in unopened])

    def _model(self, key: str, reference: str) -> NamedInput:
        """A file is compared by content. An id or `@NAME` is compared as it is written."""
        is_object = is_s3(reference) and reference.endswith((".ubj", ".tar.gz"))
        if is_object or workspace.absolute(reference).is_file():
            return self._table(key, [reference])
        return NamedInput(given=[reference], files=None)

    def _fingerprints(self, sources: list[Any]) -> list[tuple[str, str]]:
        sources = [workspace.last_dataset() if each is None else each for each in sources]
        if len(sources) == 1 and is_dataset(sources[0], self._account):
            return [(sources[0], f"dataset:{Dataset.at(sources[0], self._account).id}")]
        with tempfile.TemporaryDirectory(prefix="gbdtlaunch-") as scratch:
            tables = SourceResolver(Path(scratch), self._account).resolve(sources)
        files = [file for table in tables for file in (table, *table.side_files.values())]
        return list(ordered_map(_fingerprint, files, machine.cores()))


def change(before: NamedInput | None, now: NamedInput | None) -> str | None:
    """How an input differs. Files are compared by content, so they may have moved."""
    if not (before and now and before.files and now.files):
        is_same = before and now and before.given == now.given
        return None if is_same else f"it is {_listed(now)}, and was {_listed(before)}"
    if [mark for _, mark in before.files] == [mark for _, mark in now.files]:
        return None
    old, new = dict(before.files), dict(now.files)
    changes = {
        "changed": [name for name in new if old.get(name, new[name]) != new[name]],
        "added": [name for name in new if name not in old],
        "removed": [name for name in old if name not in new],
    }
    found = [f"{how}: {text.listed(names, most=3)}" for how, names in changes.items() if names]
    return f"it differs ({'; '.join(found) or 'in the order of its files'}) from what was read"


def _listed(source: NamedInput | None) -> str:
    return text.listed(source.given, most=3) if source else "not given"


def _name_of(source: object) -> str:
    return "the Dataset made last" if source is None else source_of(source).name


def _fingerprint(file: File) -> tuple[str, str]:
    """A table's name, and what decides its rows. An object in S3 is not downloaded."""
    if file.table is not None:
        return file.name, f"sha256:{_sha256_in_memory(file)}"
    assert file.stamp
    if file.fetch:
        return file.name, "/".join(map(str, file.stamp))
    content = f"etag:{file.stamp[-1]}" if file.remote else f"sha256:{content_of(file).sha256()}"
    return file.name, "/".join([content, *(f"{k}={v}" for k, v in file.partition.items())])


def _sha256_in_memory(file: File) -> str:
    digest = hashlib.sha256()
    try:
        for block in _blocks(file.table):
            digest.update(block)
    except (pa.ArrowException, ValueError, TypeError) as error:
        raise Refused(str(error), file.name, "Give each column values of one type.") from error
    return digest.hexdigest()


def _blocks(table: Any) -> Iterator[Any]:
    """The bytes of a frame or a sparse matrix, the same however its rows are chunked."""
    if isinstance(table, SparseMatrix):
        matrix, labels = table.matrix.tocsr(), table.labels
        yield repr((matrix.shape, matrix.dtype.name)).encode()
        yield from map(np.ascontiguousarray, (matrix.indptr, matrix.indices, matrix.data))
        if is_frame(labels):
            yield from _blocks(labels)
        elif labels is not None:
            yield from _blocks(pa.table({"label": np.ravel(labels)}))
        return
    rows = (joined(table) if isinstance(table, Arrays) else as_stream(table)).read_all()
    for start in range(0, len(rows), _HASHED_ROWS):
        columns = [
            pa.concat_arrays(each.chunks) for each in rows.slice(start, _HASHED_ROWS).columns
        ]
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, rows.schema.remove_metadata()) as writer:  # with dictionaries
            writer.write_batch(pa.record_batch(columns, schema=rows.schema))
        yield sink.getvalue()
