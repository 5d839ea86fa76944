"""TLS for Dask's connections, as set in Dask's own configuration under `distributed.comm`."""

import os
from typing import Any

from ...common.errors import Refused

CLIENT_REMEDY = (
    "Give the tls:// address that `dask scheduler` prints, and set ca-file, client.cert and "
    "client.key under distributed.comm.tls in Dask's configuration."
)


def expects_tls(address: str) -> bool:
    from distributed import Security

    return address.startswith("tls://") or bool(Security().require_encryption)


def own_cluster_options() -> dict[str, Any]:
    """The arguments for `LocalCluster`. If Dask requires encryption, use it on loopback too."""
    from distributed import Security

    security = Security()
    if not security.require_encryption:
        return {"protocol": "tcp://"}
    for role in ("scheduler", "worker", "client"):
        try:
            fault = None if security.get_listen_args(role)["ssl_context"] else "it is not set"
        except OSError as error:
            fault = str(error)
        if fault:
            cause = f"Dask requires encryption, and has no certificate for the {role} ({fault})"
            remedy = "Set it and ca-file in Dask's configuration, or use --backend local."
            raise Refused(cause, f"distributed.comm.tls.{role}", remedy)
    return {"protocol": "tls://", "security": security}


def child_environment() -> dict[str, str]:
    """An environment that gives a child process our connection settings, even unsaved ones."""
    import dask.config
    import distributed  # noqa: F401  (importing it loads its defaults)

    inherited = {"distributed": {"comm": dask.config.get("distributed.comm")}}
    # Dask's own variables would outrank the inherited settings, which already include them.
    kept = {k: v for k, v in os.environ.items() if not k.startswith("DASK_DISTRIBUTED__COMM__")}
    return kept | {"DASK_INTERNAL_INHERIT_CONFIG": dask.config.serialize(inherited)}
