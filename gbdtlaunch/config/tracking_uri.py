"""The address of an MLflow tracking server, and the credentials that may be written in it."""

import re
from urllib.parse import unquote, urlsplit

from ..common.errors import Refused

# The partitions are those that AWS's plugin for MLflow can reach.
_ARN = re.compile(
    r"arn:aws(-us-gov)?:sagemaker:[a-z0-9-]+:\d{12}:mlflow-(tracking-server|app)/[\w-]+"
)
# The user and password of each URI. They stay out of the spec, so that nothing can store them.
_credentials: dict[str, tuple[str, str]] = {}


def is_arn(uri: str) -> bool:
    return uri.startswith("arn:")


def credentials_for(uri: str) -> tuple[str, str] | None:
    """The user and password that this process was given in the URI, if any."""
    return _credentials.get(uri)


def read_tracking_uri(given: str) -> str:
    """Check a URI, and return it without its user and password.

    It raises Refused itself, since the message for a ValueError would quote the password.
    """
    if _ARN.fullmatch(given):
        return given
    try:
        parts = urlsplit(given)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"\s", given):
        cause = "it must be an http:// or https:// address, or the ARN of SageMaker's MLflow"
        remedy = "Give one such as http://localhost:5000, where `mlflow server` listens."
        raise Refused(cause, "--mlflow", remedy)
    if re.search("[?#@]", parts.path) or parts.query or parts.fragment:
        cause = "the server's address must have no ?, # or @ after its host"
        remedy = "Percent-encode a password, or set MLFLOW_TRACKING_TOKEN for a token."
        raise Refused(cause, "--mlflow", remedy)
    uri = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    if parts.username or parts.password:
        _credentials[uri] = unquote(parts.username or ""), unquote(parts.password or "")
    return uri
