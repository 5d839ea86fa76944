"""The CloudFormation stack of `infra/`, as a source of defaults."""

from dataclasses import dataclass

from ..errors import Refused
from .account import Account, AwsError, calling

_DEPLOY = "Deploy infra/gbdtlaunch.yaml under this name, or check --region."


@dataclass(frozen=True)
class Stack:
    root: str
    role: str


def read_stack(account: Account, name: str) -> Stack:
    place = f"--stack {name}"
    try:
        with calling(place):
            client = account.client("cloudformation", account.region)
            [stack] = client.describe_stacks(StackName=name)["Stacks"]
    except AwsError as error:
        if error.code == "ValidationError":
            raise Refused(f"there is no such stack in {account.region}", place, _DEPLOY) from error
        raise
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}
    if not {"Bucket", "RoleArn"} <= set(outputs):
        cause = f"the stack ({stack['StackStatus']}) has no outputs Bucket and RoleArn"
        raise Refused(cause, place, _DEPLOY)
    return Stack(f"s3://{outputs['Bucket']}", outputs["RoleArn"])


def root_of(account: Account, to: str | None, stack: str | None) -> str | None:
    """`--to` if it is given, else the stack's bucket."""
    return read_stack(account, stack).root if stack and not to else to
