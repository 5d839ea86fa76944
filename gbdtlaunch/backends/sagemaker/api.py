"""Create, describe and stop a SageMaker training job, and interpret AWS's errors."""

import re
from typing import Any

from ...common.aws import Account, AwsError, translate_aws_errors
from ...common.errors import Refused
from ..base import Busy
from .request import JOB_PREFIX

_QUOTA_NUMBERS = re.compile(r" is (\d+) .*delta of (\d+)", re.DOTALL)
_REMEDIES = {
    "No S3 objects found": "Let the role list and read the bucket; see `gbdtlaunch doctor`.",
    "not assume role": "Let sagemaker.amazonaws.com assume the role; see `gbdtlaunch doctor`.",
}


class TrainingJob:
    def __init__(self, account: Account, name: str) -> None:
        self._account, self.name = account, name

    def _call(self, operation: str, **arguments: Any) -> Any:
        def call() -> Any:
            with translate_aws_errors(self.name):
                client = self._account.client("sagemaker", self._account.region)
                return getattr(client, operation)(**{"TrainingJobName": self.name, **arguments})

        return self._account.renewing(call)

    def create(self, request: dict[str, Any]) -> None:
        """CreateTrainingJob has no idempotency token, so the job's unique name serves as one.

        A retry whose first try landed fails: the name is taken, or the job itself fills the
        quota. So after any failure we look for the job.
        """
        try:
            self._call("create_training_job", **request)
        except AwsError as error:
            if error.code == "ResourceInUse" or (not error.is_denial and self.describe()):
                return
            if not error.answered:
                raise
            raise _refusal(error) from error

    def describe(self) -> dict[str, Any] | None:
        try:
            return dict(self._call("describe_training_job"))
        except AwsError as error:
            if error.code in ("ResourceNotFound", "ValidationException"):
                return None
            raise

    def stop(self) -> bool:
        """Return False if the job has ended, or was never created."""
        try:
            self._call("stop_training_job")
        except AwsError as error:
            if error.code not in ("ResourceNotFound", "ValidationException"):
                raise
            return False
        return True


def _refusal(error: AwsError) -> Refused:
    if error.code == "ResourceLimitExceeded":
        numbers = _QUOTA_NUMBERS.search(error.cause)
        if numbers and int(numbers[2]) <= int(numbers[1]):
            return Busy(error.cause, error.place, "Wait for other jobs to end, or raise the quota.")
        return Refused(error.cause, error.place, "Raise the quota in the Service Quotas console.")
    known = (remedy for sign, remedy in _REMEDIES.items() if sign in error.cause)
    return Refused(error.cause, error.place, next(known, error.remedy))


def locations_in_use(account: Account) -> list[str]:
    """The S3 locations that anyone's unfinished gbdtlaunch jobs in this region read or write."""
    with translate_aws_errors("SageMaker"):
        paginator = account.client("sagemaker", account.region).get_paginator("list_training_jobs")
        pages = paginator.paginate(NameContains=JOB_PREFIX, PaginationConfig={"PageSize": 100})
        unfinished = [
            job["TrainingJobName"]
            for job in pages.search("TrainingJobSummaries")
            if job["TrainingJobStatus"] in ("InProgress", "Stopping")
            and job["TrainingJobName"].startswith(JOB_PREFIX)
        ]
    locations = []
    for job in filter(None, (TrainingJob(account, name).describe() for name in unfinished)):
        locations.append(storage := job["OutputDataConfig"]["S3OutputPath"])
        if job["TrainingJobName"].startswith(f"{JOB_PREFIX}shard-"):  # its Dataset has no id yet
            locations.append(storage.rpartition("/runs/")[0] + "/datasets")
        locations += [c["DataSource"]["S3DataSource"]["S3Uri"] for c in job["InputDataConfig"]]
    return locations
