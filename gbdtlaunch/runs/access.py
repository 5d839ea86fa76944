"""Where a command looks for runs besides the workspace, by its options and the config."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from ..backends import store_root
from ..common.aws import Account, aws_errors_as_refused
from ..config.file import LOCAL_CONFIGS
from ..config.options import check_names, gather, spec_of
from ..store.workspace_store import Access

_CLUSTER_KEYS = ("stack", "profile", "region", "kms_key")


class Where(TypedDict, total=False):
    """The keywords that say which store has a run, and how to reach it."""

    to: str | os.PathLike[str] | None
    stack: str | None
    profile: str | None
    region: str | None
    config: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] | None


STORE_OPTIONS = tuple(Where.__annotations__)


def checked(where: Where) -> Where:
    """Refuse a misspelt keyword."""
    check_names(where, STORE_OPTIONS)
    return where


def access_of(options: Mapping[str, Any]) -> Access:
    """Only the keys that name a store are checked, as a config may suit only another command."""
    given = {name: options.get(name) for name in (*STORE_OPTIONS, "kms_key", "set")}
    if given["config"] is None:
        given["config"] = list(filter(os.path.isfile, LOCAL_CONFIGS))[:1]
    layer = gather(given)
    to = given["to"] if given["stack"] else layer["data"].get("to")  # a flag outranks the config
    cluster = {name: layer.get("cluster", {}).get(name) for name in _CLUSTER_KEYS}
    spec = spec_of({"data": {"to": to}, "cluster": cluster})

    def root(account: Account) -> str | None:
        with aws_errors_as_refused():
            return store_root(spec, account)

    return Access(spec.cluster.profile, spec.cluster.region, spec.cluster.kms_key, root)
