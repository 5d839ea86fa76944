"""Each command's exit status, and every key of its `--json` document with the key's type."""

import json
import signal
import subprocess

import numpy as np
import pytest

from gbdtlaunch.backends.sagemaker.tables import shipping
from tests.backends.sagemaker.fixtures import STACK
from tests.handler import IMAGE
from tests.release.support import assert_kept, command, walk
from tests.support import COMMAND, learnable, write, write_table

TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "object"}
QUICK = ["--rounds", 2, "--threads", 1]
ENDLESS = ["--rounds", 10**6, "--threads", 1]
CLOUD = ["--backend", "sagemaker", "--stack", STACK]


def keys(document):
    """Paths such as `.workers[].rank`, each with its type if its known values share one."""
    types = {}
    for path, value in walk(document):
        types.setdefault(path, set()).update([] if value is None else [TYPES[type(value)]])
    return {path: found.pop() if len(found) == 1 else None for path, found in types.items()}


def check(subject, *arguments, status=0):
    done = command(*arguments, "--json")
    assert done.returncode == status, done.stderr
    document = json.loads(done.stdout)
    assert_kept("json", subject, keys(document))
    return document


@pytest.fixture
def table():
    name = write_table(*learnable(rows=200))
    check("shard", "shard", name, "--shards", 2, "--validation", 0.2, "--where", "x0 > -2")
    return name


def test_a_run_and_the_commands_that_take_one(table):
    check("train --dry-run", "train", *QUICK, "--dry-run")
    run = check("train", "train", *QUICK, "-p", "max_depth=2", "-p", "eta=0.5")["run"]
    for name in ("status", "stop", "resume"):
        check("train", name, run)
    check("logs", "logs", run, "-f")
    check("predict", "predict", run, table, table, "--out", "out.csv")
    check("replay --dry-run", "replay", run, table, "--dry-run")
    again = check("train", "replay", run, "--rounds", 1)["run"]
    check("diff", "diff", run, again)
    check("export", "export", run, "--out", "model.tar.gz", "--image-version", IMAGE or "3.2-0")
    check("runs", "runs")
    check("clean", "clean", "--dry-run")
    assert check("clean", "clean", "-y")["deleted"]


@pytest.mark.slow
def test_a_study_and_the_commands_that_take_one(table, workspace):
    check("advise", "advise", *QUICK)
    grid = ["--instances", 1, "--factors", 1, "--repeats", 1, "--vary", "max_bin=32", *QUICK]
    check("sweep --dry-run", "sweep", *grid, "--dry-run")
    study = check("sweep", "sweep", *grid)["study"]
    for name in ("status", "stop", "resume", "report"):
        check("sweep", name, study)
    check("sweep --dry-run", "replay", study, "--dry-run")
    check("runs with a study", "runs")
    files = dict.fromkeys(path.name for path in (workspace / "studies" / study).iterdir())
    assert_kept("json", "the files of a study", files)


@pytest.mark.slow
def test_a_search_and_the_commands_that_take_one(table, workspace):
    search = ["tune", table, "--trials", 2, "--folds", 2, "--space", "eta=0.1:0.5", *QUICK]
    check("tune --dry-run", *search, "--dry-run")
    tuned = check("tune", *search)
    for name in ("status", "stop", "resume", "report"):
        check("tune", name, tuned["study"])
    check("runs with a search", "runs")
    files = dict.fromkeys(path.name for path in (workspace / "studies" / tuned["study"]).iterdir())
    assert_kept("json", "the files of a search", files)


@pytest.mark.slow
def test_experts_a_parent_constraints_and_a_report(table):
    run = check("train with experts", "train", *QUICK, "--experts", 2)["run"]
    check("report of a run", "report", run)
    check("train --from", "train", *QUICK, "--from", run)
    constraints = ["-p", "monotone_constraints=x0:1", "-p", "interaction_constraints=[[x0,x1]]"]
    check("train --from --dry-run", "train", *QUICK, "--from", run, *constraints, "--dry-run")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "objective"),
    [
        ("multiclass", ["multi:softprob"]),
        ("regression", ["reg:squarederror"]),
        ("regression", ["count:poisson"]),
        ("regression", ["reg:quantileerror", "-p", "quantile_alpha=0.5"]),
        ("regression", ["reg:quantileerror", "-p", "quantile_alpha=0.1,0.9"]),
        ("multiclass", ["rank:ndcg", "--group", "x5"]),
    ],
)
def test_the_scores_of_each_kind_of_model(labels, objective):
    y, x = learnable(labels, rows=200)
    table = write_table(y, np.column_stack([x, np.arange(200) // 10]))
    trained = command(
        "train", table, *QUICK, "--json", "-p", "objective=" + objective[0], *objective[1:]
    )
    run = json.loads(trained.stdout)["run"]
    check(f"predict with {' '.join(objective)}", "predict", run, table, "--out", "out.csv")


@pytest.mark.slow
def test_the_account_and_table_jobs(aws):
    aws.beyond_the_stack = True  # `setup` needs an administrator's rights
    check("setup --template", "setup", "--template")
    check("setup", "setup", "--stack", STACK, "--dry-run")
    aws.put("tables/a.csv", b"label,x\n1,2\n0,3\n")
    aws.put(f"{shipping.wheels_name()}/a.whl")  # so that no wheel is downloaded
    aws.put(f"{shipping.wheels_name()}/wheels.txt", b"a.whl\n")
    aws.fake.faults.never_starts = True
    shard = ["shard", f"{aws.root}/tables/", "--on", "sagemaker", "--stack", STACK]
    check("a table job's --dry-run", *shard, "--dry-run")
    job = check("a table job", *shard, "--detach", "--yes")["run"]
    for name in ("status", "stop"):
        check("a table job", name, job)
    check("runs with a table job", "runs")


@pytest.mark.slow
def test_sagemaker(table, aws):
    aws.key_named("alias/a")
    everything = [
        *("--spot", "--subnets", "subnet-0a", "--security-groups", "sg-0a", "--tag", "team=a"),
        *("--kms-key", "alias/a", "--max-cost", 5, "--instances", 2),
    ]
    for mode in ("builtin", "script"):
        dry_run = ["train", *CLOUD, "--mode", mode, "--dry-run"]
        check(f"train --dry-run in {mode} mode", *dry_run)
        check(f"train --dry-run in {mode} mode, with options", *dry_run, *everything)
    check("train --dry-run, isolated", "train", *CLOUD, "--network-isolation", "--dry-run")
    check("sweep --dry-run on SageMaker", "sweep", *CLOUD, "--instances", "1,2", "--dry-run")
    check("advise on SageMaker", "advise", *CLOUD, "--rounds", 2, "--deadline", "1h")
    check("error", "train", *CLOUD, status=2)  # it costs money, and lacks --yes
    check("doctor", "doctor", "--stack", STACK)
    check("doctor", "doctor", "--stack", STACK, "--instances", 10_000, status=2)
    check("train on SageMaker", "train", *CLOUD, "--rounds", 2, "--yes")
    check("clean on S3", "clean", "--stack", STACK, "--dry-run")


def test_a_run_that_ends_without_a_model_exits_with_1_and_its_status_with_0(table):
    done = command("train", *ENDLESS, "--max-runtime", "1s", "--json")
    assert done.returncode == 1
    run = json.loads(done.stdout)
    assert run["reason"]
    assert_kept("json", "train without a model", {f".{key}": None for key in run})
    assert command("status", run["run"]).returncode == 0


def test_a_detached_run_and_its_stop_exit_with_0(table):
    started = command("train", table, *ENDLESS, "--detach", "--json")
    stopped = command("stop", json.loads(started.stdout)["run"], "--json")
    assert (started.returncode, stopped.returncode) == (0, 0)
    assert json.loads(stopped.stdout)["state"] == "stopped"


@pytest.mark.slow
def test_a_study_with_a_failed_point_exits_with_1(table):
    done = command("sweep", *ENDLESS, "--instances", 1, "--max-runtime", "1s", "--json")
    assert (done.returncode, json.loads(done.stdout)["state"]) == (1, "incomplete")


@pytest.mark.parametrize(
    "arguments",
    [
        ["shard", "absent.csv"],
        ["shard", "bad.csv"],
        ["train", "bad.csv", "--rounds", "many"],
        ["train", "--no-such-flag"],
        ["status", "run-absent"],
        ["predict", "model.ubj", "bad.csv"],
        ["no-such-command"],
    ],
    ids=" ".join,
)
def test_a_refusal_exits_with_2(arguments):
    write("label,a\n1,2\n0\n1,2,3\n0,4\n", "bad.csv")
    check("error", *arguments, status=2)


def test_an_interrupt_exits_with_130():
    with subprocess.Popen(
        [*COMMAND, "shard", "-", "--json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(b"1,2\n0,3\n" * 2**18)  # more than a pipe holds, so it has started
        process.send_signal(signal.SIGINT)
        output, _ = process.communicate(timeout=120)
    assert process.returncode == 130
    assert_kept("json", "error", keys(json.loads(output)))
