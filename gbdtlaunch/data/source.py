"""A CSV file on disk, read as blocks of whole lines."""

import codecs
import stat
from collections.abc import Iterator

from ..errors import Refused
from ..storage import workspace
from ..worker.files import line_blocks

BLOCK_BYTES = 2 * 2**20
MAX_LINE_BYTES = 16 * 2**20

_OTHER_FORMATS = {
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"PAR1": "Parquet",
    codecs.BOM_UTF16_LE: "UTF-16 text",
    codecs.BOM_UTF16_BE: "UTF-16 text",
}


class Source:
    def __init__(self, name: str) -> None:
        self.name = name
        self.path = workspace.absolute(name)
        try:
            if not stat.S_ISREG(self.path.stat().st_mode):
                cause = "this is neither a regular file nor a Dataset"
                raise Refused(cause, name, "Name a CSV file, or a folder with a manifest.json.")
            self._stamp = self._stamp_now()
            with self.path.open("rb") as file:
                start = file.read(4)
        except OSError as error:
            cause = f"the file cannot be read ({error.strerror})"
            raise Refused(cause, name, "Check the path and its permissions.") from None
        for magic, kind in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise Refused(f"the file is {kind}", name, "Save it as plain UTF-8 CSV.")
        self.size = self._stamp[0]

    def _stamp_now(self) -> tuple[int, int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ino

    def first_line(self) -> tuple[int, bytes, slice]:
        """The first line that is not blank: its number, its text and its place in the file."""
        with self.path.open("rb") as file:
            if file.read(len(codecs.BOM_UTF8)) != codecs.BOM_UTF8:
                file.seek(0)
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), 1):
                self._check_length(len(line), file.tell())
                if line.strip():
                    return number, line.rstrip(b"\r\n"), slice(file.tell() - len(line), file.tell())
        raise Refused("the file is empty", self.name, "Name a CSV file with rows in it.")

    def head(self, length: int) -> bytes:
        with self.path.open("rb") as file:
            return file.read(length)

    def blocks(self, start: int) -> Iterator[bytes]:
        """The file's bytes from `start` on, cut only after a newline."""
        with self.path.open("rb") as file:
            for block in line_blocks(file, start, BLOCK_BYTES, MAX_LINE_BYTES + 1):
                start += len(block)
                self._check_length(len(block) - block.rfind(b"\n", 0, -1) - 1, start)
                self._check_unchanged()
                yield block
        self._check_unchanged()

    def _check_unchanged(self) -> None:
        """A later pass trusts what an earlier one checked."""
        if self._stamp_now() != self._stamp:
            cause = "the file changed while it was being read"
            raise Refused(cause, self.name, "Wait until it is complete, and try again.")

    def _check_length(self, length: int, end: int) -> None:
        if length > MAX_LINE_BYTES:
            raise Refused(
                f"a line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB",
                f"{self.name}, byte {end - length:,}",
                "Check that the file is CSV, and that its lines end in LF or CRLF.",
            )
