"""Storage in a folder or on S3, the RunStore, the workspace, and versioned records."""

from ..common.aws import Account
from ..common.errors import Refused
from . import workspace
from .base import FileInfo, Stage, Storage
from .folder import Folder
from .s3 import S3Prefix, is_s3

__all__ = ["FileInfo", "Stage", "Storage", "is_supported", "open_root", "open_storage"]


def is_supported(location: str) -> bool:
    return is_s3(location) or "://" not in location


def open_storage(location: str, account: Account, kms_key: str | None = None) -> Storage:
    """The Storage for a folder or an S3 prefix. Opening it reads and writes nothing."""
    if not is_supported(location):
        remedy = "Name a folder, or a prefix such as s3://bucket/prefix."
        raise Refused("this is neither a folder nor an S3 prefix", location, remedy)
    if is_s3(location):
        return S3Prefix(location, account, kms_key)
    return Folder(workspace.absolute(location))


def open_root(location: str | None, account: Account, kms_key: str | None = None) -> Storage:
    """The Storage that holds Datasets and runs: `location`, or else the workspace."""
    return open_storage(location or str(workspace.home()), account, kms_key)
