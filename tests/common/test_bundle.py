import io
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from gbdtlaunch.common.bundle import Bundle

SOURCES = {
    "__init__.py": "from .version import NUMBER",
    "version.py": "NUMBER = 1",
    "main.py": """
from typing import TYPE_CHECKING
from . import sibling
from .deep.deeper import leaf
from .tools import helper
if TYPE_CHECKING:
    from . import typed
else:
    from . import untyped
def total():
    from .plain.lazy import VALUE
    return sibling.VALUE + leaf.VALUE + helper() + untyped.VALUE + VALUE
""",
    "sibling.py": "VALUE = 1",
    "deep/__init__.py": "from . import registered",
    "deep/registered.py": "",
    "deep/deeper/__init__.py": "",
    "deep/deeper/leaf.py": "from ... import NUMBER\nVALUE = 10 * NUMBER",
    "tools/__init__.py": "from .inner import helper",
    "tools/inner.py": "def helper(): return 100",
    "untyped.py": "VALUE = 1000",
    "plain/lazy.py": "VALUE = 10000",  # in a folder with no __init__.py
    "typed.py": "",
    "unused/__init__.py": "",
}


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "site/toy_package"
    for name, source in SOURCES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    monkeypatch.syspath_prepend(folder.parent)
    return folder


def test_a_package_is_bundled_with_all_its_subpackages(package):
    (package / "stale.pyc").touch()
    files = Bundle.of_package("toy_package", renamed="shipped").files
    assert files == {f"shipped/{name}": source.encode() for name, source in SOURCES.items()}


def test_a_module_runs_from_the_bundle_of_its_imports(package, tmp_path):
    bundle = Bundle.of_imports("toy_package.main", renamed="shipped")
    needed = SOURCES.keys() - {"typed.py", "unused/__init__.py"}
    assert bundle.files.keys() == {f"shipped/{name}" for name in needed}
    with tarfile.open(fileobj=io.BytesIO(bundle.tar_gz())) as archive:
        archive.extractall(tmp_path / "host", filter="data")
    command = [sys.executable, "-S", "-c", "from shipped.main import total; print(total())"]
    assert subprocess.check_output(command, cwd=tmp_path / "host", env={}) == b"11111\n"


def test_an_import_by_its_absolute_name_is_followed(package):
    (package / "main.py").write_text("import json, toy_package.sibling")
    assert "toy_package/sibling.py" in Bundle.of_imports("toy_package.main").files


def test_archives_depend_only_on_names_and_content(package):
    first = Bundle.of_package("toy_package")
    for path in package.rglob("*.py"):
        os.utime(path, (5, 5))
        path.chmod(0o700)
    second = Bundle(dict(reversed(Bundle.of_package("toy_package").files.items())))
    assert (first.tar_gz(), first.zip()) == (second.tar_gz(), second.zip())
    assert first.tar_gz()[4:8] == bytes(4)  # gzip's own timestamp
    with zipfile.ZipFile(io.BytesIO(first.zip())) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == first.files
        assert {member.date_time[0] for member in archive.infolist()} == {1980}


def test_the_digest_changes_when_a_nested_module_is_edited_or_moved(package):
    digests = [Bundle.of_package("toy_package").digest()]
    leaf = package / "deep/deeper/leaf.py"
    leaf.write_text("VALUE = 2")
    digests.append(Bundle.of_package("toy_package").digest())
    leaf.rename(Path(leaf.parent, "leaves.py"))
    digests.append(Bundle.of_package("toy_package").digest())
    assert len(set(digests)) == 3


def test_a_package_that_is_not_installed_is_named():
    with pytest.raises(ModuleNotFoundError, match="no_such_package"):
        Bundle.of_package("no_such_package")
