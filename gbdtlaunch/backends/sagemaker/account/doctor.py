"""`doctor`: read-only checks that an account is ready to train, with a remedy for each fault."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ....common.aws import Account, AwsError, translate_aws_errors
from ....common.errors import Error, Refused, refuse
from ....config.spec import Spec
from ..images import image_for
from .defaults import Defaults
from .instances import DEFAULT_INSTANCE_TYPE, check_instance_type
from .quotas import read_quotas

_LAUNCH_CHECKS = "This check was skipped. SageMaker checks the quota when a job is launched."


@dataclass(frozen=True)
class Finding:
    check: str
    result: Literal["ok", "failed", "unknown"]
    detail: str
    remedy: str | None = None


class _Unknown(Error):
    """A check could not be made. Jobs may still run."""


class Checkup:
    def __init__(self, spec: Spec) -> None:
        self._spec, self._account = spec, Account(spec.cluster.profile, spec.cluster.region)
        self._defaults = Defaults(self._account, spec.cluster.stack)
        self.notices = self._defaults.notices
        self.findings = [_examine(check) for check in (self._credentials, self._region)]
        if self.passed:
            self.findings += map(_examine, (self._bucket, self._role, self._quota))

    @property
    def passed(self) -> bool:
        return all(finding.result != "failed" for finding in self.findings)

    def _credentials(self) -> str:
        return self._account.identity["Arn"]

    def _region(self) -> str:
        image = image_for(self._spec.cluster.image_version, self._account.region)
        return f"{self._account.region}, with image {image.uri}"

    def _bucket(self) -> str:
        root = self._spec.data.to or self._defaults.root()
        self._defaults.check_bucket(root)
        return root

    def _role(self) -> str:
        given, stack = self._spec.cluster.role, self._defaults.stack
        if not given and stack and stack.table_role:
            self._check_role(stack.table_role)
        return self._check_role(given or self._defaults.role())

    def _check_role(self, role: str) -> str:
        with translate_aws_errors(role):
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
        if quotas.instances_at_once is None and quotas.shared[0] in quotas.values:
            raise _Unknown(
                "AWS gave no value for it", f"quota {quotas.shared[0]!r}", _LAUNCH_CHECKS
            )
        if quotas.instances_at_once is None:
            raise Refused(f"no quota is listed for {kind}", kind, "Check that the region has it.")
        return f"{quotas.instances_at_once} x {kind} at once"

    def to_dict(self) -> dict[str, Any]:
        checks = [asdict(finding) for finding in self.findings]
        return {"passed": self.passed, "checks": checks, "notices": self.notices}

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
    except _Unknown as error:
        return Finding(name, "unknown", f"{error.place}: {error.cause}", error.remedy)
    except Error as error:
        # Not being allowed to read a role or a quota does not keep a job from using it.
        detail = f"{error.place}: {error.cause}"
        if name in ("role", "quota") and isinstance(error, AwsError) and error.is_denial:
            remedy = "This check was skipped. Jobs can run without that permission."
            return Finding(name, "unknown", detail, remedy)
        return Finding(name, "failed", detail, error.remedy)
