"""Who made a run, a study or a Dataset, so that `clean` can leave other people's alone.

An owner is a login name, as in `ana`, followed in a bucket by the AWS identity, as in
`ana as arn:aws:iam::123456789012:user/ana`. It guards against mistakes, and grants no access.
"""

import getpass
import os
import re

from ..common.aws import AwsError
from ..common.console import log
from .base import Storage
from .records import Record
from .s3 import S3Prefix

OWNER_RECORD = "owner.json"
OWNER_VARIABLE = "GBDTLAUNCH_OWNER"  # replaces the whole owner

_AS = " as "
# botocore names a role's session after the time, unless the profile sets `role_session_name`.
_GENERATED_SESSION = re.compile(r"/botocore-session-\d+$")


class OwnerRecord(Record):
    """A Dataset's owner. It is not in the manifest, as an unfinished upload has an owner too."""

    owner: str


def caller(storage: Storage) -> str:
    """The owner of what this process stores there. For a folder, AWS is not called."""
    if named := os.environ.get(OWNER_VARIABLE):
        return named
    if not isinstance(storage, S3Prefix):
        return _login()
    try:
        identity = storage.account.identity["Arn"]
    except AwsError as error:  # an S3-compatible store, or a VPC with no route to STS
        log.debug("The owner is the login name alone: %s", error.cause)
        return _login()
    return _login() + _AS + _GENERATED_SESSION.sub("", identity)


def belongs_to(owner: str | None, person: str, storage: Storage) -> bool:
    """Whether an item is this person's. Earlier releases recorded no owner."""
    if isinstance(storage, S3Prefix):
        return owner == person
    return owner is None or owner.partition(_AS)[0] == person.partition(_AS)[0]


def owner_record(storage: Storage) -> bytes:
    return OwnerRecord(owner=caller(storage)).dump()


def recorded_owner(dataset: Storage) -> str | None:
    content = dataset.read(OWNER_RECORD)
    return None if content is None else OwnerRecord.parse(content, dataset.uri(OWNER_RECORD)).owner


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a user id that has no name
        return f"uid-{os.getuid()}"
