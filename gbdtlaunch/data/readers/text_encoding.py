"""Detect a text file's encoding with chardet, among those that Excel saves in."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from ...common.errors import Refused
from ..sources.files import Content
from .spellings import is_utf8

UTF8, WESTERN = "utf-8", "windows-1252"
# From chardet's name to the codec that reads what Windows writes. Each leaves line ends as they
# are in ASCII, so a file can be cut into ranges before it is decoded.
_CODE_PAGES = {
    "cp1252": WESTERN,
    "cp1251": "windows-1251",
    "gb18030": "gb18030",
    "big5hkscs": "cp950",
    "cp932": "cp932",
    "cp949": "cp949",
}
_WIDE = {f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")}
_TIE = 0.003  # in confidence. One word, such as "café", can score alike in two code pages
_BLOCK_BYTES, _SAMPLE_BLOCKS, _SAMPLE_WORDS = 2**19, 4, 10_000
# The second byte of a character can be any from "@" up, and GB18030 also has four-byte ones.
_WORD = re.compile(rb"(?:[\x81-\xfe][0-9][\x81-\xfe][0-9]|[@-~\x80-\xff])+")
# Units such as °C and µg, each of which is also one character in Big5 or in Korean's code page.
_UNIT = re.compile(rb"[\xb0\xb5][A-Za-z]+")
# Accents, punctuation and Cyrillic in UTF-8, which real text in a one-byte code page never has.
_LIKE_UTF8 = re.compile(
    rb"\xc3[\x80-\xbf]|\xc2[\xa0-\xbf]|\xe2[\x80\x82][\x80-\xbf]|(?:[\xd0\xd1][\x80-\xbf]){2}"
)


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if the file's first bytes are in one. Only tried if they contain NUL."""
    return _detect(head, _WIDE) if b"\0" in head else None


def choose_encoding(code_page: str | None, content: Content) -> str:
    """UTF-8, or else the `code_page` that a model was trained with, or else chardet's choice."""
    words = _non_ascii_words(content)
    # A short word in a code page can be valid UTF-8 by chance, but most of a file's words cannot.
    # If most are valid, the file is damaged UTF-8, and a code page would garble its good rows.
    sample = b"\n".join(words)
    if not words or 2 * sum(map(len, filter(is_utf8, words))) > sum(map(len, words)):
        return UTF8
    if all(map(_UNIT.fullmatch, words)):
        return code_page or WESTERN
    return code_page or _CODE_PAGES.get(_detect(sample, _CODE_PAGES) or "", WESTERN)


def _detect(sample: bytes, candidates: Iterable[str]) -> str | None:
    import chardet  # slow to load, and UTF-8 never needs it

    ranked = chardet.detect_all(
        sample,
        ignore_threshold=True,
        include_encodings=candidates,
        compat_names=False,
        no_match_encoding=None,
    )
    return max(ranked, key=lambda r: r["confidence"] + _TIE * (r["encoding"] == "cp1252"))[
        "encoding"
    ]


def _non_ascii_words(content: Content) -> list[bytes]:
    """Sample distinct non-ASCII words. Digits and repeats mislead chardet, which expects prose."""
    blocks = islice((block for block in _blocks(content) if not block.isascii()), _SAMPLE_BLOCKS)
    words = dict.fromkeys(word for block in blocks for word in _WORD.findall(block))
    return [word for word in words if not word.isascii()][:_SAMPLE_WORDS]


def _blocks(content: Content) -> Iterator[bytes]:
    with content.open() as file:
        while block := file.read(_BLOCK_BYTES):
            yield block + file.readline(_BLOCK_BYTES)


def has_utf8_line(lines: bytes, encoding: str) -> bool:
    """Whether some line is in UTF-8, which a one-byte code page would garble without an error."""
    if not encoding.startswith("windows-") or lines.decode(UTF8, "ignore").isascii():
        return False
    return any(is_utf8(line) and _LIKE_UTF8.search(line) for line in lines.split(b"\n"))


def mixed_encodings(content: Content, encoding: str) -> Refused:
    """The error for a file in `encoding` that has lines in UTF-8, naming the first of them."""
    with content.open() as file:
        line = next(n for n, text in enumerate(file, 1) if has_utf8_line(text, encoding))
    cause = f"the line is in UTF-8, and the rest of the file is in {encoding}"
    remedy = f"Save the whole file in one encoding, or pass --encoding {encoding} to read it so."
    return Refused(cause, f"{content.name}, line {line}", remedy)


def not_text(content: Content, encoding: str) -> Refused:
    """The error for a file that `encoding` cannot decode, naming the first line that fails."""
    with content.open() as file, io.TextIOWrapper(file, encoding, "replace") as text:
        line = 1
        while (block := text.read(_BLOCK_BYTES)) and "\ufffd" not in block:
            line += block.count("\n")
        line += block.partition("\ufffd")[0].count("\n")
    remedy = "Save the whole file as UTF-8, or give its encoding with --encoding."
    return Refused(f"the line is not text in {encoding}", f"{content.name}, line {line}", remedy)
