"""Detect a file's format from its content, and open it. A new format is added here."""

import codecs
from dataclasses import dataclass, field
from pathlib import Path

from ...common.errors import Refused
from ...common.executor import Shared
from ...common.text import listed
from ...config.arrays import Arrays, is_lazy_frame
from ...config.spec import DataSpec
from ...config.values import SparseMatrix
from ..sources.files import Content, File, Messages, content_of
from . import text_encoding, unpacking
from .base import Expected, Reader
from .formats import frames, jsonl, libsvm, matrices, messages, pairs, parquet
from .formats.delimited.reader import open_delimited
from .formats.staged import StagedReader, chunks_of

_HEAD_BYTES = 2**16
_UNREADABLE = {
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"\xfd7zXZ": "compressed with xz",
    b"Obj\x01": "Avro",
    b"ORC\x0a": "ORC",
    b"ORC\x11": "ORC",
}
_SAVE = "Save it as CSV, Parquet or JSON lines."


@dataclass(frozen=True)
class Opened:
    file: File
    reader: Reader | None  # None if the file is empty
    content: Content | None = None  # the original bytes, before unpacking; None for a frame
    notices: list[str] = field(default_factory=list)


def open_file(
    file: File, spec: DataSpec, shared: Shared, expected: Expected, download: bool
) -> Opened:
    """Open a file. With `download`, an S3 object is fetched once instead of in every pass."""
    opened = _open(file, spec, shared, expected, download)
    if file.side_files and opened.reader and not isinstance(opened.reader, libsvm.LibsvmReader):
        unread = listed(list(file.side_files))
        opened.notices.append(f"Side files ({unread}) are read only beside libsvm files.")
    return opened


def _open(file: File, spec: DataSpec, shared: Shared, expected: Expected, download: bool) -> Opened:
    if isinstance(file.table, SparseMatrix):
        return Opened(file, matrices.open_matrix(file.table, file.name, shared))
    if isinstance(file.table, Arrays):
        stream = pairs.joined(file.table, spec.label)
        return Opened(file, frames.open_frame(stream, file.name, shared))
    if is_lazy_frame(file.table):
        from .formats.lazy_frames import open_lazy_frame  # loads polars

        return Opened(file, open_lazy_frame(file.table, file.name, shared))
    if file.table is not None:
        return Opened(file, frames.open_frame(file.table, file.name, shared))
    if file.fetch:
        with file.fetch(shared) as original:
            if isinstance(original, Messages):
                staged, notices = messages.open_messages(original, shared, file.name)
                return Opened(file, staged, notices=notices)
            if not isinstance(original, Content):
                return Opened(file, StagedReader(chunks_of(original, shared, file.name)))
    elif download and file.remote and isinstance(shared, Path):
        original = file.remote.downloaded(shared)
    else:
        original = content_of(file)

    head = original.read(0, _HEAD_BYTES)
    if (content := unpacking.decompressed(original, head, shared)) is not original:
        head = content.read(0, _HEAD_BYTES)
    for magic, kind in _UNREADABLE.items():
        if head.startswith(magic):
            raise Refused(f"the file is {kind}", file.name, _SAVE)
    if head.startswith(parquet.MAGIC):
        return Opened(file, parquet.ParquetReader(content), original)
    if head.startswith((frames.FILE_MAGIC, frames.STREAM_MAGIC)):
        return Opened(file, frames.open_arrow(content, shared), original)

    given = spec.encoding and codecs.lookup(spec.encoding).name.removesuffix("-sig")
    encoding = given or text_encoding.wide_encoding(head)
    if (text := unpacking.with_line_feeds(content, head, encoding, shared)) is not content:
        head = text.read(0, _HEAD_BYTES)
    if 10 * head.count(0) > len(head):
        raise Refused("the file is not text", file.name, _SAVE)
    if jsonl.ARRAY.match(head):
        raise Refused("the file is one JSON array", file.name, "Write one object on each line.")
    if _is_arff(head):
        remedy = (
            "Save it as CSV or Parquet, with the attributes' names as the header. "
            "Weka's CSVSaver and scipy.io.arff can convert it."
        )
        raise Refused("the file is ARFF, which cannot be read", file.name, remedy)

    reader: Reader | None
    if jsonl.START.match(head) and not spec.delimiter:
        reader, notices = jsonl.open_jsonl(text, shared), []
    elif libsvm.recognises(head, file.name, expected.like) and not spec.delimiter:
        sides = {suffix: _side_text(side, shared) for suffix, side in file.side_files.items()}
        reader = lines = libsvm.open_libsvm(text, sides, shared, expected)
        notices = lines.notices if lines else []
    else:
        reader = table = open_delimited(text, spec, expected, is_utf8=bool(encoding))
        notices = table.notices(spec) if table else []
    if reader and encoding:
        reader.encoding = encoding
    return Opened(file, reader, original, notices)


def _side_text(file: File, shared: Shared) -> Content:
    content = content_of(file)
    content = unpacking.decompressed(content, content.read(0, _HEAD_BYTES), shared)
    head = content.read(0, _HEAD_BYTES)
    return unpacking.with_line_feeds(content, head, text_encoding.wide_encoding(head), shared)


def _is_arff(head: bytes) -> bool:
    """Whether a file is Weka's ARFF, which starts with @relation after any `%` comments."""
    lines = map(bytes.strip, head.removeprefix(codecs.BOM_UTF8).split(b"\n"))
    first = next((line for line in lines if line and not line.startswith(b"%")), b"")
    return first.lower().split()[:1] == [b"@relation"]
