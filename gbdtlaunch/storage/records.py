"""Versioned JSON records."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import Refused
from ..worker.files import write_atomically


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Frozen):
    """A stored format. A subclass raises the default of `version` when its meaning changes."""

    version: int = 1

    def save(self, path: Path) -> None:
        write_atomically(path, json.dumps(self.model_dump(mode="json"), indent=1).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        restore = "Restore the file from a copy, or delete its folder and make it again."
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] > cls.model_fields["version"].default:
                cause = f"a newer gbdtlaunch wrote this file (format {stored['version']})"
                raise Refused(cause, str(path), "Upgrade gbdtlaunch.")
            return cls.model_validate(stored)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise Refused(f"the file is damaged ({detail})", str(path), restore) from None
        except (ValueError, KeyError, TypeError):
            cause = "the file is damaged: it is not a JSON record with a version"
            raise Refused(cause, str(path), restore) from None
