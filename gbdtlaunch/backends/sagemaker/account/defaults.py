"""Defaults for options that were not given: from the stack, or in Studio from the SageMaker SDK."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from ....common.aws import Account, AwsError, bucket_owner, translate_aws_errors
from ....common.console import announce
from ....common.errors import Refused
from ....config.options import flag
from ....config.spec import ClusterSpec, Spec
from ....store.s3 import S3Prefix, is_s3
from .encryption import Encryption, key_for_volume
from .instances import InstanceType
from .sdk_config import MODEL, TRAINING_JOB
from .stack import Stack, StackDenied, read_stack
from .studio import Studio, in_studio

NEEDS_ROOT = (
    "SageMaker needs a place in S3 for data and models",
    "--to",
    "Give --to s3://bucket/prefix, or --stack with a stack from `gbdtlaunch setup`.",
)
NEEDS_ROLE = (
    "SageMaker needs an execution role",
    "--role",
    "Give --role its ARN, or --stack with a stack from `gbdtlaunch setup`.",
)
_OUTPUT_KEY = f"{TRAINING_JOB}.OutputDataConfig.KmsKeyId"


class NoSuchBucket(Refused):
    pass


def check_bucket(account: Account, location: str, use: str = "the job would run") -> None:
    """Refuse a bucket that is missing or in another region. Raise AwsError if it is not visible."""
    bucket = S3Prefix(location, account).bucket
    try:
        with translate_aws_errors(f"s3://{bucket}"):
            answer = account.client("s3", optional=True).head_bucket(Bucket=bucket)
    except AwsError as error:
        if error.code in ("404", "NoSuchBucket"):
            raise NoSuchBucket("there is no such bucket", error.place, error.remedy) from error
        raise
    if (region := answer.get("BucketRegion", account.region)) != account.region:
        cause = f"the bucket is in {region}, and {use} in {account.region}"
        raise Refused(cause, f"s3://{bucket}", f"Pass --region {region}, or use another bucket.")


def with_upload_key(spec: Spec, location: str | None) -> Spec:
    """In Studio, fill in --kms-key from the SDK's config if `location` is in S3."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    key = Defaults(account, stack=None).upload_key(spec.cluster, location)
    return spec.model_copy(update={"cluster": spec.cluster.model_copy(update={"kms_key": key})})


class Defaults:
    """Looks defaults up on demand. `notices` tell the user which were used or could not be read."""

    def __init__(self, account: Account, stack: str | None) -> None:
        self._account, self._stack_name = account, stack
        self._studio = Studio(account) if in_studio() else None
        self._denial: StackDenied | None = None
        self._studio_bucket: str | None = None
        self.missing_bucket: str | None = None
        self.notices: list[str] = []

    @cached_property
    def stack(self) -> Stack | None:
        if not self._stack_name:
            return None
        try:
            return read_stack(self._account, self._stack_name)
        except StackDenied as denial:
            self._denial = denial
            self.notices.append(f"The stack {self._stack_name} was not read: {denial.cause}")
            return None

    def role(self) -> str:
        if self.stack:
            return self.stack.role
        if not self._studio or not (found := self._studio.role()):
            raise self._denial or Refused(*NEEDS_ROLE)
        role, origin = found
        self.notices.append(f"In SageMaker Studio, using {role}, {origin}. --role names another.")
        return role

    def for_training_job(self, given: ClusterSpec) -> ClusterSpec:
        """Fill in the VPC, network isolation, KMS key and tags from the SDK's config."""
        if self._studio and self._studio.config.get(f"{TRAINING_JOB}.Environment", dict):
            self.notices.append(
                "The Environment of the SageMaker SDK's config is not applied, as a run's record "
                "keeps its request, and variables can hold secrets."
            )
        return self._with_sdk_config(given, [TRAINING_JOB])

    def for_model(self, given: ClusterSpec) -> ClusterSpec:
        """As in the SDK, the config's settings for models fall back on those for training jobs."""
        cluster = self._with_sdk_config(given, [MODEL, TRAINING_JOB])
        if self._studio and not (given.role or self.stack):
            role = self._studio.config.get(f"{MODEL}.ExecutionRoleArn")
            return cluster.model_copy(update={"role": role})
        return cluster

    def upload_key(self, given: ClusterSpec, location: str | None) -> str | None:
        """The KMS key for uploads to S3. As in the SDK, it defaults to the key for job output."""
        if given.kms_key or not (self._studio and is_s3(location)):
            return given.kms_key
        key: str | None = self._studio.config.get(_OUTPUT_KEY)
        if key:
            announce([f"In SageMaker Studio, encrypting with {key}, from the SDK's config."])
        return key

    def encryption(self, cluster: ClusterSpec, kind: InstanceType) -> Encryption:
        """--kms-key encrypts volumes too, whereas the SDK's config has a separate volume key."""
        key, between_hosts = cluster.kms_key, False
        if self._studio:
            config = self._studio.config
            between_hosts = config.get(
                f"{TRAINING_JOB}.EnableInterContainerTrafficEncryption", bool
            )
            if key == config.get(_OUTPUT_KEY):
                key = config.get(f"{TRAINING_JOB}.ResourceConfig.VolumeKmsKeyId")
        volume_key = key_for_volume(self._account, key) if key and not kind.has_fixed_disk else None
        return Encryption(volume_key, bool(between_hosts))

    def _with_sdk_config(self, given: ClusterSpec, sections: Sequence[str]) -> ClusterSpec:
        if not self._studio:
            return given
        config = self._studio.config

        def first(read: Callable[[str], Any], key: str) -> Any:
            values = (read(f"{section}.{key}") for section in sections)
            return next((value for value in values if value not in (None, {})), None)

        offered = {
            "subnets": first(config.names, "VpcConfig.Subnets"),
            "security_groups": first(config.names, "VpcConfig.SecurityGroupIds"),
            "network_isolation": first(partial(config.get, kind=bool), "EnableNetworkIsolation"),
            "kms_key": config.get(_OUTPUT_KEY),
        }
        taken = {k: value for k, value in offered.items() if value and getattr(given, k) is None}
        if tags := first(config.tags, "Tags"):
            taken["tags"] = tags | (given.tags or {})
        if taken:
            flags = ", ".join(map(flag, taken))
            self.notices.append(f"In SageMaker Studio, the SageMaker SDK's config gives {flags}.")
        return given.model_copy(update=taken)

    def root(self) -> str:
        if self.stack:
            return self.stack.root
        if not self._studio:
            raise self._denial or Refused(*NEEDS_ROOT)
        root, origin = self._studio.root()
        self._studio_bucket = S3Prefix(root, self._account).bucket
        self.notices.append(
            f"In SageMaker Studio, keeping data and models in {root}, in {origin}. "
            "--to names another place."
        )
        return root

    def ready_root(self) -> str:
        """Return the default root to a command that writes at once, and create its bucket."""
        root = self.root()
        if self._studio_bucket:
            self.check_bucket(root)
        announce(self.notices)
        self.create_bucket()
        return root

    def check_bucket(self, location: str) -> None:
        """Like the function `check_bucket`, except that Studio's bucket need not exist yet."""
        bucket = S3Prefix(location, self._account).bucket
        try:
            check_bucket(self._account, location)
        except NoSuchBucket:
            if bucket != self._studio_bucket:
                raise
            self.missing_bucket = bucket
            self.notices.append(
                f"There is no bucket {bucket} yet; the first upload will create it."
            )
        except AwsError as error:
            if error.is_denial and bucket == self._studio_bucket and bucket_owner(bucket):
                cause = "the default bucket belongs to another account, or you may not list it"
                raise Refused(cause, error.place, "Name a bucket of yours with --to.") from error
            raise

    def create_bucket(self) -> None:
        """Create Studio's bucket if it was found missing, as the SageMaker SDK does."""
        if not (bucket := self.missing_bucket):
            return
        region = self._account.region
        placed = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        arguments = {} if region == "us-east-1" else placed  # S3 rejects its default by name
        try:
            with translate_aws_errors(f"s3://{bucket}"):
                self._account.client("s3").create_bucket(Bucket=bucket, **arguments)
        except AwsError as error:
            if error.code != "BucketAlreadyOwnedByYou":
                raise
        self.missing_bucket = None
