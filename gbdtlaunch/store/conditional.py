"""Compare-and-swap on one S3 object, by conditional writes."""

import secrets

from ..common.aws import AwsError, translate_aws_errors
from ..runtime.util.retrying import retry
from .s3 import S3Prefix

_RACE = "ConditionalRequestConflict"  # another write was in flight, and may yet have failed
_CHANGED = ("PreconditionFailed", "NoSuchKey")
_RACE_SECONDS = 10.0


def read(prefix: S3Prefix, name: str) -> tuple[bytes, str] | None:
    """The object's content and ETag, or None if there is no such object."""
    return get(prefix, name) if prefix.exists(name) else None


def get(prefix: S3Prefix, name: str) -> tuple[bytes, str] | None:
    """Like `read`, for an object that a listing has just shown."""
    try:
        answer = prefix.call("get_object", name)
    except AwsError as error:
        if error.code != "NoSuchKey":
            raise
        return None
    with translate_aws_errors(prefix.uri(name)):
        return bytes(answer["Body"].read()), answer["ETag"]


def write(prefix: S3Prefix, name: str, content: bytes, etag: str | None) -> bool:
    """Write the object if it still has this ETag or, given None, if it does not exist.

    A write whose answer was lost is sent again, and then meets its own object. A random token in
    the object's metadata tells that from another process's write of the same content.
    """
    metadata = {"writer": secrets.token_hex(16)}
    condition = {"IfMatch": etag} if etag else {"IfNoneMatch": "*"}
    arguments = {"Body": content, "Metadata": metadata, **condition, **prefix.encryption}
    try:
        retry(
            lambda: prefix.call("put_object", name, **arguments),
            AwsError,
            seconds=_RACE_SECONDS,
            pause=0.1,
            when=lambda error: error.code == _RACE,
        )
    except AwsError as error:
        if error.code not in _CHANGED:
            raise
        return prefix.exists(name) and prefix.call("head_object", name)["Metadata"] == metadata
    return True
