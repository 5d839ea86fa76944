"""Reads shards on S3. Only Dask's workers do, so SageMaker's hosts never import boto3 for it.

pyarrow's own S3 client is not used, because it ignores a profile that assumes a role.
"""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

SCHEME = "s3://"


def download(uri: str, target: BinaryIO, region: str | None, profile: str | None) -> None:
    """Copy an object into a file. Parts that break off are asked for again."""
    from boto3.s3.transfer import TransferConfig

    bucket, _, key = uri.removeprefix(SCHEME).partition("/")
    with _as_os_errors(uri):
        one_part_at_a_time = TransferConfig(use_threads=False)
        _client(region, profile).download_fileobj(bucket, key, target, Config=one_part_at_a_time)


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
