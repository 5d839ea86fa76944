"""Categories and class names: how values are spelled, and looked up in a dictionary."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

import pyarrow as pa

from ...readers import arrow_types, spellings
from ...readers.arrays import Array
from ..schema import RULES

_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")
# Programs sign an exponent or put a point before it. Without either, 12e45678 is a hex hash.
_LIKE_A_HASH = re.compile(r"[0-9]+[eE][0-9]+|.*[eE][+-]?[0-9]{3,}")
_OPPOSITES = {"t": "f", "f": "t", "y": "n", "n": "y"}
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def spelled(values: Array, rules: int = RULES) -> list[str | None]:
    """Each value as text. Raises UnicodeError for bytes that are not UTF-8."""
    stored = arrow_types.stored_as(values.type)
    if stored in ("vector", None) or (rules == 1 and pa.types.is_binary(values.type)):
        return [None if value is None else str(value) for value in values.to_pylist()]
    if stored == "text":
        return [value if value is None else value.decode() for value in _as_bytes(values)]
    is_float = pa.types.is_floating(values.type)
    if getattr(values.type, "tz", None):  # in UTC, which needs no database of zones
        values = values.view(pa.timestamp(values.type.unit))
    words: list[str | None] = values.cast(pa.string()).to_pylist()
    if is_float:  # whole numbers as an integer column has them
        numbers = zip(words, values.to_pylist(), strict=True)
        return [None if w in (None, "nan") else _whole(n) or w for w, n in numbers]
    return words


def tidied(word: str) -> str:
    """Normalize a word, so that cells which look the same are equal: trim it, and apply NFC."""
    word = word.strip(spellings.SPACES)
    return word if word.isascii() else unicodedata.normalize("NFC", word).replace("\u00a0", " ")


def without_point_zero(word: str) -> str:
    """Turn 7.0 into 7."""
    return found[1] if (found := _POINT_ZERO.fullmatch(word)) else word


def in_order(words: Iterable[str]) -> list[str]:
    """Sort words, numerically if all of them are numbers."""
    ordered = sorted(words)
    return sorted(ordered, key=float) if all(map(spellings.is_number, ordered)) else ordered


def meaning(word: str, rules: int = RULES) -> int | float | str:
    """The number or truth value that a word spells, or else the word itself."""
    if spellings.is_number(word) and not (rules >= 3 and _LIKE_A_HASH.fullmatch(word)):
        return int(word) if word.lstrip("+-").isdecimal() and len(word) < 100 else float(word)
    return spellings.BOOLEANS.get(word.lower(), word)


class Dictionary:
    def __init__(self, words: Sequence[str], rules: int = RULES, rare: str | None = None) -> None:
        self._rules, self._codes = rules, {word: code for code, word in enumerate(words)}
        # the code of any unknown word
        self.rare_code = None if rare is None else self._codes.get(rare)

    def code(self, word: str) -> int | None:
        if (code := self._codes.get(word)) is not None:
            return code
        word = tidied(word)
        if self._rules == 1:
            word = without_point_zero(word)
        if self._rules == 1 and word not in self._codes and _UUID.fullmatch(word):
            word = str(bytes.fromhex(word.replace("-", "")))  # rules 1 printed a UUID's bytes
        return self._codes.get(word)

    def loose_code(self, word: str) -> int | None:
        """The code of the only category with the same value as `word`, as `01` has for `1`."""
        if self._rules == 1:
            return None
        word = tidied(word)
        is_lone_letter = word.lower() in _OPPOSITES and word.lower() not in self._truth_letters
        if self._rules >= 3 and is_lone_letter and not self._by_meaning.keys() <= {0, 1}:
            return None
        return self._by_meaning.get(meaning(word, self._rules))

    @cached_property
    def _truth_letters(self) -> set[str]:
        """The one-letter categories that are truth values: F is one beside T, but not beside M."""
        letters = {word.lower() for word in self._codes if len(word) == 1}
        return {letter for letter in letters if _OPPOSITES.get(letter) in letters}

    @cached_property
    def _by_meaning(self) -> dict[int | float | str, int | None]:
        found: dict[int | float | str, int | None] = {}
        for word, code in self._codes.items():
            key = meaning(word, self._rules)
            is_lone_letter = word.lower() in _OPPOSITES and word.lower() not in self._truth_letters
            if self._rules >= 3 and is_lone_letter and len(self._codes) > 1:
                key = word
            found[key] = None if key in found else code
        return found


def _as_bytes(values: Array) -> list[bytes | None]:
    found: list[bytes | None] = values.view(pa.binary()).to_pylist()
    return found


def _whole(number: float) -> str | None:
    return str(int(number)) if number.is_integer() and abs(number) < 1e16 else None
