import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support import REPOSITORY, write


@pytest.mark.slow
def test_the_wheel_installs_and_trains_outside_the_checkout(tmp_path):
    python = [sys.executable, "-m"]
    subprocess.run(
        [*python, "build", "--wheel", "--no-isolation", "-o", ".", REPOSITORY], check=True
    )
    [wheel] = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert "gbdtlaunch/py.typed" in names
    assert any(name.endswith("/LICENSE") for name in names)

    site = tmp_path / "site"
    subprocess.run(
        [*python, "pip", "install", "--no-index", "--no-deps", "-t", site, wheel], check=True
    )
    command = [site / "bin/gbdtlaunch", "setup", "--template"]
    template = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site)})
    assert template == (REPOSITORY / "infra/gbdtlaunch.yaml").read_bytes()

    (site / "gbdtlaunch/runtime/__init__.py").write_text("print('the installed copy')")
    command = [site / "bin/gbdtlaunch", "train", write("1,5\n0,6\n"), "--instances", "2"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(site)})
    [log] = Path(".gbdtlaunch").glob("runs/*/workers/1.log")
    assert "the installed copy" in log.read_text()
