"""The key that admits a process to the Dask cluster of one table job.

It reaches the hosts in the job's archive on S3, and is in no request, record or log.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

KEY_FILE = "cluster.pem"

_CLOCK_SKEW = timedelta(days=1)
_LIFETIME = timedelta(days=60)  # a job may wait 28 days for instances, and then run as long


def new_key(job: str) -> bytes:
    """A private key and its self-signed certificate, in PEM. The cluster trusts only this one."""
    from cryptography import x509  # only the launching machine has this
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, job)])
    certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - _CLOCK_SKEW,
        not_valid_after=now + _LIFETIME,
    ).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + certificate.public_bytes(pem)


def dask_settings(key_file: str) -> dict[str, Any]:
    """Dask settings that require both ends of every connection to hold the key."""
    roles = ("scheduler", "worker", "client")
    files = ["ca-file", *(f"{role}.{part}" for role in roles for part in ("cert", "key"))]
    settings: dict[str, Any] = {f"distributed.comm.tls.{name}": key_file for name in files}
    return settings | {"distributed.comm.require-encryption": True}
