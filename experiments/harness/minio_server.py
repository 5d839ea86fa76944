"""MinIO on an address of our own, for as long as an experiment needs it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from experiments.harness.timing import SCRATCH
from tests.hosts import free_port

BUCKET = "s3://benchmark"
KEY = "not-a-secret"


@contextmanager
def minio(ip: str = "127.0.0.1") -> Iterator[tuple[str, Callable[[], None]]]:
    """Gives the endpoint, and a function that empties the bucket."""
    address = f"{ip}:{free_port(ip)}"
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID=KEY,
        AWS_SECRET_ACCESS_KEY=KEY,
        AWS_DEFAULT_REGION="us-east-1",
        AWS_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_ENDPOINT_URL=f"http://{address}",
        MINIO_ROOT_USER=KEY,
        MINIO_ROOT_PASSWORD=KEY,
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
    )

    def s5cmd(*words: str) -> bool:
        command = ["s5cmd", "--endpoint-url", f"http://{address}", *words]
        return not subprocess.run(command, capture_output=True).returncode

    def empty_bucket() -> None:
        if s5cmd("ls", f"{BUCKET}/*") and not s5cmd("rm", f"{BUCKET}/*"):
            raise RuntimeError("the bucket could not be emptied")

    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        server = subprocess.Popen(["minio", "server", "--quiet", "--address", address, folder])
        try:
            deadline = time.monotonic() + 60
            while not s5cmd("mb", BUCKET):
                if time.monotonic() > deadline:
                    raise RuntimeError("MinIO did not start")
            yield f"http://{address}", empty_bucket
        finally:
            server.terminate()
            server.wait()
