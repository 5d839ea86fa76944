"""PostgreSQL on loopback: one server for all tests, which asks for a password."""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pytest

from tests.hosts import free_port
from tests.support import REPOSITORY, eventually

PASSWORD = "hunter2/%@secret"


@dataclass(frozen=True)
class Database:
    port: int
    name: str = "postgres"

    @property
    def url(self) -> str:
        return self.public_url.replace("@", f":{quote(PASSWORD, safe='')}@")

    @property
    def public_url(self) -> str:
        return f"postgresql://owner@127.0.0.1:{self.port}/{self.name}"

    def connect(self) -> Any:
        from adbc_driver_postgresql import dbapi

        return dbapi.connect(self.url, autocommit=True)

    def run(self, *statements: str) -> None:
        with self.connect() as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.executescript(statement)


def _programs() -> Path:
    places = os.pathsep.join([str(REPOSITORY / ".venv-postgres/bin"), os.environ["PATH"]])
    if not (initdb := shutil.which("initdb", path=places)):
        raise RuntimeError("PostgreSQL is not installed. Run `make .venv-postgres/ready`.")
    return Path(initdb).resolve().parent


@contextmanager
def serving() -> Iterator[Database]:
    """Run a server until the block ends. It will not run as root, so root lends it `nobody`."""
    from adbc_driver_manager import Error

    # Not under pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="gbdtlaunch-postgres-") as folder:
        how: dict[str, Any] = {"cwd": folder, "env": {"LC_ALL": "C"}, "stdout": subprocess.DEVNULL}
        programs = _programs()
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(folder, nobody.pw_uid, nobody.pw_gid)
            how |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)
        create = [
            "-D",
            "data",
            "-U",
            "owner",
            "--pwfile=password",
            "-A",
            "password",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run([programs / "initdb", *create], check=True, **how)
        database = Database(free_port("127.0.0.1"))
        listen = ["-D", "data", "-h", "127.0.0.1", "-p", str(database.port), "-k", "", "-F"]
        server = subprocess.Popen([programs / "postgres", *listen], stderr=how["stdout"], **how)

        def is_up() -> bool:
            assert server.poll() is None, "PostgreSQL did not start"
            with suppress(Error), database.connect():
                return True
            return False

        try:
            eventually(is_up)
            yield database
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


@pytest.fixture(scope="session")
def postgres_server():
    with serving() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty Database."""
    name = f"shop_{secrets.token_hex(4)}"
    postgres_server.run(f"CREATE DATABASE {name}")
    return replace(postgres_server, name=name)
