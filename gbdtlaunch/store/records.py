"""Versioned JSON records."""

import json
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..common.errors import RESTORE_IT, Refused
from ..runtime.util.files import write_atomically


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Record(Frozen):
    """A stored format. A subclass raises the default of `version` when its meaning changes."""

    version: int = 1

    def dump(self) -> bytes:
        return json.dumps(self.model_dump(mode="json", by_alias=True), indent=1).encode() + b"\n"

    def save(self, path: Path) -> None:
        write_atomically(path, self.dump())

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls.parse(path.read_bytes(), str(path))

    @classmethod
    def parse(cls, content: bytes, place: str) -> Self:
        try:
            stored = json.loads(content)
            if stored["version"] > cls.model_fields["version"].default:
                cause = f"a newer gbdtlaunch wrote this file (format {stored['version']})"
                raise Refused(cause, place, "Upgrade gbdtlaunch.")
            return cls.model_validate(stored)
        except ValidationError as invalid:
            first = invalid.errors()[0]
            detail = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
            raise damaged(detail, place) from None
        except (ValueError, KeyError, TypeError, RecursionError):
            raise damaged("it is not a JSON record with a version", place) from None


def damaged(detail: str, place: str) -> Refused:
    return Refused(f"the file is damaged ({detail})", place, RESTORE_IT)
