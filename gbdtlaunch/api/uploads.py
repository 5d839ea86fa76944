"""Where a verb uploads to, and with which key."""

from ..backends.sagemaker.account.defaults import Defaults, with_upload_key
from ..common.aws import Account
from ..config.spec import Spec

__all__ = ["upload_target", "with_upload_key"]


def upload_target(spec: Spec, account: Account) -> tuple[str | None, str | None]:
    """The root that --to or --stack names, if any, and the KMS key for what is written there."""
    to, defaults = spec.data.to, Defaults(account, spec.cluster.stack)
    if spec.cluster.stack and not to:
        to = defaults.ready_root()
    return to, defaults.upload_key(spec.cluster, to)
