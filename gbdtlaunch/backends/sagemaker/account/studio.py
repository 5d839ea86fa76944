"""The role and the bucket that the SageMaker SDK uses in Studio or on a notebook instance."""

import json
import re
from contextlib import suppress
from pathlib import Path

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Refused
from .sdk_config import TRAINING_JOB, SdkConfig

METADATA = Path("/opt/ml/metadata/resource-metadata.json")

_SESSION = "SageMaker.PythonSDK.Modules.Session"
_ASSUMED_ROLE = re.compile(r"arn:([\w-]+):sts::(\d+):assumed-role/([^/]+)/.*")


def in_studio() -> bool:
    """Whether the SDK's defaults apply. Elsewhere, the caller's role rarely suits SageMaker."""
    return METADATA.exists()


class Studio:
    """Each method returns a default, and a phrase that tells the user where it came from."""

    def __init__(self, account: Account) -> None:
        self._account, self.config = account, SdkConfig(account)

    def role(self) -> tuple[str, str] | None:
        if role := self.config.get(f"{TRAINING_JOB}.RoleArn"):
            return role, "from the SageMaker SDK's config"
        if role := self._execution_role():
            return role, "this environment's execution role"
        return self._callers_role()

    def root(self) -> tuple[str, str]:
        """A gbdtlaunch/ prefix in the default bucket, which also holds the user's other work."""
        origin = "the bucket of the SageMaker SDK's config"
        if not (bucket := self.config.get(f"{_SESSION}.DefaultS3Bucket")):
            bucket = f"sagemaker-{self._account.region}-{self._account.identity['Account']}"
            origin = "the SageMaker SDK's default bucket"
        prefix = self.config.get(f"{_SESSION}.DefaultS3ObjectKeyPrefix") or ""
        return "s3://" + "/".join(filter(None, [bucket, *prefix.split("/"), "gbdtlaunch"])), origin

    def _execution_role(self) -> str | None:
        try:
            metadata = dict(json.loads(METADATA.read_bytes()))
        except (OSError, TypeError, ValueError) as error:
            cause = f"Studio's metadata cannot be read ({error})"
            raise Refused(cause, str(METADATA), "Give the role's ARN with --role.") from error
        if role := metadata.get("ExecutionRoleArn"):
            return str(role)
        # A call can be denied, and a shared space has no user profile to ask about.
        with suppress(AwsError, KeyError), translate_aws_errors("SageMaker"):
            client = self._account.client("sagemaker", self._account.region, optional=True)
            if not (domain := metadata.get("DomainId")):
                name = metadata["ResourceName"]
                return str(client.describe_notebook_instance(NotebookInstanceName=name)["RoleArn"])
            name = metadata["UserProfileName"]
            profile = client.describe_user_profile(DomainId=domain, UserProfileName=name)
            return str(
                profile.get("UserSettings", {}).get("ExecutionRole")
                or client.describe_domain(DomainId=domain)["DefaultUserSettings"]["ExecutionRole"]
            )
        return None

    def _callers_role(self) -> tuple[str, str] | None:
        """The ARN of the role that the caller has assumed. STS omits its path, so ask IAM."""
        if not (assumed := _ASSUMED_ROLE.fullmatch(self._account.identity["Arn"])):
            return None
        partition, account_id, name = assumed.groups()
        with suppress(AwsError), translate_aws_errors(name):
            role = self._account.client("iam", optional=True).get_role(RoleName=name)["Role"]
            return role["Arn"], "the role of your credentials"
        # SageMaker's console makes roles of this name, under this path.
        path = "service-role/" if "AmazonSageMaker-ExecutionRole" in name else ""
        origin = "the role of your credentials (its path is a guess, as IAM could not be read)"
        return f"arn:{partition}:iam::{account_id}:role/{path}{name}", origin
