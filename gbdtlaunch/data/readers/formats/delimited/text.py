"""The bytes of a delimited file as UTF-8, a few whole lines at a time."""

from dataclasses import dataclass

import numpy as np

from ....sources.files import Content
from ...base import NotUtf8
from ...spellings import is_utf8
from ...text_encoding import UTF8, choose_encoding, has_utf8_line, mixed_encodings, not_text


@dataclass
class Text:
    """A file's text. It is assumed to be ASCII until other bytes appear, which saves a pass."""

    content: Content
    code_page: str | None  # to use if it is not UTF-8, in place of detecting one
    encoding: str | None = None  # None while all that was seen is ASCII

    def start_with(self, head: bytes) -> None:
        if not self.encoding and not head.isascii():
            self.encoding = UTF8 if is_utf8(head) else self.find_encoding()

    def find_encoding(self) -> str:
        return self.encoding or choose_encoding(self.code_page, self.content)

    def as_utf8(self, lines: bytes, is_checked: bool = False) -> bytes:
        """Decode lines to UTF-8. `is_checked` skips validating what an earlier pass has read."""
        if self.encoding in (None, UTF8):
            if is_checked or is_ascii(lines) or is_utf8(lines):
                return lines
            raise not_text(self.content, UTF8) if self.encoding else NotUtf8
        if not is_checked and has_utf8_line(lines, self.encoding):
            raise mixed_encodings(self.content, self.encoding)
        try:
            return lines if lines.isascii() else lines.decode(self.encoding).encode()
        except UnicodeError:
            raise not_text(self.content, self.encoding) from None


def is_ascii(data: bytes) -> bool:
    """Twice as fast as `bytes.isascii`, which also keeps other threads waiting for the GIL."""
    return bool(np.frombuffer(data, np.uint8).max(initial=0) < 128)


def is_ascii_lines(data: bytes) -> bool:
    """Whether the text is whole lines of ASCII, with LF line ends."""
    return data.endswith(b"\n") and b"\r" not in data and is_ascii(data)


def offset_before_decoding(lines: bytes, decoded: bytes, offset: int) -> int:
    """Where the line that starts at `offset` of `decoded` starts in `lines`."""
    number = decoded.count(b"\n", 0, offset)
    return sum(len(line) + 1 for line in lines.split(b"\n", number)[:number])
