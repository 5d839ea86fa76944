"""Universal Binary JSON, as XGBoost writes its models. Arrays of numbers stay numpy arrays.

A model edited in this form keeps every bit, and takes a tenth of the memory of its JSON.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_NUMBERS = {
    marker: np.dtype(name)
    for marker, name in {
        b"i": "i1", b"U": "u1", b"I": ">i2", b"l": ">i4", b"L": ">i8", b"d": ">f4", b"D": ">f8"
    }.items()
}  # fmt: skip
_MARKERS = {dtype: marker for marker, dtype in _NUMBERS.items()}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}


def loads(content: bytes | bytearray) -> Any:
    return _Reader(content).value()


def dumps(value: Any) -> bytes:
    """Encode `value`. Any `bytes` within it must be encoded already, and are copied as they are."""
    return b"".join(_encoded(value))


def with_attributes(model: bytes | bytearray, changes: Mapping[str, str | None]) -> bytes:
    """Set some of a model's attributes, or with None delete them. The trees are only copied."""
    reader = _Reader(model)
    reader.enter("learner")
    reader.enter("attributes")
    start, attributes = reader.position, reader.value() | changes
    kept = {name: value for name, value in attributes.items() if value is not None}
    return b"".join([model[:start], dumps(kept), memoryview(model)[reader.position :]])


def array_of(count: int, encoded: list[bytes]) -> bytes:
    """An array of `count` items, from pieces that each hold one or more of them."""
    return b"".join([b"[#", _integer(count), *encoded])


class _Reader:
    def __init__(self, content: bytes | bytearray) -> None:
        self._content, self.position = content, 0

    def value(self) -> Any:
        marker = self._take(1)
        if marker == b"{":
            members = {}
            while not self._skips(b"}"):
                name = self._string()
                members[name] = self.value()
            return members
        if marker == b"[":
            return self._array()
        if marker == b"S":
            return self._string()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        return self._numbers(marker, 1)[0]

    def enter(self, name: str) -> None:
        """Move from the start of an object to the value of one of its members."""
        self._take(1)
        while self._string() != name:
            self.value()

    def _array(self) -> Any:
        marker = self._take(1) if self._skips(b"$") else None
        if self._skips(b"#"):
            count = self._length()
            return self._numbers(marker, count) if marker else [self.value() for _ in range(count)]
        items = []
        while not self._skips(b"]"):
            items.append(self.value())
        return items

    def _string(self) -> str:
        return self._take(self._length()).decode()

    def _length(self) -> int:
        return int.from_bytes(self._take(_NUMBERS[self._take(1)].itemsize), "big")

    def _numbers(self, marker: bytes, count: int) -> Any:
        dtype = _NUMBERS[marker]
        return np.frombuffer(self._take(count * dtype.itemsize), dtype)

    def _take(self, length: int) -> bytes:
        self.position += length
        return bytes(self._content[self.position - length : self.position])

    def _skips(self, marker: bytes) -> bool:
        is_next = self._content.startswith(marker, self.position)
        self.position += is_next
        return is_next


def _encoded(value: Any) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, dict):
        yield b"{"
        for name, member in value.items():
            yield _string(name)
            yield from _encoded(member)
        yield b"}"
    elif isinstance(value, list):
        yield array_of(len(value), [dumps(item) for item in value])
    elif isinstance(value, np.ndarray):
        yield b"[$" + _MARKERS[value.dtype] + b"#" + _integer(len(value)) + value.tobytes()
    elif isinstance(value, str):
        yield b"S" + _string(value)
    elif value is None or isinstance(value, bool):
        yield next(marker for marker, constant in _CONSTANTS.items() if constant is value)
    elif isinstance(value, int | np.integer):
        yield _integer(int(value))
    else:
        yield b"d" + np.array(value, ">f4").tobytes()


def _integer(value: int) -> bytes:
    return b"L" + value.to_bytes(8, "big", signed=True)


def _string(text: str) -> bytes:
    content = text.encode()
    return _integer(len(content)) + content
