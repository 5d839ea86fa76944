"""Upload a table job's code: this machine's gbdtlaunch, and wheels of what the image lacks."""

import hashlib
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from ....common.bundle import Bundle
from ....common.console import log
from ....common.errors import Refused
from ....store import Storage, workspace
from . import entry

_PYTHON = "{}.{}".format(*entry.PYTHON)
# pip matches platform tags exactly, so list every glibc version up to the image's.
_PLATFORMS = ["manylinux2014_x86_64", *(f"manylinux_2_{n}_x86_64" for n in range(17, 35))]


def requirements() -> list[str]:
    """Pin this machine's versions, so that the job reads a table as this machine would."""
    names = "chardet", "polars", "pydantic", "sqlglot", "tzdata"
    return [f"{name}=={version(name)}" for name in names]


def wheels_name() -> str:
    """The wheels' prefix under the S3 root. Jobs that need the same wheels share it."""
    digest = hashlib.sha256(" ".join([_PYTHON, *requirements()]).encode()).hexdigest()
    return f"runs/wheels-{digest[:16]}"


def upload_code(target: Storage, code: Bundle) -> None:
    target.write(entry.ARCHIVE, code.tar_gz())
    target.write("entry.py", Path(entry.__file__).read_bytes())


def upload_wheels(target: Storage) -> None:
    """Upload the wheels unless they are there. Their list goes last, and marks them complete."""
    present = target.listing("")
    listed = (target.read(entry.WHEEL_LIST) or b"").decode().split()
    if listed and all(name in present for name in listed):
        return
    log.info("Fetching %s for the image, once for this bucket.", ", ".join(requirements()))
    with workspace.temporary() as folder:
        download_wheels(folder)
        wheels = sorted(folder.glob("*.whl"))
        for wheel in wheels:
            target.write(wheel.name, wheel.read_bytes())
    target.write(entry.WHEEL_LIST, "".join(f"{wheel.name}\n" for wheel in wheels).encode())


def download_wheels(folder: Path | str) -> None:
    """Use the user's own pip, so that the wheels come from the index that it is set to."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--no-input", "--only-binary=:all:", f"--python-version={_PYTHON}"]
    command += [f"--dest={folder}", *(f"--platform={each}" for each in _PLATFORMS)]
    done = subprocess.run([*command, *requirements()], capture_output=True, text=True)
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        raise Refused(
            f"pip could not fetch the wheels that the image lacks ({last_line})",
            " ".join(requirements()),
            "Check that `python -m pip` works here and reaches an index, or set PIP_FIND_LINKS "
            f"to a folder of wheels for Python {_PYTHON} on x86-64 Linux.",
        )
