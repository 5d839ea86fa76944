"""The interface that each kind of source implements."""

import importlib
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ...common.aws import Account
from ...common.errors import Refused
from ...config.spec import DataSpec
from .files import File


@dataclass(frozen=True)
class Context:
    """What the sources of one command are read with, and what they report back."""

    scratch: Path  # a folder that lasts while the table is read
    account: Account
    spec: DataSpec  # for the options that say which rows to read, such as `query`
    has_several: bool = False  # whether the table is given as more than one source
    notices: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)  # the user's files, which no output replaces


class Source(ABC):
    """Where a table's rows are. Making one reads nothing and imports no client."""

    options: tuple[str, ...] = ()  # those of `SOURCE_OPTIONS` that it takes
    is_billed: ClassVar[bool] = False  # whether reading it costs money, and so needs consent

    def __init__(self, given: Any) -> None:
        self.given = given  # a URL here has no secrets; `config.source_url` can put them back

    @property
    def name(self) -> str:
        """What records and messages call it. It holds no secret."""
        return self.given if isinstance(self.given, str) else f"the {type(self.given).__name__}"

    @property
    def unopened_name(self) -> str | None:
        """What `--name` records if a retry must not open the source. None if it may.

        Opening such a source again could block, cost money or give other rows. So only this text
        is compared, and the retry trains on the stored Dataset.
        """
        return None

    @abstractmethod
    def files(self, context: Context) -> list[File]:
        """The table's splits, in order. Their stamps are its fingerprint."""


def import_client(module: str, extra: str, place: str) -> Any:
    """Import a source's client library, or refuse with the command that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        cause = f"reading this table requires {module.partition('.')[0]}, which is not installed"
        remedy = f'In a clone of gbdtlaunch, run: pip install ".[{extra}]"'
        raise Refused(cause, place, remedy) from None
