"""pyiceberg's access to files, through our AWS account, so that --profile and --region count."""

import gzip
import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

from ....common.aws import Account
from .warehouse import is_ours, read_with

ACCOUNT = "gbdtlaunch.account"
_IMPLEMENTATION, _CONFIGURED = "py-io-impl", "gbdtlaunch.py-io-impl"


def through_account(settings: Mapping[str, Any], account: Account) -> dict[str, Any]:
    """A catalog's settings, with which its tables get an `AccountIO`."""
    ours = {_IMPLEMENTATION: f"{__name__}.AccountIO", ACCOUNT: account}
    return {**settings, **ours, _CONFIGURED: settings.get(_IMPLEMENTATION, "")}


class AccountIO:
    """The reading half of a FileIO. A catalog that says how to reach its files is obeyed."""

    def __init__(self, properties: Mapping[str, Any]) -> None:
        self.properties = properties

    def uses_account(self, location: str) -> bool:
        said = (key for key in self.properties if key.startswith(("s3.", "client.")))
        has_own = self.properties.get(_CONFIGURED) or any(not k.endswith(".region") for k in said)
        return is_ours(location) and not has_own

    def new_input(self, location: str) -> Any:
        if self.uses_account(location):
            return _Input(self.properties[ACCOUNT], location)
        from pyiceberg.io import load_file_io

        settings = {**self.properties, _IMPLEMENTATION: self.properties.get(_CONFIGURED)}
        return load_file_io(settings, location).new_input(location)


@dataclass(frozen=True)
class _Input:
    account: Account
    location: str

    def open(self, seekable: bool = True) -> BinaryIO:
        return io.BytesIO(read_with(self.account, self.location))


def unpacked(metadata: bytes) -> BinaryIO:
    """A metadata file's JSON. Writers differ in where they put `.gz` in its name."""
    return io.BytesIO(gzip.decompress(metadata) if metadata.startswith(b"\x1f\x8b") else metadata)
