"""Commands and their flags, as the parser takes them and as help lists them."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import gbdtlaunch
from tests.release.support import RECORDING, command, offered, record
from tests.support import REPOSITORY

COMMANDS = (
    *("shard", "advise", "train", "sweep", "predict", "runs", "status", "logs", "stop", "resume"),
    *("report", "diff", "replay", "demo", "doctor", "clean", "tune", "export", "setup"),
)


@pytest.fixture(autouse=True)
def _wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")


def listed_flags(help_text):
    """Those at the start of a line. One that a description mentions does not count."""
    plain = re.sub(r"\x1b\[[\d;]*m", "", help_text)
    starts = re.findall(r"^[│ *]*((?:--?[a-z][a-z-]*[ ,/]+)+)", plain, re.MULTILINE)
    return {flag for start in starts for flag in re.findall(r"-[a-z-]+", start)}


def kind(name, flag):
    """The parser refuses a flag without its value before it prints help."""
    return "value" if command(name, "--help", flag).returncode else "switch"


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_takes_and_lists_its_flags(name):
    if RECORDING:
        listed = listed_flags(command(name, "--help").stdout)
        record("flags", name, {flag: kind(name, flag) for flag in listed})
    flags = offered("flags", name)
    # With its value attached, a flag that has become a switch is refused.
    valued = [f"{f}=1" if f.startswith("--") else f"{f}1" for f in flags if flags[f] == "value"]
    done = command(name, *valued, *(flag for flag in flags if flags[flag] == "switch"))
    assert done.returncode == 0, done.stderr
    assert not flags.keys() - listed_flags(done.stdout)


def test_a_switch_needs_no_value():
    commands = [(name, offered("flags", name)) for name in COMMANDS]
    switches = {f: name for name, flags in commands for f in flags if flags[f] == "switch"}
    assert not [flag for flag, name in switches.items() if kind(name, flag) != "switch"]


@pytest.mark.parametrize("flag", ["--no-such-flag", "-z1", "--json=1"])
def test_help_does_not_hide_a_wrong_flag(flag):
    """The tests above would pass on a parser that printed help without reading the rest."""
    assert command("train", flag, "--help").returncode == 2


@pytest.mark.parametrize("arguments", [[], ["-h"], ["--help"]])
def test_help_lists_the_commands(arguments):
    done = command(*arguments)
    assert done.returncode == 0
    assert set(COMMANDS) <= set(re.findall(r"^[│ ]*(\w+)  ", done.stdout, re.MULTILINE))


@pytest.mark.parametrize("arguments", [["--debug", "status", "x"], ["status", "x", "--debug"]])
def test_debug_adds_the_traceback(arguments):
    assert "Traceback" in command(*arguments).stderr


def test_the_console_script_prints_the_version():
    project = tomllib.loads(Path(REPOSITORY, "pyproject.toml").read_text())["project"]
    script = f"import pkgutil; pkgutil.resolve_name({project['scripts']['gbdtlaunch']!r})()"
    printed = subprocess.check_output([sys.executable, "-c", script, "--version"], text=True)
    assert printed == f"gbdtlaunch {gbdtlaunch.__version__}\n"
