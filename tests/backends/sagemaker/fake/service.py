"""SageMaker, Athena, Pricing and Service Quotas over HTTP, in front of moto's Logs and CloudWatch.

Every listing comes in small pages, some of them empty, as the real ones may.
"""

import json
import threading
import urllib.error
import urllib.request
from collections import Counter
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .athena import Athena
from .errors import ApiError
from .hosting import Containers, Hosting
from .job import Faults, Job, split_uri
from .rules import violations

PAGE = 2
LOG_PAGE = 50
VOLUME_QUOTA = "Size of EBS volume for a training job instance"


def page_of(items, request, member):
    start = int(request.get("NextToken", 0))
    more = {"NextToken": str(start + PAGE)} if start + PAGE < len(items) else {}
    return {member: items[start : start + PAGE], **more}


class FakeAws:
    def __init__(self, moto_url, clients):
        self._moto_url, self._clients = moto_url, clients
        self._lock = threading.Lock()
        self.jobs, self._containers = {}, Containers()
        self.reset()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def reset(self):
        for job in self.jobs.values():
            job.stopping.set()
            job.join()
        self.jobs = {}
        self.hosting = Hosting(self._clients, self._containers)
        self.athena = Athena(self._clients["s3"])
        self.calls = Counter()
        self.faults, self.faults_by_count = Faults(), {}
        self.throttled = Counter()  # how many more calls of an operation are throttled
        self.denied = set()
        self.expired_keys = set()  # access key ids
        self.lost_answers = 0  # creates that land, and answer 500
        self.prices = {"ml.m5.xlarge": "0.2500000000"}
        self.quota, self.used_by_others, self.most_used = 20, 0, 0
        self.volume_quota = 1024
        self.valueless_quotas = set()  # names that are listed with an error in place of a value
        self.refused_counts = set()
        self.studio_roles = {}  # by the name of a notebook instance, user profile or domain

    def close(self):
        self.reset()
        self._containers.close()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, operation, request, headers):
        self.calls[operation] += 1
        if any(f"Credential={key}/" in headers["Authorization"] for key in self.expired_keys):
            message = "The security token included in the request is expired"
            raise ApiError("ExpiredTokenException", message)
        if self.throttled[operation] > 0:
            self.throttled[operation] -= 1
            raise ApiError("ThrottlingException", "Rate exceeded")
        if operation in self.denied:
            raise ApiError("AccessDeniedException", f"not authorized to perform {operation}")
        if operation in ("DescribeLogStreams", "GetLogEvents", "GetMetricData"):
            return getattr(self, operation)(request, lambda body: self._ask_moto(body, headers))
        with self._lock:
            if hasattr(Athena, operation):
                return getattr(self.athena, operation)(request)
            if hasattr(Hosting, operation):
                return self.hosting.answer(operation, request)
            return getattr(self, operation)(request)

    def CreateTrainingJob(self, request):
        name, count = request["TrainingJobName"], request["ResourceConfig"]["InstanceCount"]
        for rule in violations(request):
            raise ApiError("ValidationException", f"1 validation error detected: {rule}")
        if count in self.refused_counts:
            raise ApiError("ValidationException", f"Could not assume role {request['RoleArn']}")
        used = self.used_by_others + sum(len(j.hosts) for j in self.jobs.values() if j.is_active)
        if used + count > self.quota:
            raise ApiError(
                "ResourceLimitExceeded",
                f"The account-level service limit 'ml.m5.xlarge for training job usage' is "
                f"{self.quota} Instances, with current utilization of {used} Instances and a "
                f"request delta of {count} Instances.",
            )
        resources = request["ResourceConfig"]
        has_own_disk = resources["InstanceType"].split(".")[1] in ("g4dn", "g5")
        if resources["VolumeSizeInGB"] > self.volume_quota and not has_own_disk:
            raise ApiError(
                "ResourceLimitExceeded",
                f"The account-level service limit '{VOLUME_QUOTA}' is {self.volume_quota} GBs, "
                f"with total requested utilization of {resources['VolumeSizeInGB']} GBs.",
            )
        if name in self.jobs:
            raise ApiError("ResourceInUse", "Training job names must be unique within an account")
        for channel in request["InputDataConfig"]:
            bucket, prefix = split_uri(uri := channel["DataSource"]["S3DataSource"]["S3Uri"])
            if not self._clients["s3"].list_objects_v2(Bucket=bucket, Prefix=prefix)["KeyCount"]:
                raise ApiError("ValidationException", f"No S3 objects found under S3 URL {uri}")
        self.most_used = max(self.most_used, used + count)
        faults = replace(self.faults_by_count.get(count, self.faults))
        self.jobs[name] = job = Job(request, self._clients, faults)
        job.start()
        if self.lost_answers:
            self.lost_answers -= 1
            raise ApiError("InternalFailure", "", 500)
        return {"TrainingJobArn": job.describe()["TrainingJobArn"]}

    def _job(self, request):
        if request["TrainingJobName"] not in self.jobs:
            raise ApiError("ValidationException", "Requested resource not found.")
        return self.jobs[request["TrainingJobName"]]

    def DescribeTrainingJob(self, request):
        return self._job(request).describe()

    def StopTrainingJob(self, request):
        if not (job := self._job(request)).is_active:
            raise ApiError("ValidationException", "The training job is in status Completed.")
        job.stop()
        return {}

    def ListTrainingJobs(self, request):
        keys = ("TrainingJobName", "TrainingJobArn", "CreationTime", "TrainingJobStatus")
        jobs = [
            job.describe() for name, job in self.jobs.items() if request["NameContains"] in name
        ]
        return page_of(
            [{key: job[key] for key in keys} for job in jobs], request, "TrainingJobSummaries"
        )

    def DescribeNotebookInstance(self, request):
        return {"RoleArn": self._studio_role(request["NotebookInstanceName"])}

    def DescribeUserProfile(self, request):
        role = self._studio_role(request["UserProfileName"])
        return {"UserSettings": {"ExecutionRole": role}} if role else {}

    def DescribeDomain(self, request):
        return {"DefaultUserSettings": {"ExecutionRole": self._studio_role(request["DomainId"])}}

    def _studio_role(self, name):
        if name not in self.studio_roles:
            raise ApiError("ResourceNotFound", f"{name} does not exist")
        return self.studio_roles[name]

    def GetProducts(self, request):
        terms = {term["Field"]: term["Value"] for term in request["Filters"]}
        kind = terms["instanceName"]
        uses = {"Host": "9", "Notebk": "8", "SpotTrain": "7", "Train": self.prices.get(kind)}
        products = [
            {
                "product": {"attributes": {"usagetype": f"USE1-{use}:{kind}"}},
                "terms": {
                    "OnDemand": {"A": {"priceDimensions": {"B": {"pricePerUnit": {"USD": usd}}}}}
                },
            }
            for use, usd in uses.items()
            if usd
        ]
        return page_of([json.dumps(product) for product in products], request, "PriceList")

    def ListServiceQuotas(self, request):
        kinds = ("ml.c5.xlarge", "ml.g5.xlarge", "ml.m5.xlarge", "ml.m6i.xlarge")
        names = [f"{kind} for {spot}training job usage" for kind in kinds for spot in ("", "spot ")]
        return self._quotas(dict.fromkeys(names, self.quota), request)

    def _quotas(self, values, request):
        error = {"ErrorReason": {"ErrorCode": "SERVICE_QUOTA_NOT_AVAILABLE_ERROR"}}
        quotas = [
            {"QuotaName": name} | (error if name in self.valueless_quotas else {"Value": value})
            for name, value in values.items()
        ]
        return page_of(quotas, request, "Quotas")

    def ListAWSDefaultServiceQuotas(self, request):
        defaults = {
            "ml.m5.xlarge for training job usage": 0,
            "ml.r5.xlarge for training job usage": 0,
            "Number of instances across all training jobs": 30,
            "Longest run time for a training job": 432_000,
            VOLUME_QUOTA: self.volume_quota,
        }
        return self._quotas(defaults, request)

    def DescribeLogStreams(self, request, ask):
        return ask(request | {"limit": PAGE})

    def GetLogEvents(self, request, ask):
        token = request.get("nextToken", "")
        if not token:  # an empty page that is not the end
            return {"events": [], "nextForwardToken": "start", "nextBackwardToken": "start"}
        if token == "start":
            del request["nextToken"]
        return ask(request | {"limit": LOG_PAGE})

    def GetMetricData(self, request, ask):
        """One point on each page, so that results must be merged by id."""
        whole = ask({key: value for key, value in request.items() if key != "NextToken"})
        points = [
            result | {"Timestamps": [moment], "Values": [value]}
            for result in whole["MetricDataResults"]
            for moment, value in zip(result["Timestamps"], result["Values"], strict=True)
        ]
        return page_of(points, request, "MetricDataResults")

    def _ask_moto(self, body, headers):
        kept = {k: v for k, v in headers.items() if k.lower() not in ("host", "content-length")}
        request = urllib.request.Request(self._moto_url, json.dumps(body).encode(), kept)
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except urllib.error.HTTPError as error:
            said = json.load(error)
            raise ApiError(said["__type"], said.get("message", "")) from None


def _handler(fake):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            operation, request = self._read()
            try:
                status, body = 200, fake.answer(operation, request, self.headers)
            except ApiError as error:
                status, body = error.status, error.body
            if status == 200 and operation == "InvokeEndpoint":
                content, kind = body["Body"], body["ContentType"]
            else:
                content, kind = json.dumps(body).encode(), "application/x-amz-json-1.1"
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST

        def _read(self):
            """Athena's calls and InvokeEndpoint are REST. The others are named in a header."""
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            if target := self.headers["X-Amz-Target"]:
                return target.rpartition(".")[2], json.loads(body)
            if self.path == "/query-executions":
                return "StartQueryExecution", json.loads(body)
            if self.path.startswith("/query-executions/"):
                verb = "Stop" if self.path.endswith("/stop") else "Get"
                return f"{verb}QueryExecution", {"QueryExecutionId": self.path.split("/")[2]}
            kinds = {"ContentType": self.headers["Content-Type"], "Accept": self.headers["Accept"]}
            name = self.path.split("/")[2]
            return "InvokeEndpoint", {"EndpointName": name, "Body": body, **kinds}

        def log_message(self, *_):
            pass

    return Handler
