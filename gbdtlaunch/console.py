"""Notices and progress, which go to standard error so that results can be piped."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

log = logging.getLogger("gbdtlaunch")


def announce(notices: Iterable[str]) -> None:
    """Log as warnings, which Python shows even where logging is not set up."""
    for notice in notices:
        log.warning("note: %s", notice)


class Bar(Protocol):
    def __call__(self, done: int, description: str | None = None) -> None: ...


@contextmanager
def progress(description: str, total: int) -> Iterator[Bar]:
    """A bar to call with the amount done. It draws only on a terminal."""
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
        task = bars.add_task(description, total=total)
        yield lambda done, description=None: bars.update(
            task, completed=done, description=description
        )
