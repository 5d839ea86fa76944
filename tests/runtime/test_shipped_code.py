"""The code that is shipped into AWS's images runs on what the oldest of them has."""

import ast
import re
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

from gbdtlaunch.common.bundle import Bundle
from gbdtlaunch.models.serving import archive

IN_THE_IMAGE = {"numpy", "scipy", "pyarrow", "xgboost", *sys.stdlib_module_names} - {"tomllib"}
ALSO_ALLOWED = {
    "worker/shards/s3.py": {"boto3", "botocore"},  # only Dask's workers read S3 themselves
    "gbdtlaunch_serving/models/serving/handler.py": {"sagemaker_containers"},
    "worker/training/search/sampler.py": {"optuna"},  # shipped beside it
}
BUNDLES = {
    "runtime": lambda: Bundle.of_package("gbdtlaunch.runtime", renamed="worker"),
    "export": archive.code,
}


def imports(node):
    """Each imported module's name, with its leading dots, except for type checkers' imports."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield "." * node.level + (node.module or "")
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports(child)


def missing_imports(bundle):
    """Raises SyntaxError if a module needs a Python newer than 3.10."""
    modules = {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        for path in bundle.files
    }
    for path, source in bundle.files.items():
        libraries = IN_THE_IMAGE | ALSO_ALLOWED.get(path, set())
        for name in imports(ast.parse(source, path, feature_version=(3, 10))):
            try:
                absolute = resolve_name(name, ".".join(Path(path).parent.parts))
            except ImportError:  # it reaches above the bundle's package
                absolute = name
            if absolute not in modules and absolute.partition(".")[0] not in libraries:
                yield path, name


def missing_in_python_310(bundle, folder):
    """The attributes of standard modules and classes that are newer, by mypy's stubs."""
    for path, source in bundle.files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(source)
    command = [sys.executable, "-m", "mypy", "--python-version=3.10", "--no-site-packages"]
    command += ["--check-untyped-defs", "--ignore-missing-imports", "--cache-dir=/dev/null", "."]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout
    assert "source file" in output.splitlines()[-1], output
    return re.findall(r'(?m)^.*error: (?:Module|"type\[).* has no attribute .*', output)


@pytest.mark.parametrize("name", BUNDLES)
def test_shipped_code_imports_only_itself_and_what_the_image_has(name):
    assert not list(missing_imports(BUNDLES[name]()))


@pytest.mark.parametrize(
    "line", ["import polars", "from .absent import a", "from .. import b", "import gbdtlaunch"]
)
def test_an_import_that_the_image_cannot_satisfy_is_noticed(line):
    assert list(missing_imports(Bundle({"worker/job.py": f"def lazily(): {line}".encode()})))


@pytest.mark.slow
def test_shipped_code_uses_only_the_standard_library_of_python_310(tmp_path):
    everything = Bundle({"too_new.py": b"from datetime import UTC"})
    for build in BUNDLES.values():
        everything |= build()
    found = missing_in_python_310(everything, tmp_path / "shipped")
    assert [line.partition(":")[0] for line in found] == ["too_new.py"], found
