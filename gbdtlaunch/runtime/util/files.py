"""Atomic writes, and a memory setting that speeds up reading large files."""

import os
import secrets
from functools import cache
from pathlib import Path

# SageMaker uploads every file in a checkpoint folder that lacks this suffix.
_PARTIAL_SUFFIX = ".sagemaker-ignore"


def partial_path(path: Path) -> Path:
    """A hidden name beside `path`, for one writer's file until it is whole."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}{_PARTIAL_SUFFIX}")


def write_atomically(path: Path, content: bytes | bytearray, durable: bool = False) -> None:
    """Replace the file in one step. With `durable`, sync it first, to survive a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@cache
def reuse_freed_memory(size: int = 31 * 2**20) -> None:
    """Allocate and free one large buffer, after which glibc keeps smaller freed ones for reuse.

    Otherwise it returns each to the kernel, and page faults double the time to read a table.
    Once is enough for a process, and each further buffer would have to be zeroed.
    """
    bytes(size)
