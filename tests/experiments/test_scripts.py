"""The experiments take too long to run here, so a renaming could break them unseen."""

import ast
import re
from importlib import import_module
from importlib.util import find_spec

from tests.support import REPOSITORY

FOLDER = REPOSITORY / "experiments"
SCRIPTS = {path: path.read_text() for path in sorted(FOLDER.rglob("*.py"))}


def test_every_name_that_an_experiment_imports_from_the_project_exists():
    imported = {
        (node.module, alias.name)
        for source in SCRIPTS.values()
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ImportFrom)
        and node.module.partition(".")[0] in ("gbdtlaunch", "tests", "experiments")
        for alias in node.names
    }
    assert {module.partition(".")[0] for module, _ in imported} >= {"gbdtlaunch", "experiments"}
    for module, name in sorted(imported):
        assert hasattr(import_module(module), name) or find_spec(f"{module}.{name}"), (module, name)


def test_every_script_that_an_experiment_starts_exists():
    started = {
        name for text in SCRIPTS.values() for name in re.findall(r'script\(\s*"(.+?)"', text)
    }
    assert started
    assert not [name for name in started if FOLDER / f"{name.replace('.', '/')}.py" not in SCRIPTS]


def test_the_index_links_to_every_script_and_to_nothing_that_is_gone():
    links = re.findall(r"\]\(([^)#]+)", (FOLDER / "README.md").read_text())
    linked = {(FOLDER / link).resolve() for link in links}
    assert all(path.exists() for path in linked)
    assert linked >= {path.resolve() for path in SCRIPTS}
