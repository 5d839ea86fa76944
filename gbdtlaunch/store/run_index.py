"""One object with a summary of each ended run in a bucket, so that a listing need not open them.

The index is never the truth. An entry has the ETags of the files that it was made from, and
counts only while a listing of the bucket shows the same ones. Missing entries are made again.
"""

import gzip
import zlib
from collections import defaultdict
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

from ..common.aws import AwsError
from ..common.errors import Refused
from . import conditional
from .layout import END_RECORD, MLFLOW_RECORD, RUN_INDEX, RUN_RECORD
from .records import Frozen, Record
from .s3 import S3Prefix

# One of these changes whenever a job is launched again, is seen to have ended, or is logged.
DECIDING_FILES = (RUN_RECORD, END_RECORD, MLFLOW_RECORD, "table-result.json")
_ATTEMPTS = 3

Stamps = dict[str, str]  # ETags, by the name of a deciding file


class Entry(Frozen):
    stamps: Stamps
    summary: dict[str, Any]


class _Index(Record):
    entries: dict[str, Entry] = {}  # noqa: RUF012 (pydantic copies a default)


class RunIndex:
    def __init__(self, root: S3Prefix) -> None:
        self._root = root

    def stamps(self) -> dict[str, Stamps]:
        """The stamps of every job that has a record, by id. One request lists a thousand files."""
        found: dict[str, Stamps] = defaultdict(dict)
        for path, file in self._root.listing("runs/").items():
            run, _, name = path.removeprefix("runs/").partition("/")
            if name in DECIDING_FILES and run not in ("", ".", ".."):
                found[run][name] = file.stamp
        return {run: stamps for run, stamps in found.items() if RUN_RECORD in stamps}

    def summaries(self, stamps: Mapping[str, Stamps]) -> dict[str, dict[str, Any]]:
        """The stored summaries that are still true, by id."""
        entries, _ = self._read()
        return {id: each.summary for id, each in entries.items() if each.stamps == stamps.get(id)}

    def add(self, new: Mapping[str, Entry], existing: Set[str] | None = None) -> None:
        """Store entries and, given the `existing` ids, drop those of deleted runs.

        It gives up quietly if it may not write or keeps losing races: the next listing tries again.
        """
        with suppress(AwsError):
            for _ in range(_ATTEMPTS):
                entries, etag = self._read()
                kept = {id: e for id, e in entries.items() if existing is None or id in existing}
                content = _Index(entries=kept | dict(new)).model_dump_json().encode()
                if conditional.write(self._root, RUN_INDEX, gzip.compress(content, 1), etag):
                    return

    def _read(self) -> tuple[dict[str, Entry], str | None]:
        """The entries and the ETag. A damaged index counts as empty, and is replaced."""
        content, etag = conditional.read(self._root, RUN_INDEX) or (b"", None)
        with suppress(Refused, OSError, EOFError, zlib.error):
            return _Index.parse(gzip.decompress(content), RUN_INDEX).entries, etag
        return {}, etag
