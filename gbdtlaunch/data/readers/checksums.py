"""The size and SHA-256 of each file of a table, found while the table is read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from ...common.executor import Executor
from ..sources.files import Content, joined_sha256
from .formats import staged
from .registry import Opened


@contextmanager
def checksums_async(
    files: Sequence[Opened], executor: Executor
) -> Iterator[Callable[[], list[tuple[int, str]]]]:
    """Hash the files in the background, and yield a function that waits for the results.

    A frame's size and hash are those of its rows as Arrow.
    """
    contents = [each.content for each in files if each.content]
    blocks = [(content, start) for content in contents for start in content.blocks]

    def checksum(file: Opened, digests: Iterator[str]) -> tuple[int, str]:
        if content := file.content:
            return content.size, joined_sha256(list(islice(digests, len(content.blocks))))
        assert isinstance(file.reader, staged.StagedReader)
        chunks = file.reader.chunks
        return sum(chunk.content.size for chunk in chunks), staged.sha256(chunks, executor)

    with executor.map_async(_hash_block, blocks) as results:

        def checksums() -> list[tuple[int, str]]:
            digests = iter(results())
            return [checksum(file, digests) for file in files]

        yield checksums


def _hash_block(block: tuple[Content, int]) -> str:
    content, start = block
    return content.block_sha256(start)
