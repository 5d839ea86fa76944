"""What help(), a notebook and a type checker see of the verbs."""

import doctest
import inspect
import pydoc
import re

import pytest
from mypy import api as mypy

import gbdtlaunch
from gbdtlaunch.cli.main import build_app
from tests.support import REPOSITORY, learnable, refusal, write, write_table

VERBS = (
    "shard",
    "advise",
    "plan",
    "train",
    "sweep",
    "tune",
    "predict",
    "evaluate",
    "load",
    "resume",
    "replay",
    "report",
    "diff",
    "export",
)


def test_every_public_name_has_a_docstring():
    assert all(getattr(gbdtlaunch, name).__doc__ for name in gbdtlaunch.__all__)


@pytest.mark.parametrize("name", VERBS)
def test_help_describes_every_parameter_and_gives_an_example(name):
    verb = getattr(gbdtlaunch, name)
    shown = pydoc.render_doc(verb, renderer=pydoc.plaintext)
    assert "**options" not in shown
    assert f"gbdtlaunch.{name}(" in shown.partition("Example:")[2]
    described = re.findall(r"^    (\w+): ", inspect.getdoc(verb), re.MULTILINE)
    assert set(inspect.signature(verb).parameters) <= set(described)


@pytest.mark.parametrize(
    "name", ["shard", "advise", "train", "sweep", "tune", "predict", "resume", "export"]
)
def test_a_verb_takes_the_options_of_its_command(name):
    [command] = [each for each in build_app(name).registered_commands if each.name == name]
    flags = inspect.signature(command.callback).parameters.keys()
    keywords = inspect.signature(getattr(gbdtlaunch, name)).parameters.keys()
    allowed = {"as_json", "debug", "dry_run", "name", "subject", "steps"}
    if name in ("shard", "predict"):  # the SDK returns their result, so it cannot leave early
        allowed.add("detach")
    assert flags ^ keywords <= allowed


@pytest.mark.parametrize(
    ("verb", "keyword", "words"),
    [
        ("shard", "shard", "'shards'"),
        ("shard", "rounds", "The options are"),
        ("train", "max_depth", "params="),
        ("train", "dry_run", "plan()"),
        ("tune", "dry_run", "--dry-run"),
    ],
)
def test_an_unknown_keyword_is_refused_with_a_hint(verb, keyword, words):
    assert words in refusal(getattr(gbdtlaunch, verb), "data.csv", **{keyword: 1}).remedy


@pytest.mark.slow
def test_the_examples_run():
    for name in ("data.csv", "test.csv"):
        write_table(*learnable(rows=300), name)
    text = "\n\n".join(getattr(gbdtlaunch, name).__doc__ for name in VERBS)
    examples = doctest.DocTestParser().get_doctest(text, {"gbdtlaunch": gbdtlaunch}, "", "", 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted >= len(VERBS)
    assert not results.failed


@pytest.mark.slow
def test_mypy_checks_the_keywords(monkeypatch):
    calls = ["max_runtime='2h', drop=['a', 1], task='binary'", "rounds='many'", "round=3"]
    lines = ["import gbdtlaunch", *(f"gbdtlaunch.train('data.csv', {call})" for call in calls)]
    monkeypatch.setenv("MYPYPATH", str(REPOSITORY))
    report, _, _ = mypy.run([write("\n".join(lines), "use.py"), "--follow-imports=silent"])
    assert re.findall(r"use\.py:(\d+): error", report) == ["3", "4"]
