"""Show each notice of the estimators once, since a search would repeat it with every fit."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ...common.console import log

_NOTE = "note: "
_COUNTS = re.compile(r"('[^']*')|\d[\d.,]*")  # which differ from fold to fold, unlike quoted names

_block = ContextVar[tuple[list[str], tuple[str, ...]] | None]("notices", default=None)
_shown: set[str] = set()


@contextmanager
def shown_once(*hidden: str) -> Iterator[list[str]]:
    """Yield a list that gets this thread's notices. Only those new to the process are logged.

    A message that starts with one of `hidden` is dropped.
    """
    notices: list[str] = []
    token = _block.set((notices, hidden))
    try:
        yield notices
    finally:
        _block.reset(token)


def _is_shown(record: logging.LogRecord) -> bool:
    if (block := _block.get()) is None:
        return True
    (notices, hidden), message = block, record.getMessage()
    if (notice := message.removeprefix(_NOTE)).startswith(hidden):
        return False
    if not message.startswith(_NOTE):
        return True
    notices.append(notice)
    is_new = (kind := _COUNTS.sub(r"\1", notice)) not in _shown
    _shown.add(kind)
    return is_new


log.addFilter(_is_shown)
