"""A run directory that also keeps its checkpoints in the folder that SageMaker mirrors to S3.

A file there must not be replaced or removed during its upload, and a deletion reaches S3 too.
So each checkpoint gets a name of its own, and stays until a newer one has been uploaded.
"""

import re
import shutil
import zipfile
from pathlib import Path

from ..run_directory import RunDirectory
from ..util.files import write_atomically

_NAME = re.compile(r"checkpoint(?:-(\d+))?\.zip")  # earlier releases kept one, with no number
_NEWEST_KEPT = 2
# SageMaker puts marker files beside a file when its upload begins, and when it ends.
_UPLOADING, _UPLOADED = ".sagemaker-uploading", ".sagemaker-uploaded"


class SyncedDirectory(RunDirectory):
    def __init__(self, location: str | Path, synced: Path) -> None:
        """Start from the newest intact checkpoint that SageMaker has restored, if any."""
        super().__init__(location)
        self._synced = synced
        found = _checkpoints(synced)
        self._number = max(found, default=0)
        self._restored = next(filter(_is_intact, found.values()), None)
        if self._restored:
            self.folder.mkdir(exist_ok=True)
            shutil.copyfile(self._restored, self.checkpoint)

    def save_checkpoint(self, content: bytes | bytearray) -> None:
        super().save_checkpoint(content)
        self._number += 1
        write_atomically(self._synced / f"checkpoint-{self._number:06d}.zip", content, durable=True)
        self._prune()

    def _prune(self) -> None:
        paths = list(_checkpoints(self._synced).values())
        uploaded = [path for path in paths if _has_marker(path, _UPLOADED)]
        newest_on_s3 = uploaded[0] if uploaded else self._restored
        for path in paths[_NEWEST_KEPT:]:
            is_uploading = _has_marker(path, _UPLOADING) and path not in uploaded
            if path != newest_on_s3 and not is_uploading:
                path.unlink()


def _checkpoints(folder: Path) -> dict[int, Path]:
    """The folder's checkpoints by number, newest first."""
    matches = filter(None, (_NAME.fullmatch(path.name) for path in folder.glob("*.zip")))
    numbered = {int(match[1] or 0): folder / match[0] for match in matches}
    return dict(sorted(numbered.items(), reverse=True))


def _has_marker(path: Path, suffix: str) -> bool:
    return path.with_name(path.name + suffix).exists()


def _is_intact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is None:
                return True
    except (zipfile.BadZipFile, ValueError, EOFError):
        pass
    print(f"{path.name} is damaged, so it is not used", flush=True)
    return False
