"""Is this account ready to train? Each check reads, and says how to mend what it finds."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ..backends.sagemaker.images import image_for
from ..config.spec import Spec
from ..errors import Error, Refused, refuse
from .account import Account, AwsError, calling
from .instances import check_instance_type
from .prerequisites import DEFAULT_INSTANCE_TYPE, NEEDS_ROLE, NEEDS_ROOT, check_bucket
from .quotas import read_quotas
from .stack import read_stack, root_of


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "failed", "unknown"]
    detail: str
    remedy: str | None = None


class Checkup:
    def __init__(self, spec: Spec) -> None:
        self._spec, self._account = spec, Account(spec.cluster.profile, spec.cluster.region)
        self.findings = [_examine(check) for check in (self._credentials, self._region)]
        if self.passed:
            self.findings += map(_examine, (self._bucket, self._role, self._quota))

    @property
    def passed(self) -> bool:
        return all(finding.result != "failed" for finding in self.findings)

    def _credentials(self) -> str:
        with calling("credentials"):
            return str(self._account.client("sts", optional=True).get_caller_identity()["Arn"])

    def _region(self) -> str:
        image = image_for(self._spec.cluster.image_version, self._account.region)
        return f"{self._account.region}, with image {image.uri}"

    def _bucket(self) -> str:
        if not (root := root_of(self._account, self._spec.data.to, self._spec.cluster.stack)):
            raise Refused(*NEEDS_ROOT)
        check_bucket(self._account, root)
        return root

    def _role(self) -> str:
        cluster = self._spec.cluster
        role = cluster.role or (cluster.stack and read_stack(self._account, cluster.stack).role)
        if not role:
            raise Refused(*NEEDS_ROLE)
        with calling(role):
            found = self._account.client("iam").get_role(RoleName=role.rpartition("/")[2])["Role"]
        if found["Arn"] != role:
            raise Refused(f"this account's role is {found['Arn']}", role, "Give --role that ARN.")
        if "sagemaker.amazonaws.com" not in json.dumps(found["AssumeRolePolicyDocument"]):
            remedy = "Let sagemaker.amazonaws.com call sts:AssumeRole in its trust policy."
            raise Refused("SageMaker cannot assume the role", role, remedy)
        return role

    def _quota(self) -> str:
        cluster = self._spec.cluster
        check_instance_type(self._account, kind := cluster.instance_type or DEFAULT_INSTANCE_TYPE)
        quotas = read_quotas(self._account, kind, bool(cluster.spot))
        refuse(list(quotas.exceeded(cluster.instances, runtime_seconds=1)))
        if quotas.instances_at_once is None:
            raise Refused(f"no quota is listed for {kind}", kind, "Check that the region has it.")
        return f"{quotas.instances_at_once} x {kind} at once"

    def to_dict(self) -> dict[str, Any]:
        return {"passed": self.passed, "checks": [asdict(finding) for finding in self.findings]}

    def __str__(self) -> str:
        return "\n".join(
            f"{finding.result:<8}{finding.check:<13}{finding.detail}"
            + (f"\n{'':<21}{finding.remedy}" if finding.remedy else "")
            for finding in self.findings
        )


def _examine(check: Callable[[], str]) -> Finding:
    name = check.__name__.lstrip("_")
    try:
        return Finding(name, "ok", check())
    except Error as error:
        # Not being allowed to read a role or a quota does not keep a job from using it.
        unseen = name in ("role", "quota") and isinstance(error, AwsError) and error.is_denial
        detail = f"{error.place}: {error.cause}"
        return Finding(name, "unknown" if unseen else "failed", detail, error.remedy)
