"""Config keys, environment variables and what an option is when it is not given."""

import json
from pathlib import Path

import pytest

import gbdtlaunch
from tests.release.support import assert_kept, offered
from tests.support import REPOSITORY, dataset_for, learnable, refusal, write, write_table

SCHEMA = json.loads((REPOSITORY / "docs/config.schema.json").read_text())
SECTIONS = ("data", "model", "cluster", "sweep", "tune")


def allowed(node, path=""):
    """Each key of a JSON Schema, with the types, the choices and the default that it has."""
    if "$ref" in node:
        node = SCHEMA["$defs"][node["$ref"].rpartition("/")[2]] | node
    facts = {}
    if node.get("default") is not None:
        facts[f"{path} defaults to"] = json.dumps(node["default"])
    if choices := node.get("enum", [node["const"]] if "const" in node else []):
        facts |= {f"{path} takes {json.dumps(choice)}": True for choice in choices}
    elif kinds := node.get("type"):
        kinds = [kinds] if isinstance(kinds, str) else kinds
        facts |= {f"{path} takes {kind}": True for kind in kinds if kind != "null"}
    for alternative in node.get("anyOf", []):
        facts |= allowed(alternative, path)
    for name, child in node.get("properties", {}).items():
        key = f"{path}.{name}".lstrip(".")
        facts |= {key: True} | allowed(child, key)
    return facts


def test_the_schema_allows_what_it_did():
    assert_kept("config", "schema", allowed(SCHEMA))


def test_a_config_may_name_every_key():
    config = {section: {} for section in SECTIONS}
    for fact in offered("config", "schema"):
        section, *keys = fact.split(".")
        if section in SECTIONS and len(keys) == 1 and " " not in fact:
            config[section][keys[0]] = None
    config["model"]["rounds"] = 7
    dataset = dataset_for(rows=50)
    plan = gbdtlaunch.plan(dataset, config=write(json.dumps(config), "all.yaml"))
    assert plan.request["rounds"] == 7
    unknown = write("cluster: {no_such_key: null}", "unknown.yaml")
    assert "no_such_key" in str(refusal(gbdtlaunch.plan, dataset, config=unknown))


@pytest.mark.parametrize("name", ["gbdtlaunch.yaml", "gbdtlaunch.yml"])
def test_the_current_folders_config_is_used(name):
    write("model: {rounds: 7}", "base.yaml")
    write("extends: base.yaml", name)
    assert gbdtlaunch.plan(dataset_for(rows=50)).request["rounds"] == 7


def test_without_the_preset_options_that_are_not_given_keep_their_defaults():
    dataset = gbdtlaunch.shard(write_table(*learnable(rows=500)))
    plan = gbdtlaunch.plan(preset="xgboost")
    assert plan.dataset.id == dataset.id
    facts = {name: len(dataset.to_dict()[name]) for name in ("train", "validation")}
    for name in ("instances", "rounds", "retries", "silence_seconds", "external_memory"):
        facts[name] = plan.request[name]
    assert_kept("config", "defaults", facts | plan.params)


def test_gbdtlaunch_home_moves_the_workspace(workspace, monkeypatch):
    assert Path(dataset_for(rows=50).location).parent == workspace / "datasets"
    monkeypatch.setenv("GBDTLAUNCH_HOME", "elsewhere")
    assert Path(dataset_for(rows=50).location).parent == Path("elsewhere/datasets").absolute()
