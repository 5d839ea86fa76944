"""Named models. `models/NAME/` holds a name's history, and a copy of every model in it.

A model is copied before the history names it, and the history is replaced in one step. So a reader
always finds a whole model, whatever has become of the run or the file that was promoted.
"""

import hashlib
import random
import re
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Self

from pydantic import Field, model_validator

from ..common.errors import RESTORE_IT, Refused, did_you_mean
from . import conditional
from .base import Storage
from .locks import file_lock
from .owners import caller
from .records import Frozen, Record
from .s3 import S3Prefix

MODELS = "models"
_HISTORY, _LOCK = "history.json", "history.lock"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}")
_MAX_BACKOFF_SECONDS = 0.2


class Action(Frozen):
    """A promotion or a rollback."""

    by: str
    at: str  # in ISO 8601
    token: str  # lets a command recognise its own write, if S3's answer to it was lost


class Version(Frozen):
    number: int
    run: str
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]  # of the model file
    promoted: Action
    rolled_back: Action | None = None


class History(Record):
    """Every model that a name has meant, oldest first. No version is ever removed."""

    name: str
    versions: tuple[Version, ...]

    @model_validator(mode="after")
    def _check_has_current(self) -> Self:
        if not self.standing:
            raise ValueError("some version must not be rolled back")
        return self

    @property
    def standing(self) -> list[Version]:
        """The versions that have not been rolled back."""
        return [version for version in self.versions if not version.rolled_back]

    @property
    def current(self) -> Version:
        return self.standing[-1]

    def includes(self, action: Action) -> bool:
        return any(action in (each.promoted, each.rolled_back) for each in self.versions)


Change = Callable[[History | None, Action], History]


class ModelName:
    """One name under a root, which need not have been promoted yet."""

    def __init__(self, root: Storage, name: str) -> None:
        self.root, self.name = root, name.removeprefix("@")
        if not _NAME.fullmatch(self.name):
            cause = (
                "a model's name must be 1 to 63 letters, digits, dots, dashes and underscores, "
                "and start with a letter or a digit"
            )
            raise Refused(cause, name or "NAME", "Choose a name such as churn or churn-staging.")
        self._folder = root.within(f"{MODELS}/{self.name}")

    def read(self) -> History | None:
        return self._parse(self._folder.read(_HISTORY))

    def model_uri(self, version: Version) -> str:
        return self._folder.uri(_model_file(version.sha256))

    def promote(self, model: bytes, run: str) -> tuple[History, bool]:
        """Add a version, unless the name means this model already. Also returns whether it did."""
        sha256 = hashlib.sha256(model).hexdigest()

        def with_model(history: History | None, action: Action) -> History:
            if history and history.current.sha256 == sha256:
                return history
            earlier = history.versions if history else ()
            added = Version(number=len(earlier) + 1, run=run, sha256=sha256, promoted=action)
            return History(name=self.name, versions=(*earlier, added))

        self._folder.write(_model_file(sha256), model)
        return self._update(with_model)

    def roll_back(self) -> History:
        """Undo the latest promotion that has not been undone."""

        def without_current(history: History | None, action: Action) -> History:
            if history is None:
                raise self.unknown()
            self._check_can_roll_back(history)
            undone = history.current.model_copy(update={"rolled_back": action})
            versions = (undone if v.number == undone.number else v for v in history.versions)
            return History(name=self.name, versions=tuple(versions))

        if self.read() is None:  # before the lock, which would make a folder for the name
            raise self.unknown()
        return self._update(without_current)[0]

    def unknown(self) -> Refused:
        """The error for a name that has no history."""
        how = (
            f"Run `gbdtlaunch promote MODEL {self.name}`, or name the store that has it with --to "
            "or --stack."
        )
        known = [f"@{each.name}" for each in model_names(self.root)]
        cause = f"no model has this name in {self.root.location}"
        return Refused(cause, f"@{self.name}", did_you_mean(f"@{self.name}", known, how))

    def _check_can_roll_back(self, history: History) -> None:
        if len(history.standing) < 2:
            cause = f"a rollback needs an earlier version, and {history.current.number} has none"
            raise Refused(cause, f"@{self.name}", "Promote another model in its place.")
        earlier = history.standing[-2]
        if not self._folder.exists(_model_file(earlier.sha256)):
            cause = f"the model of version {earlier.number} is missing"
            raise Refused(cause, self.model_uri(earlier), RESTORE_IT)

    def _update(self, change: Change) -> tuple[History, bool]:
        """Apply `change` to the latest history, so that no racing process's change is lost."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        action = Action(by=caller(self.root), at=now, token=secrets.token_hex(8))
        if isinstance(self._folder, S3Prefix):
            history = self._compare_and_swap(self._folder, change, action)
        else:
            assert self._folder.local_path
            with file_lock(self._folder.local_path / _LOCK):
                history = change(self.read(), action)
                self._folder.write(_HISTORY, history.dump())
        return history, history.includes(action)

    def _compare_and_swap(self, prefix: S3Prefix, change: Change, action: Action) -> History:
        """A write fails only when another succeeds, so the loop ends for each racer in turn."""
        while True:
            content, etag = conditional.read(prefix, _HISTORY) or (None, None)
            stored = self._parse(content)
            if stored and stored.includes(action):
                return stored
            changed = change(stored, action)
            if changed == stored or conditional.write(prefix, _HISTORY, changed.dump(), etag):
                return changed
            time.sleep(random.uniform(0, _MAX_BACKOFF_SECONDS))

    def _parse(self, content: bytes | None) -> History | None:
        return None if content is None else History.parse(content, self._folder.uri(_HISTORY))


def model_names(root: Storage) -> list[ModelName]:
    """The names that have a history under a root, in order."""
    paths = sorted(name.split("/") for name in root.listing(f"{MODELS}/"))
    return [ModelName(root, p[1]) for p in paths if p[2:] == [_HISTORY] and _NAME.fullmatch(p[1])]


def _model_file(sha256: str) -> str:
    return f"{sha256[:16]}.ubj"
