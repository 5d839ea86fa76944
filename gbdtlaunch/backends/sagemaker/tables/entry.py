"""The container's entry point: unpack gbdtlaunch and its wheels, and run the table job.

This file is uploaded on its own. Any Python 3 must be able to run it as far as the version check.
"""

import os
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

PYTHON = (3, 12)  # the version that the wheels are for
ARCHIVE, WHEEL_LIST = "sourcedir.tar.gz", "wheels.txt"
_HOST = "gbdtlaunch.backends.sagemaker.tables.host"


def main() -> None:
    code = Path(__file__).parent
    root, wheels = code.parents[2], code.with_name("wheels")  # the root is /opt/ml
    if sys.version_info[:2] != PYTHON:
        reason = f"the image has Python {sys.version.split()[0]}, and the job needs "
        reason += f"{PYTHON[0]}.{PYTHON[1]}. Leave out --image-version."
        (root / "output/failure").write_text(reason)
        sys.exit(reason)
    scratch = Path(tempfile.mkdtemp(prefix="gbdtlaunch-"))
    site = scratch / "site"
    with tarfile.open(code / ARCHIVE) as archive:
        archive.extractall(site, filter="data")
    for name in (wheels / WHEEL_LIST).read_text().split():
        with zipfile.ZipFile(wheels / name) as wheel:
            wheel.extractall(site)
    paths = filter(None, [str(site), os.environ.get("PYTHONPATH")])
    os.environ.update(PYTHONPATH=os.pathsep.join(paths), GBDTLAUNCH_HOME=str(scratch / "home"))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # every worker would compile it all again
    os.chdir(site)
    os.execv(sys.executable, [sys.executable, "-m", _HOST, str(root)])


if __name__ == "__main__":
    main()
