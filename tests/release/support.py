"""Compare today's interface with what each release offered. A removal fails; an addition passes.

These tests use only public names. The files in `offered/RELEASE/` are never edited: they were
written by copying this folder into a checkout of that release, and running
`RECORD=1 pytest tests/release`. A deliberate change is listed in breaks.py.
"""

import io
import json
import logging
import os
import runpy
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock

import pytest

from tests.release.breaks import BREAKS, GONE
from tests.support import REPOSITORY

RELEASES = ("53b5330", "4f1ee39")  # oldest first
OFFERED = Path(__file__).with_name("offered")
RECORDING = bool(os.environ.get("RECORD"))


def recorded(release, topic):
    path = OFFERED / release / f"{topic}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def offered(topic, subject):
    """The facts that any release offered. Where two differ, the later one's value is given."""
    records = [recorded(release, topic).get(subject) for release in RELEASES]
    assert any(each is not None for each in records), f"no release has a record of {subject}"
    return {name: value for each in records for name, value in (each or {}).items()}


def record(topic, subject, facts):
    release = RELEASES[-1]
    head = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=REPOSITORY, text=True)
    assert head.startswith(release), f"only a checkout of {release} may write the record"
    path = OFFERED / release / f"{topic}.json"
    path.parent.mkdir(exist_ok=True)
    subjects = recorded(release, topic)
    known = subjects.setdefault(subject, {})  # several commands may print one kind of document
    known |= {name: value for name, value in facts.items() if known.get(name) is None}
    path.write_text(json.dumps(subjects, indent=1, sort_keys=True) + "\n")


def walk(value, path=""):
    yield path or ".", value
    if isinstance(value, dict):
        for name, child in value.items():
            yield from walk(child, f"{path}.{name}")
    elif isinstance(value, list) and not path.endswith("notices"):  # these depend on the machine
        for item in value:
            yield from walk(item, f"{path}[]")


def losses(before, now):
    """The facts that are gone or have changed. A value of None is unknown, and matches any."""
    gone = [f"{name} is gone" for name in before if name not in now]
    return gone + [
        f"{name} was {value!r}, and is {now[name]!r}"
        for name, value in before.items()
        if None not in (value, now.get(name)) and value != now[name]
    ]


def unlisted_losses(before, now, breaks):
    """The losses other than `breaks`, and the breaks that did not happen as they are listed."""
    gone = [name for name, value in breaks.items() if value == GONE]
    expected = {name: value for name, value in (before | breaks).items() if name not in gone}
    return losses(expected, now) + [f"{name} is listed as gone" for name in gone if name in now]


def assert_kept(topic, subject, facts):
    if RECORDING:
        record(topic, subject, facts)
    assert offered(topic, subject)
    for release in RELEASES:
        before = recorded(release, topic).get(subject, {})
        lost = unlisted_losses(before, facts, BREAKS.get((topic, subject), {}))
        assert not lost, "\n".join([f"{subject} no longer offers what {release} did:", *lost])


def command(*arguments):
    """`python -m gbdtlaunch` in this process, which saves a second of imports for each call."""
    output, errors, log = io.StringIO(), io.StringIO(), logging.getLogger("gbdtlaunch")
    argv, level = ["gbdtlaunch", *map(str, arguments)], log.level
    with (
        mock.patch.multiple(sys, argv=argv, stdin=io.StringIO()),
        mock.patch.object(log, "handlers", []),
        redirect_stdout(output),
        redirect_stderr(errors),
        pytest.raises(SystemExit) as ending,
    ):
        runpy.run_module("gbdtlaunch", run_name="__main__")
    log.setLevel(level)
    status = ending.value.code or 0
    return subprocess.CompletedProcess(argv, status, output.getvalue(), errors.getvalue())
