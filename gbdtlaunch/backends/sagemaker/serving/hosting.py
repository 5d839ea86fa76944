"""SageMaker's calls on an endpoint, each of which is safe to repeat."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.console import log
from ....common.errors import Refused

POLL_SECONDS = 5.0
# The tag that marks an endpoint as ours. Its value is the root that holds the endpoint's record.
ROOT_TAG = "gbdtlaunch-root"

IN_SERVICE, FAILED, DELETING = "InService", "Failed", "Deleting"
_CHANGING = {"Creating", "Updating", "SystemUpdating", "RollingBack", DELETING}
_LAGGING_POLLS = 6  # SageMaker's reads are eventually consistent, and may miss a recent write
_NAME = re.compile(r"[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?")
# SageMaker gives all of these the code ValidationException, so only the text tells them apart.
_ABSENT, _EXISTS, _IN_PROGRESS = "Could not find", "already existing", "in-progress endpoint"
NEEDS_POLICY = "Attach the stack's LauncherPolicyArn and DeployPolicyArn to your user or role."


class Request(NamedTuple):
    operation: str
    arguments: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        return {"operation": self.operation, "request": self.arguments}

    def __str__(self) -> str:
        return f"{self.operation}'s request:\n{json.dumps(self.arguments, indent=2)}"


def endpoint_deletion(name: str) -> Request:
    return Request("DeleteEndpoint", {"EndpointName": name})


def revision_deletion(name: str) -> list[Request]:
    return [
        Request("DeleteEndpointConfig", {"EndpointConfigName": name}),
        Request("DeleteModel", {"ModelName": name}),
    ]


@dataclass(frozen=True)
class Description:
    """The parts of DescribeEndpoint's answer that matter here."""

    name: str
    arn: str
    status: str
    config: str  # during an update, still the old one
    pending_config: str | None
    instances: int | None  # None until the first fleet is up
    failure: str | None
    modified: Any

    @property
    def is_changing(self) -> bool:
        return self.status in _CHANGING

    def serves(self, config: str) -> bool:
        """A failed update also ends InService, so the status alone does not show success."""
        return self.status == IN_SERVICE and self.config == config


class Hosting:
    """`sent` lists the requests that have changed something, or tried to."""

    def __init__(self, account: Account, name: str) -> None:
        if not _NAME.fullmatch(name):
            remedy = "Use up to 63 letters, digits and hyphens, with no hyphen at either end."
            raise Refused("SageMaker does not allow this name for an endpoint", repr(name), remedy)
        self.account, self.name = account, name
        self.sent: list[Request] = []

    def describe(self) -> Description | None:
        if not (found := self._read("DescribeEndpoint", EndpointName=self.name)):
            return None
        variants = found.get("ProductionVariants", [])
        return Description(
            found["EndpointName"],
            found["EndpointArn"],
            found["EndpointStatus"],
            found["EndpointConfigName"],
            found.get("PendingDeploymentSummary", {}).get("EndpointConfigName"),
            sum(each.get("CurrentInstanceCount", 0) for each in variants) or None,
            found.get("FailureReason"),
            found["LastModifiedTime"],
        )

    def root_of(self, endpoint: Description) -> str:
        """The root that holds an endpoint's record. Refuses one that gbdtlaunch did not deploy."""
        with self._explaining_errors():
            client = self.account.client("sagemaker", self.account.region)
            pages = client.get_paginator("list_tags").paginate(ResourceArn=endpoint.arn)
            tags = {tag["Key"]: tag["Value"] for tag in pages.search("Tags")}
        if ROOT_TAG not in tags:
            cause = "gbdtlaunch changes only endpoints that it deployed, and this is not one"
            raise Refused(cause, self.name, "Check the name, or delete it in SageMaker's console.")
        return str(tags[ROOT_TAG])

    def first_variant(self, config: str) -> dict[str, Any]:
        found = self._read("DescribeEndpointConfig", EndpointConfigName=config)
        return dict(found["ProductionVariants"][0]) if found else {}

    def wait(self) -> Description | None:
        """Wait until the endpoint has stopped changing, or is gone."""
        announced = None
        while (endpoint := self.describe()) and endpoint.is_changing:
            if endpoint.status != announced:
                announced = endpoint.status
                log.info("The endpoint %s is %s, which can take minutes.", self.name, announced)
            time.sleep(POLL_SECONDS)
        return endpoint

    def send(self, request: Request) -> None:
        """These calls have no idempotency token, so a repeat fails if its first try landed."""
        self.sent.append(request)
        is_deletion = request.operation.startswith("Delete")
        repeat = (_ABSENT,) if is_deletion else (_EXISTS, _IN_PROGRESS)
        for tries_left in reversed(range(_LAGGING_POLLS)):
            try:
                self._call("sagemaker", *request)
                return
            except AwsError as error:
                if _says(error, *repeat):
                    return
                if not (_says(error, _ABSENT) and tries_left):  # a new config is not yet visible
                    raise
            time.sleep(POLL_SECONDS)

    def change(self, request: Request) -> Description | None:
        """Create or update the endpoint, and wait for the outcome."""
        before = self.describe()
        self.send(request)
        for _ in range(_LAGGING_POLLS):  # a stale answer would look like an update that failed
            if self.describe() != before:
                break
            time.sleep(POLL_SECONDS)
        return self.wait()

    def delete(self) -> None:
        """SageMaker refuses to delete an endpoint that is changing, so wait before and after."""
        if self.wait():
            self.send(endpoint_deletion(self.name))
            while self.wait():
                time.sleep(POLL_SECONDS)

    def invoke(self, rows: list[dict[str, Any]]) -> bytes:
        kind = "application/json"
        arguments = {"EndpointName": self.name, "ContentType": kind, "Accept": kind}
        answer = self._call(
            "sagemaker-runtime", "InvokeEndpoint", arguments | {"Body": json.dumps(rows)}
        )
        with translate_aws_errors(self.name):
            return bytes(answer["Body"].read())

    def _read(self, operation: str, **arguments: Any) -> Any:
        try:
            return self._call("sagemaker", operation, arguments)
        except AwsError as error:
            if _says(error, _ABSENT):
                return None
            raise

    def _call(self, service: str, operation: str, arguments: dict[str, Any]) -> Any:
        from botocore import xform_name

        def call() -> Any:
            with self._explaining_errors():
                client = self.account.client(service, self.account.region)
                return getattr(client, xform_name(operation))(**arguments)

        return self.account.renewing(call)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            with translate_aws_errors(self.name):
                yield
        except AwsError as error:
            if not (remedy := _remedy(error)):
                raise
            raise AwsError(error.cause, error.place, remedy, error.code, error.answered) from error


def _says(error: AwsError, *phrases: str) -> bool:
    return error.code == "ValidationException" and any(each in error.cause for each in phrases)


def _remedy(error: AwsError) -> str | None:
    if error.is_denial:
        return NEEDS_POLICY
    if error.code == "ResourceLimitExceeded":
        return "Raise the quota in the Service Quotas console. An update runs both fleets at once."
    if _says(error, "Could not access model data"):
        return "Let the role read the archive, or give another --role or --out."
    return None
