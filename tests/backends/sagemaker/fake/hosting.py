"""SageMaker's models, endpoint configs and endpoints. The archive's own handler answers.

An endpoint changes state as it is described, so that no test depends on the clock.
"""

import base64
import hashlib
import io
import json
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from botocore.exceptions import ClientError

from ..policy import ACCOUNT, grants, role_policy
from .errors import ApiError
from .job import split_uri

HOST = Path(__file__).parents[3] / "models/serving/host.py"
MAX_BODY_BYTES = 6_291_456
DESCRIBES_PER_CHANGE = 3
NO_PING = (
    "The primary container for production variant AllTraffic did not pass the ping health check"
)


def invalid(message):
    return ApiError("ValidationException", message)


def arn(kind, name):
    return f"arn:aws:sagemaker:{ACCOUNT}:{kind}/{name.lower()}"


class Containers:
    """Unpacks archives and serves them. Those with the same code share a process, to save time."""

    def __init__(self):
        self._scratch, self._processes = tempfile.TemporaryDirectory(), {}

    def start(self, content):
        """Give a function that answers requests, or None if the model does not load."""
        folder = Path(self._scratch.name, hashlib.sha256(content).hexdigest())
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(folder, filter="data")
        code = tuple(path.read_bytes() for path in sorted(folder.rglob("*.py")))
        if code not in self._processes:
            self._processes[code] = subprocess.Popen(
                [sys.executable, "-IB", HOST], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        process = self._processes[code]

        def respond(body, content_type, accept):
            request = {"folder": str(folder), "body": base64.b64encode(body).decode()}
            request |= {"content_type": content_type, "accept": accept}
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        return None if respond(b"", None, None)[0] == 500 else respond

    def close(self):
        for process in self._processes.values():
            process.communicate()
        self._scratch.cleanup()


@dataclass
class HostingFaults:
    failed_starts: int = 0  # how many more fleets fail their health check
    gives_reason: bool = True  # a failed update may leave no FailureReason
    stale_describes: int = 0  # after each change starts, this many answers do not show it yet
    lost_answers: set = field(default_factory=set)  # operations that land once, and answer 500
    distortions: list = field(default_factory=list)  # for the next fleets: functions of a body
    quota: int = 20


@dataclass
class Endpoint:
    name: str
    config: str
    tags: list
    status: str = "Creating"
    pending: str | None = None
    instances: int = 0
    failure: str | None = None
    modified: int = 0
    describes_left: int = DESCRIBES_PER_CHANGE
    stale: list = field(default_factory=list)
    respond: object = None
    distort: object = None


class Hosting:
    def __init__(self, clients, containers):
        self._clients, self._containers = clients, containers
        self.models, self.configs, self.endpoints = {}, {}, {}
        self.faults = HostingFaults()
        self.violations = []  # what AWS allows, and warns against
        self._unseen_configs = set()

    def answer(self, operation, request):
        answer = getattr(self, operation)(request)
        if operation in self.faults.lost_answers:
            self.faults.lost_answers.remove(operation)
            raise ApiError("InternalFailure", "", 500)
        return answer

    def CreateModel(self, request):
        if (name := request["ModelName"]) in self.models:
            raise invalid(f'Cannot create already existing model "{arn("model", name)}".')
        if "ExecutionRoleArn" not in request:
            raise invalid("ExecutionRoleArn is required.")
        if self._archive(request) is None:
            uri = request["PrimaryContainer"]["ModelDataUrl"]
            raise invalid(f"Could not access model data at {uri}.")
        self.models[name] = request
        return {"ModelArn": arn("model", name)}

    def _archive(self, model):
        """The archive's bytes, if it exists and the model's role may read it."""
        bucket, key = split_uri(model["PrimaryContainer"]["ModelDataUrl"])
        try:
            policy = role_policy(self._clients["iam"], model["ExecutionRoleArn"])
            content = self._clients["s3"].get_object(Bucket=bucket, Key=key)["Body"].read()
        except ClientError:
            return None
        return content if grants(policy, "s3:GetObject", f"arn:aws:s3:::{bucket}/{key}") else None

    def CreateEndpointConfig(self, request):
        if (name := request["EndpointConfigName"]) in self.configs:
            raise invalid(f'Cannot create already existing endpoint configuration "{name}".')
        [variant] = request["ProductionVariants"]
        if variant.get("ModelName") not in self.models:
            raise invalid(f'Could not find model "{variant.get("ModelName")}".')
        if not {"InstanceType", "InitialInstanceCount"} <= variant.keys():
            raise invalid("A variant needs an instance type and a count.")
        if "KmsKeyId" in request and variant["InstanceType"].split(".")[1] in ("g4dn", "g5"):
            raise invalid("KmsKeyId is not supported for instances with NVMe storage.")
        self.configs[name] = request
        self._unseen_configs.add(name)
        return {"EndpointConfigArn": arn("endpoint-config", name)}

    def _config(self, name):
        """Reads are eventually consistent: the first use of a new config does not find it."""
        if name in self._unseen_configs or name not in self.configs:
            self._unseen_configs.discard(name)
            raise invalid(f'Could not find endpoint configuration "{name}".')
        return self.configs[name]

    def DescribeEndpointConfig(self, request):
        config = self._config(name := request["EndpointConfigName"])
        return config | {"EndpointConfigArn": arn("endpoint-config", name), "CreationTime": 0}

    def _check_quota(self, config):
        asked = self._config(config)["ProductionVariants"][0]["InitialInstanceCount"]
        used = sum(endpoint.instances for endpoint in self.endpoints.values())
        if used + asked > self.faults.quota:
            raise ApiError(
                "ResourceLimitExceeded",
                f"The account-level service limit 'ml.m5.large for endpoint usage' is "
                f"{self.faults.quota} Instances, with current utilization of {used} Instances and "
                f"a request delta of {asked} Instances.",
            )

    def CreateEndpoint(self, request):
        name, config = request["EndpointName"], request["EndpointConfigName"]
        if name.lower() in self.endpoints:
            raise invalid(f'Cannot create already existing endpoint "{arn("endpoint", name)}".')
        self._check_quota(config)
        endpoint = self.endpoints[name.lower()] = Endpoint(name, config, request.get("Tags", []))
        endpoint.stale = [None] * self.faults.stale_describes
        return {"EndpointArn": arn("endpoint", name)}

    def _endpoint(self, name):
        if name.lower() not in self.endpoints:
            raise invalid(f'Could not find endpoint "{name}".')
        return self.endpoints[name.lower()]

    def _idle_endpoint(self, name):
        if (endpoint := self._endpoint(name)).status in ("Creating", "Updating"):
            raise invalid(f'Cannot update in-progress endpoint "{arn("endpoint", name)}".')
        return endpoint

    def _begin(self, endpoint, status):
        endpoint.stale = [self._description(endpoint)] * self.faults.stale_describes
        endpoint.status, endpoint.describes_left = status, DESCRIBES_PER_CHANGE
        endpoint.failure, endpoint.modified = None, endpoint.modified + 1

    def UpdateEndpoint(self, request):
        endpoint = self._idle_endpoint(request["EndpointName"])
        if endpoint.status != "InService":
            raise invalid(f"Cannot update {endpoint.status.lower()} endpoint.")
        if (config := request["EndpointConfigName"]) == endpoint.config:
            raise invalid(f'Cannot update endpoint with the currently in use config "{config}".')
        self._config(endpoint.config)
        self._check_quota(config)
        self._begin(endpoint, "Updating")
        endpoint.pending = config
        return {"EndpointArn": arn("endpoint", endpoint.name)}

    def DeleteEndpoint(self, request):
        if (endpoint := self._idle_endpoint(request["EndpointName"])).status != "Deleting":
            self._begin(endpoint, "Deleting")
        return {}

    def DescribeEndpoint(self, request):
        endpoint = self._endpoint(name := request["EndpointName"])
        if endpoint.stale:
            if description := endpoint.stale.pop():
                return description
            raise invalid(f'Could not find endpoint "{name}".')
        endpoint.describes_left -= 1
        if endpoint.describes_left == 0:
            self._finish(endpoint)
        return self._description(self._endpoint(name))

    def _finish(self, endpoint):
        endpoint.modified += 1
        if endpoint.status == "Deleting":
            del self.endpoints[endpoint.name.lower()]
            return
        config, endpoint.pending = endpoint.pending or endpoint.config, None
        if respond := self._start_fleet(config):
            [variant] = self.configs[config]["ProductionVariants"]
            endpoint.status, endpoint.config, endpoint.respond = "InService", config, respond
            endpoint.instances = variant["InitialInstanceCount"]
            endpoint.distort = self.faults.distortions.pop(0) if self.faults.distortions else None
        else:  # a failed update ends in service, on the old config
            endpoint.status = "Failed" if endpoint.status == "Creating" else "InService"
            endpoint.failure = NO_PING if self.faults.gives_reason else None

    def _start_fleet(self, config):
        if self.faults.failed_starts:
            self.faults.failed_starts -= 1
            return None
        variants = self.configs.get(config, {}).get("ProductionVariants", [{}])
        if not (model := self.models.get(variants[0].get("ModelName"))):
            return None
        environment = model["PrimaryContainer"].get("Environment", {})
        finds_code = environment.get("SAGEMAKER_PROGRAM") == "inference.py"
        finds_code &= environment.get("SAGEMAKER_SUBMIT_DIRECTORY") == "/opt/ml/model/code"
        content = self._archive(model)
        return self._containers.start(content) if finds_code and content else None

    def _description(self, endpoint):
        variant = {"VariantName": "AllTraffic", "CurrentInstanceCount": endpoint.instances}
        optional = {
            "ProductionVariants": endpoint.instances and [variant],
            "PendingDeploymentSummary": endpoint.pending
            and {"EndpointConfigName": endpoint.pending},
            "FailureReason": endpoint.failure,
        }
        return {
            "EndpointName": endpoint.name,
            "EndpointArn": arn("endpoint", endpoint.name),
            "EndpointConfigName": endpoint.config,
            "EndpointStatus": endpoint.status,
            "CreationTime": 0,
            "LastModifiedTime": endpoint.modified,
        } | {key: value for key, value in optional.items() if value}

    def ListTags(self, request):
        """One tag on each page."""
        tags = self._endpoint(request["ResourceArn"].rpartition("/")[2]).tags
        start = int(request.get("NextToken", 0))
        more = {"NextToken": str(start + 1)} if start + 1 < len(tags) else {}
        return {"Tags": tags[start : start + 1], **more}

    def DeleteEndpointConfig(self, request):
        return self._delete(self.configs, request["EndpointConfigName"], "endpoint configuration")

    def DeleteModel(self, request):
        return self._delete(self.models, request["ModelName"], "model")

    def _delete(self, collection, name, kind):
        if collection.pop(name, None) is None:
            raise invalid(f'Could not find {kind} "{name}".')
        if any(name in (each.config, each.pending) for each in self.endpoints.values()):
            self.violations.append(f"the {kind} {name} was deleted while an endpoint used it")
        return {}

    def InvokeEndpoint(self, request):
        endpoint = self.endpoints.get((name := request["EndpointName"]).lower())
        is_up = endpoint and endpoint.status in ("InService", "Updating")
        if not is_up or endpoint.name != name:
            raise ApiError("ValidationError", f"Endpoint {name} of account 123456789012 not found.")
        if len(request["Body"]) > MAX_BODY_BYTES:
            raise ApiError("ValidationError", "The request body is too large.", 413)
        status, kind, body = endpoint.respond(
            request["Body"], request["ContentType"], request["Accept"]
        )
        if status != 200:
            message = f'Received error ({status}) from primary with message "{body[:2048]}".'
            raise ApiError("ModelError", message, 424)
        return {"ContentType": kind, "Body": (endpoint.distort or str)(body).encode()}
