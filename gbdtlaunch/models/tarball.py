"""Reads the model.tar.gz of a training job or an export."""

import tarfile
import zlib
from pathlib import Path

ARTIFACT = "xgboost-model"

_MAX_MODEL_BYTES = 8 * 2**30


class NoModel(Exception):
    """An archive, or the job that should have written it, has no usable model."""


def read_member(archive: Path, uri: str, name: str) -> bytes:
    """Read one member of the archive. No path or link in the archive is ever followed."""
    try:
        with tarfile.open(archive) as members:
            for member in members:
                wanted = member.name.removeprefix("./") == name and member.isfile()
                if wanted and 0 < member.size <= _MAX_MODEL_BYTES:
                    file = members.extractfile(member)
                    assert file
                    return file.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise NoModel(f"{uri} is not a whole archive ({error})") from error
    raise NoModel(f"{uri} holds no {name}")
