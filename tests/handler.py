"""Send rows to an exported archive's own code, in a process that cannot import gbdtlaunch."""

import base64
import json
import subprocess
import sys
import tarfile
import tempfile
from contextlib import contextmanager

from gbdtlaunch.runtime.util.xgboost_version import XGBOOST_VERSION
from tests.support import REPOSITORY

# `export` refuses AWS's images for a model from a newer XGBoost than theirs. A user then names an
# image of their own, and so do the tests. None stands for the default image.
OWN_IMAGE = "123456789012.dkr.ecr.us-east-1.amazonaws.com/own:2026-01"
IMAGE = OWN_IMAGE if XGBOOST_VERSION > (3, 2) else None


@contextmanager
def handler():
    """Gives `answer(archive, rows)`. Every archive is served with the first one's code."""
    command = [sys.executable, "-I", REPOSITORY / "tests/models/serving/host.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as root,
        subprocess.Popen(command, env={"OMP_NUM_THREADS": "1"}, **pipes) as host,
    ):

        def answer(archive, rows):
            with tarfile.open(archive) as members:
                members.extractall(folder := tempfile.mkdtemp(dir=root), filter="data")
            body = base64.b64encode(json.dumps(rows, default=str).encode()).decode()
            request = {"folder": folder, "body": body, "content_type": None, "accept": None}
            print(json.dumps(request), file=host.stdin, flush=True)
            status, _, text = json.loads(host.stdout.readline())
            assert status == 200, text
            return json.loads(text)["predictions"]

        yield answer
