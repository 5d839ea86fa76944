"""A name's history loses no change, in a folder or in a bucket."""

import subprocess
import sys

import pytest

from gbdtlaunch.common.aws import Account
from gbdtlaunch.store import conditional, open_storage
from gbdtlaunch.store.promotions import ModelName, model_names
from tests.support import refusal

RACERS, TURNS = 4, 8
RACER = f"""
import sys
from gbdtlaunch.common.aws import Account
from gbdtlaunch.store import open_storage
from gbdtlaunch.store.promotions import ModelName

name = ModelName(open_storage(sys.argv[1], Account()), "churn")
name.read()
print(flush=True)
input()
for turn in range({TURNS}):
    run = sys.argv[2] + str(turn)
    history, _ = name.promote(run.encode(), run)
    print(history.current.number, run)
name.roll_back()
"""


@pytest.fixture(params=["folder", "bucket"])
def root(request):
    location = request.getfixturevalue("minio").root if request.param == "bucket" else "store"
    return open_storage(location, Account())


def test_racing_processes_each_get_a_version_of_their_own(root):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, root.location, letter], **pipes)
        for letter in "abcd"[:RACERS]
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    told = [line for racer in racers for line in racer.communicate()[0].splitlines()]
    assert [racer.returncode for racer in racers] == [0] * RACERS

    name = ModelName(root, "churn")
    history = name.read()
    assert sorted(told) == sorted(f"{each.number} {each.run}" for each in history.versions)
    assert [each.number for each in history.versions] == list(range(1, RACERS * TURNS + 1))
    assert len(history.standing) == RACERS * TURNS - RACERS
    for version in history.versions:
        stored = name.model_uri(version).removeprefix(root.uri("").rstrip("/") + "/")
        assert root.read(stored) == version.run.encode()


def test_a_rollback_returns_to_what_the_name_meant_before(root):
    name = ModelName(root, "churn")
    for run in "abc":
        name.promote(run.encode(), run)
    assert name.roll_back().current.run == "b"
    assert name.promote(b"d", "d")[0].current.number == 4
    assert [name.roll_back().current.run for _ in range(2)] == ["b", "a"]
    assert "needs an earlier version" in refusal(name.roll_back).cause
    assert [each.run for each in name.read().versions] == list("abcd")


def test_promoting_the_current_model_again_adds_no_version(root):
    name = ModelName(root, "churn")
    first, is_new = name.promote(b"a", "a")
    assert is_new
    assert name.promote(b"a", "a") == (first, False)


def test_a_rollback_to_a_model_that_has_gone_is_refused(root):
    name = ModelName(root, "churn")
    name.promote(b"a", "a")
    root.delete([file for file in root.listing("models/") if file.endswith(".ubj")])
    name.promote(b"b", "b")
    assert "version 1 is missing" in refusal(name.roll_back).cause
    assert name.read().current.run == "b"


def test_a_write_whose_answer_was_lost_is_not_applied_twice(minio, monkeypatch):
    name, write = ModelName(open_storage(minio.root, Account()), "churn"), conditional.write
    for run in "abc":
        name.promote(run.encode(), run)

    def overtaken_before_the_retry(*arguments):
        monkeypatch.setattr(conditional, "write", write)
        assert write(*arguments)
        name.promote(b"d", "d")
        return False

    monkeypatch.setattr(conditional, "write", overtaken_before_the_retry)
    assert [each.run for each in name.roll_back().standing] == ["a", "b", "d"]


@pytest.mark.parametrize("name", ["", "@", "..", "a/b", "../a", "-a", "a b", "a\n", "é", "a" * 64])
def test_a_name_must_be_safe_as_a_folder(name):
    assert "a model's name must be" in refusal(ModelName, open_storage(".", Account()), name).cause


def test_a_name_that_starts_like_another_is_its_own(root):
    for name in ("churn", "churn-staging"):
        ModelName(root, name).promote(name.encode(), name)
    assert [each.read().current.run for each in model_names(root)] == ["churn", "churn-staging"]
    assert refusal(ModelName(root, "chrun").roll_back).remedy == "Did you mean '@churn'?"
