"""MinIO on loopback, for tests of races: moto checks a condition and writes in separate steps."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.hosts import free_port
from tests.support import REPOSITORY, eventually

KEY = "not-a-secret"


@dataclass
class Bucket:
    endpoint: str
    s3: Any  # a boto3 client
    name: str

    @property
    def root(self) -> str:
        return f"s3://{self.name}"

    @property
    def environment(self) -> dict[str, str]:
        """The variables that send a process's S3 requests here."""
        return {
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": KEY,
        }

    def keys(self, prefix: str = "") -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [key for key in pages.search("Contents[].Key") if key]


@dataclass
class Server:
    endpoint: str
    s3: Any

    def new_bucket(self) -> Bucket:
        name = f"team-{secrets.token_hex(4)}"
        self.s3.create_bucket(Bucket=name)
        return Bucket(self.endpoint, self.s3, name)


@contextmanager
def serving(folder: Path) -> Iterator[Server]:
    """Run MinIO, with its data in `folder`, until the block ends."""
    places = os.pathsep.join([str(REPOSITORY / ".venv-minio/bin"), os.environ["PATH"]])
    if not (program := shutil.which("minio", path=places)):
        raise RuntimeError("MinIO is not installed. Run `make .venv-minio/ready`.")
    address = f"127.0.0.1:{free_port('127.0.0.1')}"
    settings = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    s3 = boto3.Session(KEY, KEY, region_name="us-east-1").client(
        "s3", endpoint_url=f"http://{address}", config=Config(retries={"total_max_attempts": 1})
    )
    command = [program, "server", "--quiet", "--address", address, str(folder / "data")]
    server = subprocess.Popen(command, env=settings, stdout=subprocess.DEVNULL)

    def is_up() -> bool:
        assert server.poll() is None, "MinIO did not start"
        try:
            s3.list_buckets()
        except (BotoCoreError, ClientError):
            return False
        return True

    try:
        eventually(is_up)
        yield Server(f"http://{address}", s3)
    finally:
        server.kill()
        server.wait()


@pytest.fixture(scope="session")
def _minio_server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def minio(_minio_server, _servers, monkeypatch):
    """An empty Bucket in MinIO, for this process and its children. moto answers for STS."""
    bucket = _minio_server.new_bucket()
    endpoints, _, _ = _servers
    for name, value in (endpoints | bucket.environment).items():
        monkeypatch.setenv(name, value)
    return bucket
