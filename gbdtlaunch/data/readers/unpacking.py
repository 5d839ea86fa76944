"""Compressed or recoded files are unpacked once, so that they can be read in ranges."""

import io
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from ...common.errors import Refused
from ...common.executor import Shared
from ..sources.files import Content, stored
from .text_encoding import UTF8, not_text

MAX_LINE_BYTES = 16 * 2**20
_CHUNK = 2**20
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d%b" % (n, s): "bz2" for n in range(1, 10) for s in (b"1AY", b"\x17rE")}


def line_too_long(name: str, byte: int) -> Refused:
    cause = f"a line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB"
    return Refused(cause, f"{name}, byte {max(byte, 0):,}", "Check that the file is a table.")


def decompressed(content: Content, head: bytes, shared: Shared) -> Content:
    codec = next((name for magic, name in _COMPRESSIONS.items() if head.startswith(magic)), None)
    if codec is None:
        return content
    with content.open() as file, pa.CompressedInputStream(file, codec) as stream:
        try:
            return _copy_lines(lambda: stream.read(_CHUNK), shared, content.name)
        except OSError as error:
            if error.errno:  # a local disk error, not a damaged archive
                raise
            cause = f"the {codec} stream is cut short or damaged ({error})"
            raise Refused(cause, content.name, "Get an undamaged copy of the file.") from None


def with_line_feeds(content: Content, head: bytes, encoding: str | None, shared: Shared) -> Content:
    """The file itself if it is UTF-8 with LF or CRLF, else a copy that is.

    Without an `encoding`, only the line ends change, and the reader decodes the other bytes.
    """
    head, encoding = head.rstrip(b"\r"), encoding or UTF8
    if encoding == UTF8 and head.count(b"\r") == head.count(b"\r\n"):
        return content
    errors = "surrogateescape" if encoding == UTF8 else "strict"
    with content.open() as file, io.TextIOWrapper(file, encoding, errors, newline=None) as text:
        try:
            return _copy_lines(
                lambda: text.read(_CHUNK).encode(errors=errors), shared, content.name
            )
        except UnicodeError:
            raise not_text(content, encoding) from None


def line_end(content: Content, position: int) -> int:
    """Just past the first newline at or after `position`, or the end of the file."""
    at, step = position, 2**12
    while at < content.size:
        if (found := content.read(at, step).find(b"\n")) >= 0:
            return at + found + 1
        at, step = at + step, 4 * step
        if min(at, content.size) - position > MAX_LINE_BYTES:
            raise line_too_long(content.name, position)
    return content.size


def _copy_lines(read: Callable[[], bytes], shared: Shared, name: str) -> Content:
    """Copy a stream to a temporary file, refusing an endless line before it fills the disk."""

    def write(path: Path) -> None:
        line = 0
        with path.open("wb") as copy:
            while chunk := read():
                end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))
                line = line + len(chunk) if end < 0 else len(chunk) - end
                if line > 2 * MAX_LINE_BYTES:
                    raise line_too_long(name, copy.tell() - line)
                copy.write(chunk)

    return stored(write, shared, name)
