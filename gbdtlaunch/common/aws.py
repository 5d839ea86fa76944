"""Clients for one profile and region, and the translation of botocore's errors."""

import os
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache
from typing import Any, TypeVar

from .errors import Error, Refused
from .version import __version__

TRANSFER_THREADS = 8

T = TypeVar("T")

_SIGN_IN = "Sign in with `aws configure` or `aws sso login`, or pick a profile with --profile."
_BAD_CREDENTIALS = {
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidClientTokenId",
    "InvalidSignatureException",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
    # botocore's exceptions for credentials that are missing or cannot be refreshed
    "LoginRefreshRequired",
    "LoginTokenLoadError",
    "NoCredentialsError",
    "SSOTokenLoadError",
    "TokenRetrievalError",
    "UnauthorizedSSOTokenError",
}
_DENIED = {"403", "AccessDenied", "AccessDeniedException"}
_DEFAULT_BUCKET = re.compile(r"sagemaker-[a-z]+(?:-[a-z]+)+-\d-(\d{12})")


class AwsError(Error):
    """A call failed. `code` is AWS's error code, or botocore's exception if AWS did not answer."""

    def __init__(
        self, cause: str, place: str, remedy: str, code: str = "", answered: bool = False
    ) -> None:
        super().__init__(cause, place, remedy)
        self.code, self.answered = code, answered

    @property
    def is_denial(self) -> bool:
        return self.code in _DENIED

    @property
    def needs_sign_in(self) -> bool:
        return self.code in _BAD_CREDENTIALS


class Account:
    def __init__(self, profile: str | None = None, region: str | None = None) -> None:
        self.profile, self.given_region = profile, region
        self._session: Any = None
        self._clients: dict[tuple[str, str | None, bool], Any] = {}
        self._lock = threading.RLock()  # clients may be shared between threads; sessions may not
        self.command_id = secrets.token_hex(8)  # keys the cache in `_worker_account`

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle no credentials: a Dask worker that receives an Account finds its own."""
        return _worker_account, (self.profile, self.given_region, self.command_id)

    @property
    def session(self) -> Any:
        with self._lock, translate_aws_errors("--profile"):
            if self._session is None:
                region = self.given_region or os.environ.get("AWS_REGION")  # boto3 ignores it
                self._session = _new_session(self.profile, region)
        return self._session

    @property
    def region(self) -> str:
        if not (region := self.session.region_name):
            raise Refused("no AWS region is set", "--region", "Give one, such as us-east-1.")
        return str(region)

    @cached_property
    def identity(self) -> dict[str, str]:
        """The caller's `Account` and `Arn`."""
        with translate_aws_errors("credentials"):
            return dict(self.client("sts", optional=True).get_caller_identity())

    def renewing(self, action: Callable[[], T]) -> T:
        """Run `action`, and again in a new session if it must reread expired credentials."""
        try:
            return action()
        except AwsError as error:
            if not error.needs_sign_in:
                raise
        with self._lock:
            self._session = None
            self._clients.clear()
        return action()

    def client(self, service: str, region: str | None = None, optional: bool = False) -> Any:
        """A cached client that retries transient errors. An `optional` one gives up sooner."""
        from botocore.config import Config

        with self._lock, translate_aws_errors("--region"):
            if (service, region, optional) not in self._clients:
                client = self.session.client(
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
                client.meta.events.register("before-parameter-build.s3", _expect_owner)
                self._clients[service, region, optional] = client
            return self._clients[service, region, optional]


def _new_session(profile: str | None, region: str | None) -> Any:
    import boto3  # takes a third of a second, which local work should not pay
    from botocore.session import Session

    core = Session()
    core.register_component("data_loader", _service_models())
    return boto3.Session(profile_name=profile, region_name=region, botocore_session=core)


@cache
def _service_models() -> Any:
    """Share botocore's loader, as each session would take half a second to parse the models."""
    from botocore.session import Session

    return Session().get_component("data_loader")


@lru_cache(maxsize=8)
def _worker_account(profile: str | None, region: str | None, command_id: str) -> Account:
    """The Account that a command's tasks share on a worker, with the profile if it has that."""
    from botocore.session import Session

    is_known = profile and profile in Session().available_profiles
    account = Account(profile if is_known else None, region)
    account.command_id = command_id
    return account


def bucket_owner(bucket: str) -> str | None:
    """The account that a bucket is named after, if it has the SageMaker SDK's default name."""
    named = _DEFAULT_BUCKET.fullmatch(bucket)
    return named[1] if named else None


def _expect_owner(params: dict[str, Any], model: Any, **_: Any) -> None:
    """Anyone can guess a default bucket's name and create it first, so S3 must check its owner."""
    owner = bucket_owner(params.get("Bucket", ""))
    if owner and "ExpectedBucketOwner" in model.input_shape.members:
        params["ExpectedBucketOwner"] = owner


@contextmanager
def translate_aws_errors(place: str) -> Iterator[None]:
    """Turn botocore's exceptions into AwsError."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        answer = error.response.get("Error", {})
        code = str(answer.get("Code"))
        cause = f"AWS answered {error.operation_name} with {code}: {answer.get('Message')}"
        answered = error.response["ResponseMetadata"].get("HTTPStatusCode", 400) < 500
        raise AwsError(cause, place, _remedy(code, place), code, answered) from error
    except exceptions.BotoCoreError as error:
        offline = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
        remedy = "Check the network, and run the command again." if offline else _SIGN_IN
        raise AwsError(str(error), place, remedy, type(error).__name__) from error
    except RuntimeError as error:
        if "credentials are still expired" not in str(error):  # botocore has no class for this
            raise
        raise AwsError(str(error), place, _SIGN_IN, "ExpiredToken") from error


@contextmanager
def aws_errors_as_refused() -> Iterator[None]:
    """Turn AwsError into Refused, for calls that are made before anything has started."""
    try:
        yield
    except AwsError as error:
        raise Refused(error.cause, error.place, error.remedy) from error


def _remedy(code: str, place: str) -> str:
    if code in _BAD_CREDENTIALS:
        return _SIGN_IN
    if code in _DENIED and place.startswith("s3://"):
        return (
            "Check who owns the bucket, and your access to it. The stack's launcher policy covers "
            "the stack's bucket once `gbdtlaunch setup` has updated it, and Studio's usual policy "
            "only paths that contain `sagemaker`."
        )
    if code in _DENIED and place.startswith("--stack"):
        return (
            "Deploying takes the rights to manage stacks, buckets and IAM roles. Use a --profile "
            "that has them, or give an administrator the output of `gbdtlaunch setup --template`."
        )
    if code in _DENIED:
        return "Attach the stack's launcher policy to your user or role; see `gbdtlaunch doctor`."
    if code in ("404", "NoSuchBucket"):
        return "Check the bucket's name, or create one with `gbdtlaunch setup`."
    return "Fix the error above, or try again. `gbdtlaunch doctor` checks the set-up."
