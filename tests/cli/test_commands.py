import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import xgboost
import yaml

from gbdtlaunch.api import demo
from gbdtlaunch.cli import main
from tests.support import COMMAND, cli, cli_json, dataset_for, learnable, write, write_table

RUN_KEYS = {"run", "state", "reason", "instances", "factor", "rounds", "best_round", "shared_cores",
            "resumed", "metrics", "seconds", "workers", "cost_usd", "model", "config"}  # fmt: skip


def test_the_two_commands_run_as_typed():
    write_table(*learnable(rows=400))
    sharded = cli("shard", "data.csv", "--shards", 8)
    swept = cli("sweep", "--instances", "1,2,4,8")
    location = sharded.stdout.split()[1]
    assert location in swept.stderr
    heading, *rows = swept.stdout.splitlines()[:5]
    assert {"Speed-up", "Efficiency", "train-logloss", "Memory"} <= set(heading.split())
    assert [row.split()[0].rstrip("*") for row in rows] == ["1", "2", "4", "8"]
    assert "note:" in sharded.stderr
    assert "note:" not in sharded.stdout
    assert not set("\x1b\r━") & set(sharded.stderr + swept.stderr + swept.stdout)


@pytest.mark.slow
def test_json_documents_have_the_promised_keys():
    write_table(*learnable())
    dataset = cli_json("shard", "data.csv", "--validation", "0.2", "--instances", "1,2", "--header")
    assert (dataset["rows"], dataset["task"], dataset["classes"]) == (1600, "binary", [0, 1])
    assert (dataset["label"], dataset["features"][0]) == ("label", "x0")
    assert set(dataset["train"][0]) == set(dataset["validation"][0]) == {"uri", "rows", "bytes"}
    assert dataset["notices"]

    job = [dataset["dataset"], "--rounds", 2, "-p", "eval_metric=auc", "-p", "eval_metric=error"]
    planned = cli_json("train", *job, "--dry-run")
    assert {"request", "max_cost_usd", "notices"} <= set(planned)
    assert len(cli_json("sweep", *job, "--instances", "1,2", "--dry-run")["points"]) == 2
    assert not Path(".gbdtlaunch/runs").exists()

    run = cli_json("train", *job)
    assert set(run) >= RUN_KEYS
    assert set(run["metrics"]) == {"train-auc", "train-error", "validation-auc", "validation-error"}
    assert set(run["seconds"]) == {"total", "startup", "load", "train"}
    assert (run["cost_usd"], run["best_round"], run["resumed"]) == (None, None, False)
    assert xgboost.Booster(model_file=run["model"]).num_boosted_rounds() == 2
    assert (
        yaml.safe_load(Path(run["config"]).read_text())["model"]["params"]["tree_method"] == "hist"
    )

    study = cli_json("sweep", *job, "--instances", "1")
    assert set(study["points"][0]) >= RUN_KEYS
    assert set(study["recommendation"]) >= {"instances", "why"}
    assert Path(study["report"]).parent.name == study["study"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["shard", "data.csv"], "line 2"),
        (["shard", "data.csv", "--shard", "3"], "--shards"),
        (["shard", "data.csv", "more.csv"], "more.csv"),
        (["sweep"], "--instances"),
        (["sweep", "--instances", "1,two"], "'two'"),
        (["train", "-p", "eta"], "KEY=VALUE"),
        (["train", "-p", "eta=1", "-p", "eta=0.5"], "twice"),
    ],
)
def test_a_refusal_exits_with_2_and_no_traceback(arguments, words, capsys):
    write("1,2\n0,x\n")
    assert main.run([*arguments, "--json"]) == 2
    output, errors = capsys.readouterr()
    assert {"cause", "place", "remedy"} <= set(json.loads(output)["error"])
    assert words in errors
    assert "Traceback" not in errors


def test_debug_shows_the_traceback():
    assert "Traceback" in cli("shard", "absent.csv", "--debug", status=2).stderr


def test_progress_is_drawn_on_a_terminal():
    dataset_for()
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    train = [*COMMAND, "train", "--rounds=100", "--json"]
    with subprocess.Popen(train, stdout=subprocess.PIPE, stderr=theirs, env=environment) as command:
        os.close(theirs)
        drawn = b""
        with suppress(OSError):  # how Linux tells that the other end has closed
            while chunk := os.read(ours, 4096):
                drawn += chunk
        assert json.load(command.stdout)["state"] == "completed"
    assert b"1 instance: " in drawn


@pytest.mark.slow
def test_the_demo_generates_shards_sweeps_and_plots(monkeypatch, capsys, workspace):
    monkeypatch.setattr(demo, "ROWS", 2000)
    assert main.run(["demo"]) == 0
    assert "validation-logloss" in capsys.readouterr().out
    assert len(list(workspace.glob("studies/*/*.png"))) == 7


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import gbdtlaunch", {"numpy", "pydantic", "rich", "typer"}),
        ("from gbdtlaunch.cli.main import run; run(['--help'])", {"numpy", "pydantic"}),
        ("import gbdtlaunch; gbdtlaunch.train('data.csv', rounds=1)", {"xgboost", "pandas"}),
    ],
)
def test_heavy_libraries_load_only_where_they_are_used(code, unwanted):
    write("1,5\n-1,\n")
    script = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not unwanted & set(loaded)


def test_predicting_to_parquet_loads_no_library_that_it_does_not_use():
    table = write_table(*learnable(rows=50))
    model = cli_json("train", table, "--rounds", 1)["model"]
    command = [
        "-X",
        "importtime",
        "-m",
        "gbdtlaunch",
        "predict",
        model,
        table,
        "--out",
        "p.parquet",
    ]
    done = subprocess.run([sys.executable, *map(str, command)], capture_output=True, check=True)
    loaded = set(done.stderr.decode().split())
    assert "xgboost" in loaded
    assert not loaded & {"polars", "pandas", "boto3", "rich", "numpy.f2py.f2py2e", "sklearn.base"}
    assert not loaded & {"gbdtlaunch.advisor", "gbdtlaunch.studies", "gbdtlaunch.reports"}


def test_repeats_of_a_list_of_columns_add_up():
    table = write_table(*learnable(rows=50))
    assert cli_json("shard", table, "--drop", "x0,x1", "--drop", "x3")["features"] == ["x2", "x4"]


def test_a_config_gives_shard_its_table_and_is_named_for_its_faults():
    write_table(*learnable(rows=50))
    write("data: {source: data.csv, label: x9}", "gbdtlaunch.yml")
    assert "The config sets data.label" in cli("shard", status=2).stderr
    assert "--config" in cli("train", "gbdtlaunch.yml", status=2).stderr


@pytest.mark.parametrize(("command", "counts", "jobs"), [("train", "2", 1), ("sweep", "1,2", 2)])
def test_a_dry_run_prints_the_request_of_every_job(capsys, command, counts, jobs):
    dataset_for(rows=50)
    assert main.run([command, "--instances", counts, "--dry-run"]) == 0
    assert capsys.readouterr().out.count("Request of ") == jobs
