"""The account's limits on training jobs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ....common.aws import Account, translate_aws_errors
from ....common.errors import Problem
from .instances import InstanceType

_PER_JOB = "Maximum number of instances per {}training job"
_LONGEST = "Longest run time for a training job"
_VOLUME = "Size of EBS volume for a training job instance"
_ASK_FOR_MORE = "Ask for more in the Service Quotas console, under Amazon SageMaker."


@dataclass(frozen=True)
class Quotas:
    """The account's quotas, keyed by name because their codes differ between instance types."""

    values: dict[str, float | None]  # None where AWS lists a quota, and cannot give its value
    instance_type: str
    spot: bool

    @property
    def shared(self) -> list[str]:
        """The names of the quotas that all the account's running jobs count against."""
        spot = "spot " if self.spot else ""
        return [
            f"{self.instance_type} for {spot}training job usage",
            f"Number of instances across all {spot}training jobs",
        ]

    @property
    def _per_job(self) -> str:
        return _PER_JOB.format("spot " if self.spot else "")

    @property
    def relevant(self) -> list[str]:
        return [*self.shared, self._per_job, _LONGEST, _VOLUME]

    @property
    def instances_at_once(self) -> int | None:
        """How many instances of this type may run at once. None if its quota is unknown."""
        own, overall = map(self.values.get, self.shared)
        return None if own is None else int(own if overall is None else min(own, overall))

    def notices(self) -> Iterator[str]:
        for name in self.relevant:
            if name in self.values and self.values[name] is None:
                yield f"The quota {name!r} was not checked, as AWS gave no value for it."

    def exceeded(self, instances: int, runtime_seconds: int) -> Iterator[Problem]:
        for name in (*self.shared, self._per_job):
            yield from self._exceeded(name, instances)
        yield from self._exceeded(_LONGEST, runtime_seconds)

    def volume_exceeded(self, request: Mapping[str, Any]) -> Iterator[Problem]:
        """Check the size of the EBS volume, unless the type has a local disk and so gets none."""
        if not InstanceType(self.instance_type).has_fixed_disk:
            needed = request["ResourceConfig"]["VolumeSizeInGB"]
            remedy = f"Use more instances, so that each holds less. {_ASK_FOR_MORE}"
            yield from self._exceeded(_VOLUME, needed, " GB of disk", remedy)

    def _exceeded(
        self, name: str, needed: int, unit: str = "", remedy: str = _ASK_FOR_MORE
    ) -> Iterator[Problem]:
        if (allowed := self.values.get(name)) is not None and needed > allowed:
            cause = f"the account's quota is {allowed:g}, and the job needs {needed}{unit}"
            yield Problem(cause, f"quota {name!r}", remedy)


def read_quotas(account: Account, instance_type: str, spot: bool) -> Quotas:
    """Read the account's quotas, and AWS's defaults for any that it has never had set."""

    def listed(operation: str) -> dict[str, float | None]:
        client = account.client("service-quotas", account.region, optional=True)
        pages = client.get_paginator(operation).paginate(
            ServiceCode="sagemaker", PaginationConfig={"PageSize": 100}
        )
        return {quota["QuotaName"]: quota.get("Value") for quota in pages.search("Quotas")}

    with translate_aws_errors("Service Quotas"):
        quotas = Quotas(listed("list_service_quotas"), instance_type, spot)
        if not all(name in quotas.values for name in quotas.relevant):
            defaults = listed("list_aws_default_service_quotas")
            quotas = Quotas(defaults | quotas.values, instance_type, spot)
    return quotas
