"""Clients for one profile and region, and AWS's errors in our terms."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import __version__
from ..errors import Error, Refused

TRANSFER_THREADS = 8

_SIGN_IN = "Sign in with `aws configure` or `aws sso login`, or pick a profile with --profile."
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
}
_DENIED = {"403", "AccessDenied", "AccessDeniedException"}


class AwsError(Error):
    """A call failed. `code` is AWS's, or the name of the fault if AWS gave no answer."""

    code: str = ""
    answered: bool = False

    @property
    def is_denial(self) -> bool:
        return self.code in _DENIED


class Account:
    def __init__(self, profile: str | None = None, region: str | None = None) -> None:
        self.profile, self._region = profile, region
        self._session: Any = None
        self._clients: dict[tuple[str, str | None, bool], Any] = {}
        self._lock = threading.RLock()  # clients may be shared between threads; sessions may not

    @property
    def session(self) -> Any:
        import boto3  # takes a third of a second, which local work should not pay

        with self._lock, calling("--profile"):
            if self._session is None:
                region = self._region or os.environ.get("AWS_REGION")  # boto3 alone ignores this
                self._session = boto3.Session(profile_name=self.profile, region_name=region)
        return self._session

    @property
    def region(self) -> str:
        if not (region := self.session.region_name):
            raise Refused("no AWS region is set", "--region", "Give one, such as us-east-1.")
        return str(region)

    def client(self, service: str, region: str | None = None, optional: bool = False) -> Any:
        """Throttling and passing faults are retried. An `optional` client gives up sooner."""
        from botocore.config import Config

        with self._lock, calling("--region"):
            if (service, region, optional) not in self._clients:
                self._clients[service, region, optional] = self.session.client(
                    service,
                    region_name=region,
                    config=Config(
                        retries={"mode": "standard", "total_max_attempts": 2 if optional else 8},
                        connect_timeout=3 if optional else 20,
                        max_pool_connections=2 * TRANSFER_THREADS,
                        user_agent_extra=f"gbdtlaunch/{__version__}",
                        # Every upload carries a signed checksum, so one hash of it is enough.
                        s3={"payload_signing_enabled": False},
                    ),
                )
            return self._clients[service, region, optional]


@contextmanager
def calling(place: str) -> Iterator[None]:
    """Turn botocore's exceptions into AwsError."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        answer = error.response.get("Error", {})
        code = str(answer.get("Code"))
        cause = f"AWS answered {error.operation_name} with {code}: {answer.get('Message')}"
        failure = AwsError(cause, place, _remedy(code))
        failure.code = code
        failure.answered = error.response["ResponseMetadata"].get("HTTPStatusCode", 400) < 500
        raise failure from error
    except exceptions.BotoCoreError as error:
        offline = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
        remedy = "Check the network, and run the command again." if offline else _SIGN_IN
        failure = AwsError(str(error), place, remedy)
        failure.code = type(error).__name__
        raise failure from error


@contextmanager
def refusing() -> Iterator[None]:
    """Before anything has started, a call that fails is a refusal."""
    try:
        yield
    except AwsError as error:
        raise Refused(error.cause, error.place, error.remedy) from error


def _remedy(code: str) -> str:
    if code in _BAD_CREDENTIALS:
        return _SIGN_IN
    if code in _DENIED:
        return "Attach the stack's launcher policy to your user or role; see `gbdtlaunch doctor`."
    if code in ("404", "NoSuchBucket"):
        return "Check the bucket's name, or create one with the stack in infra/."
    return "Mend what AWS names, or try again. `gbdtlaunch doctor` checks the set-up."
