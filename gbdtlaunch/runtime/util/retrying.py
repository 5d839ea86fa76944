"""Repeat a call until it succeeds or a time limit has passed."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


def retry(
    call: Callable[[], T],
    on: type[E],
    *,
    seconds: float,
    pause: float,
    when: Callable[[E], object] = lambda error: True,
) -> T:
    """Return the result of `call`, trying again every `pause` seconds while it raises `on`.

    The error is raised once `seconds` have passed, or at once if `when(error)` is false.
    """
    deadline = time.monotonic() + seconds
    while True:
        try:
            return call()
        except on as error:
            if not when(error) or time.monotonic() > deadline:
                raise
        time.sleep(pause)


def poll(check: Callable[[], T], *, seconds: float, pause: float) -> T:
    """Return the first true result of `check`, or its last result once `seconds` have passed."""
    deadline = time.monotonic() + seconds
    while not (result := check()) and time.monotonic() <= deadline:
        time.sleep(pause)
    return result
