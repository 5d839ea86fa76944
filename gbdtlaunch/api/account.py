"""What the API asks of an AWS account: checks, the stack and deployment."""

from collections.abc import Mapping
from typing import Any

from ..backends.sagemaker.account.deployment import DEFAULT_STACK, Deployment, template
from ..backends.sagemaker.account.doctor import Checkup
from ..backends.sagemaker.serving.export import Export, export_model
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..config.options import build_spec

__all__ = [
    "Export",
    "check_account",
    "export_model",
    "plan_deployment",
    "template",
]


def check_account(options: Mapping[str, Any]) -> Checkup:
    checkup = Checkup(build_spec(options))
    announce(checkup.notices)
    return checkup


def plan_deployment(options: Mapping[str, Any]) -> Deployment:
    cluster = build_spec(options).cluster
    with aws_errors_as_refused():
        return Deployment(Account(cluster.profile, cluster.region), cluster.stack or DEFAULT_STACK)
