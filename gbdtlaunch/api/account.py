"""What the API asks of an AWS account: checks, the stack, upload keys and deployment."""

from collections.abc import Mapping
from typing import Any

from ..backends.sagemaker.account.defaults import Defaults, with_upload_key
from ..backends.sagemaker.account.deployment import DEFAULT_STACK, Deployment, template
from ..backends.sagemaker.account.doctor import Checkup
from ..backends.sagemaker.serving.export import Export, export_model
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..config.options import build_spec
from ..config.spec import Spec

__all__ = [
    "Export",
    "check_account",
    "export_model",
    "plan_deployment",
    "template",
    "upload_target",
    "with_upload_key",
]


def check_account(options: Mapping[str, Any]) -> Checkup:
    checkup = Checkup(build_spec(options))
    announce(checkup.notices)
    return checkup


def plan_deployment(options: Mapping[str, Any]) -> Deployment:
    cluster = build_spec(options).cluster
    with aws_errors_as_refused():
        return Deployment(Account(cluster.profile, cluster.region), cluster.stack or DEFAULT_STACK)


def upload_target(spec: Spec, account: Account) -> tuple[str | None, str | None]:
    """The root that --to or --stack names, if any, and the KMS key for what is written there."""
    to, defaults = spec.data.to, Defaults(account, spec.cluster.stack)
    if spec.cluster.stack and not to:
        to = defaults.ready_root()
    return to, defaults.upload_key(spec.cluster, to)
