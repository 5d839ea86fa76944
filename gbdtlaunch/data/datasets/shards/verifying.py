"""Check that the stored shards are still the ones that the manifest describes."""

from collections.abc import Iterable, Mapping, Sequence

from ....common.console import progress
from ....common.errors import Problem, refuse
from ....runtime.util.parallel import ordered_map
from ....store import Storage
from ..manifest import Shard, SideFile

_REMAKE = "Run the `gbdtlaunch shard` command that made this Dataset again; it mends the shards."
_MAX_LISTED = 20


def verify(
    storage: Storage, expected: Mapping[str, Shard | SideFile], prefixes: Sequence[str]
) -> None:
    sizes = {name: file.size for each in prefixes for name, file in storage.listing(each).items()}

    def damage(name: str) -> str | None:
        shard = expected[name]
        if name not in sizes:
            return "the shard is missing"
        if sizes[name] != shard.bytes:
            return f"the shard has {sizes[name]:,} bytes, not {shard.bytes:,}"
        return (
            None if storage.crc32(name) == shard.crc32 else "the shard does not match its checksum"
        )

    problems = []
    with progress("Verifying shards", len(expected)) as bar:
        causes = ordered_map(damage, expected, storage.threads)
        for done, (name, cause) in enumerate(zip(expected, causes, strict=True), 1):
            problems += [Problem(cause, storage.uri(name), _REMAKE)] if cause else []
            bar(done)
    if storage.served_by_prefix:  # our own workers read shards by name, and ignore other files
        problems += stray_problems(storage, sizes.keys() - expected.keys())
    refuse(problems[:_MAX_LISTED], f"{len(problems)} files are not as they should be")


def stray_problems(storage: Storage, names: Iterable[str]) -> list[Problem]:
    cause = "the object is not in the manifest, and SageMaker would train on it"
    return [Problem(cause, storage.uri(name), "Delete or move it.") for name in sorted(names)]
