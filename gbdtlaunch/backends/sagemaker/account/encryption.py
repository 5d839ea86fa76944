"""How a job's volumes, and the traffic between its hosts, are encrypted."""

from dataclasses import dataclass

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Refused


@dataclass(frozen=True)
class Encryption:
    volume_key: str | None = None  # an id or an ARN, never an alias
    between_hosts: bool = False


def key_for_volume(account: Account, key: str) -> str:
    """Resolve an alias to its key's ARN, as SageMaker accepts no alias for a volume."""
    if not key.rpartition(":")[2].startswith("alias/"):
        return key
    try:
        with translate_aws_errors(key):
            client = account.client("kms", account.region)
            return str(client.describe_key(KeyId=key)["KeyMetadata"]["Arn"])
    except AwsError as error:
        cause = f"a volume needs the key behind this alias, which was not found ({error.cause})"
        remedy = "Give the key's id or ARN, or an alias on which you may call kms:DescribeKey."
        raise Refused(cause, f"--kms-key {key}", remedy) from error
