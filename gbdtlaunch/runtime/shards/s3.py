"""Reads shards on S3. Only local and Dask workers do, so SageMaker's hosts never import boto3.

pyarrow's own S3 client is not used, because it ignores a profile that assumes a role.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

from ..util.retrying import retry

SCHEME = "s3://"
_OUTAGE_SECONDS = 30.0  # boto3's own retries can be over in a few seconds


def download(uri: str, target: BinaryIO, region: str | None, profile: str | None) -> None:
    """Copy an object into a file. It outlasts a short outage, as the run's lease does."""
    from boto3.s3.transfer import TransferConfig
    from botocore import exceptions

    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    one_part_at_a_time = TransferConfig(use_threads=False)

    def attempt() -> None:
        target.seek(0)
        _client(region, profile).download_fileobj(bucket, key, target, Config=one_part_at_a_time)

    def is_outage(error: Exception) -> bool:
        cause = getattr(error, "last_exception", error)  # of a part that broke off again and again
        return isinstance(cause, exceptions.ConnectionError | exceptions.HTTPClientError)

    with _as_os_errors(uri):
        retry(attempt, Exception, seconds=_OUTAGE_SECONDS, pause=1.0, when=is_outage)


def check_readable(uri: str, region: str | None, profile: str | None) -> None:
    """Raise OSError if this machine cannot read the object."""
    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    with _as_os_errors(uri):
        # A Dask worker outlives a run, so it must not keep a client whose keys have been replaced.
        _client.__wrapped__(region, profile).get_object(Bucket=bucket, Key=key)["Body"].close()


@lru_cache(maxsize=1)
def _client(region: str | None, profile: str | None) -> Any:
    """The launcher's profile applies on the workers that have one of that name."""
    from boto3 import Session

    session = Session()
    if profile in session.available_profiles:
        session = Session(profile_name=profile)
    return session.client("s3", region_name=region or "us-east-1")


@contextmanager
def _as_os_errors(uri: str) -> Iterator[None]:
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (Boto3Error, BotoCoreError, ClientError) as error:
        raise OSError(errno.EIO, str(error), uri) from error
