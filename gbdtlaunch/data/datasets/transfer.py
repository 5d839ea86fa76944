"""Publish a Dataset, copy it between storages, and multiply its shards on S3 for --factor."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...common.console import progress
from ...common.errors import Refused, refuse
from ...runtime.util.parallel import T, ordered_map
from ...store import Stage, Storage, workspace
from ...store.folder import Folder
from ...store.owners import OWNER_RECORD, owner_record
from ...store.s3 import S3Prefix
from .dataset import Dataset, intact
from .manifest import MANIFEST, REJECTED, Manifest
from .shards.verifying import stray_problems, verify


@contextmanager
def staging(
    target: Storage, inputs: Sequence[Path] = (), source: Path | None = None
) -> Iterator[Stage]:
    """Begin to publish a Dataset, and record its owner before any shard.

    A folder is replaced whole. A prefix that has files already keeps its owner, or its lack of one.
    """
    with target.stage(inputs, source) as stage:
        if target.local_path:
            Folder(stage.folder).write(OWNER_RECORD, owner_record(target))
        elif not target.listing(""):
            target.write(OWNER_RECORD, owner_record(target))
        yield stage


def commit(stage: Stage, target: Storage, manifest: Manifest) -> None:
    """Publish the staged shards. A stored manifest that describes them is kept as it is."""
    crc32s = {file.path: file.crc32 for file in manifest.files}
    if (staged := Folder(stage.folder)).exists(REJECTED):
        crc32s[REJECTED] = staged.crc32(REJECTED)
    content, stored = manifest.dump(), target.read(MANIFEST) or b""
    with suppress(Refused):
        if Manifest.parse(stored, target.location).files == manifest.files:
            content = stored
    stage.commit(crc32s, MANIFEST, content)


def open_published(target: Storage) -> Dataset:
    dataset = Dataset.stored_in(target)
    if target.served_by_prefix:  # a file that was there before would be trained on
        dataset.verify()
    return dataset


def missing_bytes(target: Storage, manifest: Manifest) -> int:
    """Count the bytes that `upload` would send. Refuses if a channel holds a stray object."""
    present = {name: file.size for name, file in target.listing("").items()}
    strays = present.keys() - {shard.path for shard in manifest.shards}
    refuse(stray_problems(target, [n for n in strays if n.startswith(("train/", "validation/"))]))
    return sum(file.bytes for file in manifest.files if present.get(file.path) != file.bytes)


def upload(dataset: Dataset, target: Storage) -> None:
    """Send what `target` lacks of a local Dataset."""
    if target.listing("train/"):
        target.note_reuse()
    with staging(target, source=Path(dataset.location)) as stage:
        commit(stage, target, dataset.manifest)


def publish(dataset: Dataset, root: Storage) -> Dataset:
    """Return the Dataset's copy under `root`, uploading it if there is none."""
    if dataset.root != root.location:
        if root.local_path or not dataset.storage.local_path:
            cause = "an existing Dataset can be sent only from a folder to S3"
            raise Refused(cause, "--to", "Leave out --to, or copy the Dataset's files yourself.")
        upload(dataset, target := root.within(f"datasets/{dataset.id}"))
        dataset = open_published(target)
        workspace.remember_dataset(dataset.location)
    return dataset


def download(dataset: Dataset) -> Dataset:
    """The Dataset itself if its files can be opened in place, or else a copy in the workspace."""
    source, target = dataset.storage, Folder(workspace.home() / "datasets" / dataset.id)
    if source.local_path:
        return dataset
    with target.lock():
        if copy := intact(target):
            return copy
        with staging(target) as stage:
            _each(
                lambda file: source.download(file.path, stage.folder / file.path),
                dataset.manifest.files,
                "Downloading shards",
                source.threads,
            )
            commit(stage, target, dataset.manifest)
    return Dataset.stored_in(target)


def training_prefix(factor: int) -> str:
    return "train/" if factor == 1 else f"factor-{factor}/train/"


def scale(target: S3Prefix, manifest: Manifest, factor: int) -> None:
    """Fill the factor's own prefix with copies of the training shards, and check it."""
    if factor == 1:
        return
    prefix = training_prefix(factor)
    originals = {
        f"{prefix}copy-{copy:03d}-{Path(shard.path).name}": shard
        for copy in range(factor)
        for shard in manifest.train
    }
    present = {name: file.size for name, file in target.listing(prefix).items()}

    def copy_if_needed(name: str) -> None:
        shard = originals[name]
        if present.get(name) != shard.bytes or target.crc32(name) != shard.crc32:
            target.copy(shard.path, name, shard.crc32)

    _each(copy_if_needed, list(originals), f"Copying shards for factor {factor}", target.threads)
    verify(target, originals, [prefix])


def _each(action: Callable[[T], None], items: Sequence[T], description: str, threads: int) -> None:
    with progress(description, len(items)) as bar:
        for done, _ in enumerate(ordered_map(action, items, threads), 1):
            bar(done)
