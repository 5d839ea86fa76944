"""Options are declared once, and the rest follows from the declarations."""

import json

import jsonschema
import pytest

from gbdtlaunch.cli.main import COMMANDS
from gbdtlaunch.config.catalog import OPTIONS
from gbdtlaunch.config.options import build_spec
from gbdtlaunch.config.spec import SECTIONS
from tests.support import REPOSITORY, refusal
from tools import generate


@pytest.mark.parametrize("path", generate.FILES)
def test_a_generated_file_is_current(path):
    assert (REPOSITORY / path).read_text() == generate.FILES[path](), "Run `make generate`."


def test_every_setting_is_an_option_of_commands_that_exist():
    stored = {
        name
        for section in SECTIONS.keys() - {"provenance"}
        for name, field in SECTIONS[section].model_fields.items()
        if not field.exclude
    }
    planned = {"members", "portfolio", "set_aside", "for_refit"}  # planning sets these
    assert stored - OPTIONS.keys() == {"source", "instances", *planned}
    commands = {command.__name__ for panel in COMMANDS.values() for command in panel}
    assert {name for entry in OPTIONS.values() for name in entry.commands} <= commands


@pytest.mark.parametrize(
    ("name", "given", "stored"),
    [
        ("delimiter", "tab", "\t"),
        ("delimiter", "\\t", "\t"),
        ("delimiter", "\x01", "\x01"),
        ("delimiter", "\\x1f", "\x1f"),
        ("delimiter", "\\001", "\x01"),
        ("escape", "\\", "\\"),
        ("missing", "?,-", ("?", "-")),
        ("missing", [-999, "n/a", 0.5], ("-999", "n/a", "0.5")),
        ("not_missing", -1, ("-1",)),
        ("max_runtime", "1h30m", 5400),
        ("drop", 3, (3,)),
    ],
)
def test_the_spec_and_the_schema_both_take_a_loose_spelling(name, given, stored):
    section = OPTIONS[name].section
    assert getattr(getattr(build_spec({name: given}), section), name) == stored
    schema = json.loads((REPOSITORY / "docs/config.schema.json").read_text())
    jsonschema.validate({section: {name: given}}, schema)


@pytest.mark.parametrize("name", ["delimiter", "escape"])
@pytest.mark.parametrize("given", ["", "ab", '"', "\n", "\r", "\0", "\\x0a", "\\000", "\\xe9", "é"])
def test_a_character_that_cannot_serve_is_refused(name, given):
    error = refusal(build_spec, {name: given})
    assert error.place == f"--{name}"
    assert "one ASCII character" in error.cause
