"""Notices and progress, which go to standard error so that results can be piped."""

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Protocol

from .text import printable

_REDRAW_SECONDS = 0.3


def _make_printable(record: logging.LogRecord) -> bool:
    if (safe := printable(message := record.getMessage())) != message:
        record.msg, record.args = safe, ()
    return True


log = logging.getLogger("gbdtlaunch")
log.addFilter(_make_printable)


def announce(notices: Iterable[str]) -> None:
    """Log notices as warnings, which Python shows even if logging is not configured."""
    for notice in notices:
        log.warning("note: %s", notice)


def always_show(message: str) -> None:
    """Log a fact that even a program which has not configured logging must see."""
    may_be_hidden = log.hasHandlers() or _is_warning in log.filters
    log.log(logging.INFO if may_be_hidden else logging.WARNING, "%s", message)


def _is_warning(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.WARNING


@contextmanager
def only_warnings() -> Iterator[None]:
    """Within the block, only notices and errors are logged."""
    log.addFilter(_is_warning)
    try:
        yield
    finally:
        log.removeFilter(_is_warning)


@contextmanager
def without_repeats() -> Iterator[None]:
    """Within the block, a message that has been logged is not logged again."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        message = record.getMessage()
        is_repeat = message in seen
        seen.add(message)
        return not is_repeat

    log.addFilter(is_new)
    try:
        yield
    finally:
        log.removeFilter(is_new)


class Bar(Protocol):
    def __call__(self, done: int, description: str | None = None) -> None: ...


@contextmanager
def progress(description: str, total: int) -> Iterator[Bar]:
    """Yield a bar to call with the amount done. It draws only on a terminal or in Jupyter."""
    if _has_kernel() and threading.current_thread() is threading.main_thread():
        with _in_notebook(description, total) as bar:
            yield bar
        return
    if not sys.stderr.isatty():
        yield lambda done, description=None: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bars:
        task = bars.add_task(printable(description), total=total)
        yield lambda done, description=None: bars.update(
            task, completed=done, description=description and printable(description)
        )


def _has_kernel() -> bool:
    """Whether this is Jupyter. In a script that imports IPython, `display` would print."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


@contextmanager
def _in_notebook(initial: str, total: int) -> Iterator[Bar]:
    """Draw a bar in plain HTML, which needs no widget extension. Quick work draws nothing."""
    display = sys.modules["IPython.display"].display
    handle, label, due = None, initial, time.monotonic() + _REDRAW_SECONDS

    def bar(done: int, description: str | None = None) -> None:
        nonlocal handle, label, due
        label = description or label
        if time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            drawn = {
                "text/html": f'<progress max="{total}" value="{done}"></progress> {escape(label)}'
            }
            if handle:
                handle.update(drawn, raw=True)
            else:
                handle = display(drawn, raw=True, display_id=True)

    try:
        yield bar
    finally:
        if handle:
            handle.update({"text/html": ""}, raw=True)
