"""MinIO on loopback, for as long as a benchmark needs it."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bench import SCRATCH

BUCKET = "s3://benchmark"
KEY = "not-a-secret"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def minio() -> Iterator[tuple[str, Callable[[], None]]]:
    """Gives the endpoint, and a function that empties the bucket."""
    address = f"127.0.0.1:{free_port()}"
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

    def aws(*words: str) -> bool:
        return not subprocess.run(["aws", "s3", *words], capture_output=True).returncode

    def empty_bucket() -> None:
        if not aws("rm", "--recursive", BUCKET):
            raise RuntimeError("the bucket could not be emptied")

    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        server = subprocess.Popen(["minio", "server", "--quiet", "--address", address, folder])
        try:
            deadline = time.monotonic() + 60
            while not aws("mb", BUCKET):
                if time.monotonic() > deadline:
                    raise RuntimeError("MinIO did not start")
            yield f"http://{address}", empty_bucket
        finally:
            server.terminate()
            server.wait()
