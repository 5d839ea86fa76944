"""moto and the fake on loopback, with the stack of infra/ deployed. boto3 is not modified."""

import urllib.request
from dataclasses import dataclass, field

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError

from gbdtlaunch.backends.sagemaker.scheduler import SageMakerScheduler
from gbdtlaunch.studies.sweep import queue
from tests.backends.sagemaker.fake.servers import serving
from tests.backends.sagemaker.fake.service import FakeAws
from tests.backends.sagemaker.policy import grants, needs
from tests.support import REPOSITORY

STACK = "gbdt"
WRITES = ("Put", "Create", "Upload", "Copy", "Complete", "Delete", "Abort", "Stop", "Update")


@dataclass
class Aws:
    fake: FakeAws
    clients: dict
    bucket: str
    role: str
    policy: dict
    calls: list = field(default_factory=list)  # the product's, in this process
    beyond_the_stack: bool = False  # the test uses resources that the policy does not cover
    enforced: dict | None = None  # a policy beyond which the product's calls are denied
    bucket_owners: dict = field(default_factory=dict)  # of buckets in other accounts

    @property
    def s3(self):
        return self.clients["s3"]

    @property
    def root(self):
        return f"s3://{self.bucket}"

    @property
    def job(self):
        [job] = self.fake.jobs.values()
        return job

    def keys(self, prefix=""):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [key for key in pages.search("Contents[].Key") if key]

    def key_of(self, uri):
        return uri.removeprefix(f"{self.root}/")

    def put(self, key, body=b"1,2\n"):
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body)

    def key_named(self, alias):
        """Make a KMS key with this alias, and give its ARN."""
        arn = self.clients["kms"].create_key()["KeyMetadata"]["Arn"]
        self.clients["kms"].create_alias(AliasName=alias, TargetKeyId=arn)
        return arn

    def writes(self):
        return [(name, arguments) for _, name, arguments in self.calls if name.startswith(WRITES)]


def denial(operation, code="AccessDenied"):
    error = {"Code": code, "Message": f"not authorized to perform {operation}"}
    return ClientError({"Error": error, "ResponseMetadata": {"HTTPStatusCode": 403}}, operation)


@pytest.fixture(scope="session")
def _servers():
    with serving() as servers:
        yield servers


@pytest.fixture
def aws(_servers, monkeypatch, tmp_path):
    """Every call that the product makes here must be one that the launcher policy allows."""
    endpoints, fake, clients = _servers
    reset = f"{endpoints['AWS_ENDPOINT_URL']}/moto-api/reset"
    urllib.request.urlopen(urllib.request.Request(reset, b"")).close()
    for name, url in endpoints.items():
        monkeypatch.setenv(name, url)
    monkeypatch.setattr(SageMakerScheduler, "poll_seconds", (0.2, 0.4))
    monkeypatch.setattr(queue, "BUSY_RETRY_SECONDS", 0.2)
    # The tests are outside Studio, wherever they run, unless they write this file.
    monkeypatch.setattr(
        "gbdtlaunch.backends.sagemaker.account.studio.METADATA", tmp_path / "metadata.json"
    )

    template = (REPOSITORY / "infra/gbdtlaunch.yaml").read_text()
    stacks = clients["cloudformation"]
    stacks.create_stack(StackName=STACK, TemplateBody=template, Capabilities=["CAPABILITY_IAM"])
    [stack] = stacks.describe_stacks(StackName=STACK)["Stacks"]
    outputs = {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}
    policy = clients["iam"].get_policy_version(
        PolicyArn=outputs["LauncherPolicyArn"], VersionId="v1"
    )
    aws = Aws(
        fake, clients, outputs["Bucket"], outputs["RoleArn"], policy["PolicyVersion"]["Document"]
    )

    call = BaseClient._make_api_call

    def recording(client, operation, arguments):
        if "gbdtlaunch" in (client.meta.config.user_agent_extra or ""):
            aws.calls.append((client.meta.service_model.service_name, operation, dict(arguments)))
            asked = needs(client.meta.service_model.service_name, operation, arguments, "*")
            if aws.enforced and not all(grants(aws.enforced, *need) for need in asked):
                raise denial(operation)
        return call(client, operation, arguments)

    send = BaseClient._make_request

    def checking_the_owner(client, operation, request, context):
        """moto ignores this header."""
        expected = request["headers"].get("x-amz-expected-bucket-owner")
        bucket = context.get("input_params", {}).get("Bucket")
        if expected and expected != aws.bucket_owners.get(bucket, "123456789012"):
            raise denial(operation.name, "403" if "Head" in operation.name else "AccessDenied")
        return send(client, operation, request, context)

    monkeypatch.setattr(BaseClient, "_make_api_call", recording)
    monkeypatch.setattr(BaseClient, "_make_request", checking_the_owner)
    yield aws
    fake.reset()
    needed = {need for each in aws.calls for need in needs(*each, stack["StackId"])}
    assert aws.beyond_the_stack or not [need for need in needed if not grants(aws.policy, *need)]
