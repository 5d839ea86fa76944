"""The CloudFormation stack that `gbdtlaunch setup` deploys, as a source of defaults."""

from dataclasses import dataclass
from typing import Any

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Refused


@dataclass(frozen=True)
class Stack:
    root: str
    role: str
    table_role: str | None = None  # the first release's stack has none
    endpoint_role: str | None = None  # an older stack has none until `setup` updates it


class StackDenied(Refused):
    """The caller may not read stacks."""


def describe_stack(account: Account, name: str, place: str) -> dict[str, Any] | None:
    """CloudFormation's description of a stack, or None if there is no such stack."""
    try:
        with translate_aws_errors(place):
            client = account.client("cloudformation", account.region)
            return dict(client.describe_stacks(StackName=name)["Stacks"][0])
    except AwsError as error:
        if error.code == "ValidationError":
            return None
        raise


def outputs_of(stack: dict[str, Any]) -> dict[str, str]:
    return {output["OutputKey"]: output["OutputValue"] for output in stack.get("Outputs", [])}


def read_stack(account: Account, name: str) -> Stack:
    place = f"--stack {name}"
    deploy = f"Deploy it with `gbdtlaunch setup {place}`, or check --region."
    try:
        stack = describe_stack(account, name, place)
    except AwsError as error:
        if error.is_denial:
            remedy = "Attach the stack's launcher policy, or give its outputs as --to and --role."
            raise StackDenied(error.cause, place, remedy) from error
        raise
    if stack is None:
        raise Refused(f"there is no such stack in {account.region}", place, deploy)
    outputs = outputs_of(stack)
    if not {"Bucket", "RoleArn"} <= set(outputs):
        cause = f"the stack ({stack['StackStatus']}) has no outputs Bucket and RoleArn"
        raise Refused(cause, place, deploy)
    roles = outputs["RoleArn"], outputs.get("TableRoleArn"), outputs.get("EndpointRoleArn")
    return Stack(f"s3://{outputs['Bucket']}", *roles)


def root_of(account: Account, to: str | None, stack: str | None) -> str | None:
    """`--to` if it is given, or else the stack's bucket. Studio's bucket is never used here."""
    return read_stack(account, stack).root if stack and not to else to
