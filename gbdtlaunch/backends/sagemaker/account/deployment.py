"""`setup`: compare a stack with the packaged template, then create or update it."""

import difflib
import json
import re
import time
from importlib.resources import files
from typing import Any, Literal

import yaml

from ....common import text
from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.console import announce
from ....common.errors import Error, Refused
from .stack import describe_stack, outputs_of

DEFAULT_STACK = "gbdtlaunch"
POLL_SECONDS = 3.0

Action = Literal["create", "update", "none"]

_STACK_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,127}")
_USABLE = {"CREATE_COMPLETE", "UPDATE_COMPLETE", "UPDATE_ROLLBACK_COMPLETE"}
_NEVER_CREATED = "ROLLBACK_COMPLETE"  # such a stack has no resources, and can only be deleted
# We recognise our stacks by their description. Release 0.1.0 deployed this one.
_EARLIER_DESCRIPTION = "A bucket, an execution role and a launcher policy for gbdtlaunch."
_PURPOSES = {
    "Bucket": "private and encrypted, for data and models; it outlives the stack",
    "ExecutionRole": "lets jobs read the bucket, write their outputs and logs, and pull XGBoost",
    "TableRole": "lets jobs read tables/ and unloads/, and write Datasets and scores/",
    "EndpointRole": "lets endpoints read their archives, write their logs, and pull XGBoost",
    "LauncherPolicy": "for whoever launches jobs; attached to no one",
    "DeployPolicy": "for whoever may also deploy endpoints; attached to no one",
    "AthenaPolicy": "for whoever may also run Athena queries; attached to no one",
    "VpcAccess": "for jobs in a VPC; attached to no one",
}


def template() -> str:
    return files(__package__).joinpath("stack.yaml").read_text(encoding="utf-8")


class Deployment:
    """A planned creation or update of the stack. Only `deploy` writes to AWS."""

    def __init__(self, account: Account, name: str) -> None:
        self._account, self.name, self._place = account, name, f"--stack {name}"
        if not _STACK_NAME.fullmatch(name):
            remedy = "Use up to 128 letters, digits and hyphens, starting with a letter."
            raise Refused("CloudFormation does not allow this name", self._place, remedy)
        self._region, self._account_id = account.region, account.identity["Account"]
        self._template = template()
        self._resources = _parse(self._template)["Resources"]
        self._stack = self._wait_until_idle(name)
        self.action: Action = "create"
        self.deployed = False
        self._diff: list[str] = []
        if self._stack:
            self._compare(self._stack)

    def _compare(self, stack: dict[str, Any]) -> None:
        status = stack["StackStatus"]
        if status not in {*_USABLE, _NEVER_CREATED}:
            remedy = "Repair or delete it in CloudFormation's console, or choose another name."
            raise Refused(f"the stack is in the state {status}", self._place, remedy)
        body = self._call("get_template", StackName=stack["StackId"])["TemplateBody"]
        if not isinstance(body, str):  # boto3 parses a JSON template
            body = json.dumps(body, indent=2)
        theirs, ours = _parse(body), _parse(self._template)
        if theirs.get("Description") not in (ours["Description"], _EARLIER_DESCRIPTION):
            cause = "a stack of this name exists, and was not made from gbdtlaunch's template"
            raise Refused(cause, self._place, "Choose another name.")
        if status == _NEVER_CREATED:
            return
        if extra := sorted(set(theirs["Resources"]) - set(self._resources)):
            cause = f"an update would delete {', '.join(extra)}, which this template lacks"
            raise Refused(cause, self._place, "Use the stack as it is, or choose another name.")
        if theirs == ours:
            self.action = "none"
            return
        self.action = "update"
        lines = body.splitlines(), self._template.splitlines()
        self._diff = list(difflib.unified_diff(*lines, "deployed", "new", lineterm=""))

    def deploy(self) -> None:
        if self.action == "none":
            return
        request = {
            "StackName": self.name,
            "TemplateBody": self._template,
            "Capabilities": ["CAPABILITY_IAM"],
            "RetainExceptOnCreate": True,  # a rollback must not leave an empty bucket behind
        }
        if self.action == "create" and self._stack:
            self._call("delete_stack", StackName=self._stack["StackId"])
            self._wait_until_idle(self._stack["StackId"])
        stack_id = self._call(f"{self.action}_stack", **request)["StackId"]
        self._stack = self._wait_until_idle(stack_id)
        status = self._stack["StackStatus"] if self._stack else "DELETE_COMPLETE"
        if status != f"{self.action.upper()}_COMPLETE":
            cause = f"the stack ended in {status}: {self._first_failure(stack_id)}"
            raise Error(cause, self._place, "Fix that error, and run `gbdtlaunch setup` again.")
        self.deployed = True

    def _wait_until_idle(self, name_or_id: str) -> dict[str, Any] | None:
        is_announced = False
        while stack := describe_stack(self._account, name_or_id, self._place):
            status = stack["StackStatus"]
            # A stack in review waits for a person to execute a change set.
            if not status.endswith("_IN_PROGRESS") or status == "REVIEW_IN_PROGRESS":
                break
            if not is_announced:
                announce([f"Waiting for {status}. Ctrl-C does not cancel it; run setup again."])
                is_announced = True
            time.sleep(POLL_SECONDS)
        return stack

    def _first_failure(self, stack_id: str) -> str:
        """The first failure of the latest operation; the later ones are only cancellations."""
        try:
            events = self._call("describe_stack_events", StackName=stack_id)["StackEvents"]
        except AwsError as error:
            return error.cause
        failure = "CloudFormation gave no reason"
        for event in events:  # newest first
            reason = event.get("ResourceStatusReason")
            if reason == "User Initiated":
                break
            if event["ResourceStatus"].endswith("_FAILED"):
                failure = f"{event['LogicalResourceId']}: {reason}"
        return failure

    def _call(self, operation: str, **arguments: Any) -> Any:
        with translate_aws_errors(self._place):
            client = self._account.client("cloudformation", self._region)
            return getattr(client, operation)(**arguments)

    @property
    def outputs(self) -> dict[str, str]:
        return outputs_of(self._stack or {})

    def to_dict(self) -> dict[str, Any]:
        resources = [{"name": name, "type": each["Type"]} for name, each in self._resources.items()]
        return {
            "stack": self.name,
            "account": self._account_id,
            "region": self._region,
            "action": self.action,
            "resources": resources,
            "diff": self._diff,
            "deployed": self.deployed,
            "outputs": self.outputs,
        }

    def __str__(self) -> str:
        stack = f"stack {self.name} in account {self._account_id}, {self._region}"
        if self.deployed or self.action == "none":
            return (
                f"The {stack}, is up to date.\n{text.facts_as_text(self.outputs)}\n"
                "Attach LauncherPolicyArn to whoever launches jobs, then check with:\n"
                f"  gbdtlaunch doctor {self._place} --region {self._region}"
            )
        if self.action == "update":
            return "\n".join([f"Update the {stack}:", *self._diff])
        rows = [
            (f"  {name}", each["Type"], _PURPOSES[name]) for name, each in self._resources.items()
        ]
        retry = ", in place of an attempt that failed" if self._stack else ""
        return f"Create the {stack}{retry}:\n{text.columns(rows)}"


class _TemplateLoader(yaml.SafeLoader):
    """Reads CloudFormation's short forms, such as `!Ref`, as mappings of one key."""


def _construct_short_form(loader: yaml.SafeLoader, name: str, node: yaml.Node) -> dict[str, Any]:
    if isinstance(node, yaml.SequenceNode):
        return {name: loader.construct_sequence(node)}
    if isinstance(node, yaml.MappingNode):
        return {name: loader.construct_mapping(node)}
    return {name: node.value}


_TemplateLoader.add_multi_constructor("!", _construct_short_form)


def _parse(body: str) -> dict[str, Any]:
    return dict(yaml.load(body, _TemplateLoader))
