"""Keeps what loading works out from a Dataset, for the next job on this machine.

An entry's name is a digest of everything that its content depends on, so it is never out of date.
A job does without an entry that is missing or damaged, or that cannot be written.
"""

import hashlib
import json
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from .util.files import partial_path

_HEADER = struct.Struct("<QI")  # a record's length, and a checksum of the entry up to its end


class CacheEntry:
    """A file of records, each of which is checked before it is used."""

    def __init__(self, folder: str, *facts: object) -> None:
        """`facts` are the inputs of the content: JSON's values, and dataclasses of them."""
        key = json.dumps([_code_digest(), *facts], default=vars).encode()
        self._path = Path(folder, hashlib.sha256(key).hexdigest()[:32])
        self._seed = zlib.crc32(key)

    def records(self) -> Iterator[bytes]:
        """The records before the first damaged one. The caller must notice if some are lacking."""
        with suppress(OSError, struct.error), self._path.open("rb") as file:
            crc32, size = self._seed, self._path.stat().st_size
            while True:
                length, expected = _HEADER.unpack(file.read(_HEADER.size))
                record = file.read(min(length, size))
                if (crc32 := zlib.crc32(record, crc32)) != expected:
                    return
                yield record

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """Give a function that adds a record. The entry is replaced in one step, at the end."""
        partial, crc32, is_whole = partial_path(self._path), self._seed, True

        def append(record: bytes) -> None:
            nonlocal crc32, is_whole
            if is_whole:
                crc32, is_whole = zlib.crc32(record, crc32), False
                with suppress(OSError):
                    with partial.open("ab") as file:
                        file.writelines([_HEADER.pack(len(record), crc32), record])
                    is_whole = True

        try:
            yield append
            with suppress(OSError):
                if is_whole:
                    partial.replace(self._path)
        finally:
            with suppress(OSError):
                partial.unlink()

    def save_fields(self, fields: Mapping[str, Any]) -> None:
        """Store some arrays and JSON values by name."""
        arrays = {name: each for name, each in fields.items() if isinstance(each, np.ndarray)}
        others = {name: each for name, each in fields.items() if name not in arrays}
        forms = [(name, each.dtype.str, each.shape) for name, each in arrays.items()]
        with self.writing() as append:
            append(json.dumps([others, forms]).encode())
            for each in arrays.values():
                append(each.tobytes())

    def load_fields(self) -> dict[str, Any] | None:
        with suppress(ValueError):  # a record is lacking
            index, *contents = self.records()
            fields, forms = json.loads(index)
            for (name, dtype, shape), content in zip(forms, contents, strict=True):
                fields[name] = np.frombuffer(content, dtype).reshape(shape)
            return dict(fields)
        return None


@cache
def _code_digest() -> str:
    digest = hashlib.sha256(f"{np.__version__} {pa.__version__}".encode())
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
