"""`shard` and `predict` as jobs, up to the start of their hosts. test_table_hosts.py runs those."""

import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import dask.config
import pytest
from distributed import Client, Security

import gbdtlaunch
from gbdtlaunch.api import table_host
from gbdtlaunch.api.arguments import settings_of
from gbdtlaunch.api.chaining import sharded_first
from gbdtlaunch.backends.sagemaker.scheduler import SageMakerScheduler
from gbdtlaunch.backends.sagemaker.tables import entry, host, shipping, tls
from gbdtlaunch.backends.sagemaker.tables.planning import plan_task
from gbdtlaunch.cli.main import run
from gbdtlaunch.common.aws import AwsError
from gbdtlaunch.config.spec import ClusterSpec, DataSpec, Spec
from gbdtlaunch.data.sources.files import File
from gbdtlaunch.jobs.kinds.table import job_def
from gbdtlaunch.runs.ending import open_store
from gbdtlaunch.runs.job import TaskJob
from gbdtlaunch.runtime.util.xgboost_version import XGBOOST_VERSION
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import grants, role_policy
from tests.support import eventually, learnable, refusal, write, write_table

ON = {"on": "sagemaker", "stack": STACK}


@pytest.fixture
def table(aws):
    """In a bucket that has the wheels, for a job that waits for its instances."""
    aws.put("tables/a.csv", b"label,x\n1,2\n0,3\n")
    aws.put(f"{shipping.wheels_name()}/a.whl")
    aws.put(f"{shipping.wheels_name()}/wheels.txt", b"a.whl\n")
    aws.fake.faults.never_starts = True
    return f"{aws.root}/tables/"


@pytest.fixture
def command(capsys):
    def answer(*words, status=0):
        assert run([*map(str, words), "--json"]) == status, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return answer


@pytest.fixture
def shard(command, table):
    def answer(*words, status=0):
        return command("shard", table, "--on=sagemaker", f"--stack={STACK}", *words, status=status)

    return answer


def test_a_dry_run_writes_nothing_and_shows_the_request_that_is_sent(aws, shard, workspace):
    options = ["--workers=3", "--max-cost=1.5", "--tag=team=a", "--kms-key=key"]
    options += ["--subnets=subnet-1", "--security-groups=sg-1"]
    plan = shard(*options, "--dry-run")
    assert (aws.writes(), workspace.exists()) == ([], False)
    assert 1.49 < plan["max_cost_usd"] <= 1.5
    assert plan["request"]["StoppingCondition"] == {"MaxRuntimeInSeconds": 7079}
    assert plan["request"]["ResourceConfig"]["InstanceCount"] == 3
    assert plan["request"]["VpcConfig"]["Subnets"] == ["subnet-1"]

    job = shard(*options, "--detach", "--yes")
    assert aws.job.request == json.loads(
        json.dumps(plan["request"]).replace(plan["run"], job["run"])
    )


def test_the_archive_has_the_package_and_the_call(aws, shard):
    job = shard("--detach", "-y", "--label=label", "--instances=2,5", "--validation=0.2")
    stored = aws.s3.get_object(Bucket=aws.bucket, Key=f"runs/{job['run']}/code/{entry.ARCHIVE}")
    with tarfile.open(fileobj=io.BytesIO(stored["Body"].read())) as archive:
        assert "gbdtlaunch/api/table_host.py" in archive.getnames()
        options = json.load(archive.extractfile("task.json"))["options"]
    asked = {"label": "label", "instances": [2, 5], "validation": 0.2, "to": aws.root}
    assert asked.items() <= options.items()


def task_of(aws, name):
    stored = aws.s3.get_object(Bucket=aws.bucket, Key=f"runs/{name}/code/{entry.ARCHIVE}")
    with tarfile.open(fileobj=io.BytesIO(stored["Body"].read())) as archive:
        return json.load(archive.extractfile("task.json"))


def key_of(aws, job):
    stored = aws.s3.get_object(Bucket=aws.bucket, Key=f"runs/{job['run']}/code/{entry.ARCHIVE}")
    with tarfile.open(fileobj=io.BytesIO(stored["Body"].read())) as archive:
        return archive.extractfile(tls.KEY_FILE).read()


def test_each_job_has_a_key_of_its_own_which_is_in_no_request_or_record(aws, shard, workspace):
    keys = [key_of(aws, shard("--detach", "--yes")) for _ in range(2)]
    assert keys[0] != keys[1]
    kept = [path.read_bytes() for path in workspace.rglob("*") if path.is_file()]
    kept += [json.dumps(job.request).encode() for job in aws.fake.jobs.values()]
    assert not [each for each in kept if b"PRIVATE KEY" in each or keys[0].split()[3] in each]


def test_a_hosts_scheduler_admits_only_those_with_the_jobs_key():
    ours, other = (
        str(Path(write(tls.new_key(name), name)).absolute()) for name in (tls.KEY_FILE, "other")
    )
    with dask.config.set(tls.dask_settings(ours)):
        arguments = ["--port=0", "--scheduler-file=scheduler.json"]
        with host._dask("scheduler", "127.0.0.1", *arguments):
            with Client(scheduler_file="scheduler.json", set_as_default=False) as client:
                address = client.scheduler.address
            assert address.startswith("tls://127.0.0.1:")
            strangers = [
                (address, Security(tls_client_cert=other, tls_client_key=other)),
                (address.replace("tls", "tcp"), Security(require_encryption=False)),
            ]
            for place, security in strangers:
                with pytest.raises(OSError, match=r"(?i)timed out|closed|tls|ssl"):
                    Client(place, security=security, timeout=0.5, set_as_default=False)


def test_a_volume_above_the_accounts_quota_is_refused(aws, table):
    aws.fake.volume_quota = 30
    assert "EBS volume" in refusal(gbdtlaunch.shard, table, **ON, yes=True).place
    assert not aws.writes()


def test_a_job_is_listed_kept_from_clean_stopped_and_then_cleaned(aws, shard, command):
    name = shard("--detach", "--yes")["run"]
    aws.put(unfinished := "datasets/0123456789abcdef/train/part-00000.csv")
    [listed] = command("runs")["table_jobs"]
    assert (listed["run"], listed["state"], listed["command"]) == (name, "pending", "shard")
    assert command("logs", name) == {"run": name, "lines": []}
    assert command("resume", name, "--detach")["state"] == "pending"
    assert command("resume", name, "--instances=2", status=2)["error"]["place"] == "--instances"
    assert "trains nothing" in refusal(gbdtlaunch.Run, name).cause
    assert not command("clean", "--yes")["items"]
    assert not command("clean", f"--stack={STACK}", "--yes")["items"]
    assert aws.keys("datasets/") == [unfinished]

    stopped = command("stop", name)
    assert (stopped["state"], stopped["reason"]) == ("stopped", "stopped on request")
    assert len(aws.fake.jobs) == 1
    assert command("resume", name, status=1)["error"]["cause"] == "stopped on request"
    command("clean", f"--stack={STACK}", "--yes")
    assert not aws.keys(f"runs/{name}/")
    command("clean", f"--stack={STACK}", "--yes", "--all")  # the shard and the wheels have no owner
    assert aws.keys() == ["tables/a.csv"]


def test_a_job_that_gets_no_instances_is_stopped(aws, table, monkeypatch):
    monkeypatch.setattr(SageMakerScheduler, "queue_seconds", 0.01)
    with pytest.raises(gbdtlaunch.Error, match="got no instances"):
        gbdtlaunch.shard(table, **ON, yes=True)
    assert not aws.job.is_active


def test_an_interrupt_leaves_the_job_and_says_how_to_attach(aws, table, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TaskJob, "pause", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        gbdtlaunch.shard(table, **ON, max_cost=5)
    assert "gbdtlaunch resume shard-" in caught.value.__notes__[0]
    assert aws.job.is_active


def test_a_job_that_sagemaker_refuses_leaves_no_record(aws, table, command):
    aws.fake.used_by_others = aws.fake.quota
    assert "ResourceLimitExceeded" in refusal(gbdtlaunch.shard, table, **ON, yes=True).cause
    assert command("runs")["table_jobs"] == []


def test_a_failure_before_the_hosts_start_has_sagemakers_reason(aws, shard, command):
    aws.fake.faults.no_capacity = True
    name = shard("--detach", "--yes")["run"]
    eventually(lambda: not aws.job.is_active)
    assert "CapacityError" in command("status", name)["reason"]


@pytest.mark.parametrize(
    ("options", "place"),
    [
        ({"yes": False}, "yes"),
        ({"workers": 21}, "quota 'ml.m5.xlarge for training job usage'"),
        ({"max_cost": 0.001}, "--max-cost"),
        ({"image_version": "3.0-5"}, "--image-version 3.0-5"),
        ({"instance_type": "ml.g5.xlarge"}, "--instance-type ml.g5.xlarge"),
        ({"set": {"cluster.network_isolation": True}}, "--network-isolation"),
        ({"scheduler": "tcp://127.0.0.1:9"}, "--scheduler"),
        ({"validation": "local.csv"}, "local.csv"),
        ({"steps": [abs]}, "steps"),
        ({"shards": 5, "instances": 2}, "--shards"),
        ({"on": None, "max_cost": 1}, "--max-cost"),
    ],
)
def test_what_cannot_work_is_refused_before_any_write(aws, table, options, place):
    refused = refusal(gbdtlaunch.shard, table, **ON | {"yes": True} | options)
    assert refused.place.startswith(place)
    assert not aws.writes()


def test_a_dry_run_needs_a_job(command):
    assert command("shard", "a.csv", "--dry-run", status=2)["error"]["place"] == "--dry-run"


def test_a_plan_starts_no_job_to_shard():
    data = write_table(*learnable(rows=20))
    assert "gbdtlaunch shard" in refusal(gbdtlaunch.plan, data, on="sagemaker").remedy


@pytest.mark.parametrize(
    ("verb", "options", "place"),
    [
        (gbdtlaunch.train, {}, "yes"),
        (gbdtlaunch.train, {"group": "x"}, "yes"),  # script mode will follow
        (gbdtlaunch.train, {"yes": True, "params": {"max_dept": 3}}, "max_dept"),
        (gbdtlaunch.sweep, {"yes": True, "instances": 1, "vary": {"seed": [1, 2]}}, "--vary seed"),
        (gbdtlaunch.tune, {"yes": True}, "--validation"),
        (gbdtlaunch.tune, {"yes": True, "folds": 3}, "--folds"),
        (gbdtlaunch.train, {"yes": True, "params": {"early_stopping_rounds": 5}}, "--validation"),
        (gbdtlaunch.train, {"yes": True, "threshold": "f1"}, "--validation"),
        (gbdtlaunch.train, {"yes": True, "sample_negatives": 0.5}, "--validation"),
        (gbdtlaunch.train, {"yes": True, "mode": "builtin", "offset": "x"}, "--offset"),
        (gbdtlaunch.train, {"yes": True, "image_version": "1.7-1", "group": "x"}, "--group"),
        (gbdtlaunch.train, {"yes": True, "mode": "builtin", "shard_format": "binary"}, "--shard-"),
        (gbdtlaunch.train, {"yes": True, "split_by": "x"}, "--split-by"),
        (
            gbdtlaunch.train,
            {"yes": True, "task": "binary", "params": {"objective": "reg:squarederror"}},
            "-p objective",
        ),
    ],
)
def test_training_that_cannot_follow_is_refused_before_the_table_is_sharded(
    aws, table, verb, options, place
):
    assert place in refusal(verb, table, backend="sagemaker", **ON, **options).place
    assert not aws.writes()


@pytest.mark.parametrize(("experts", "counts"), [(None, (5,)), (5, (1,))])
def test_a_job_shards_for_the_counts_that_this_machine_would(aws, table, experts, counts):
    """With experts, shards that followed the instances would give another model."""

    def decline(plan):
        plan.upload()
        assert task_of(aws, plan.id)["options"]["instances"] == list(counts)
        return False

    options = {"backend": "sagemaker", "mode": "script", "instances": 5, "experts": experts, **ON}
    assert refusal(sharded_first, settings_of(table, options), open_store(), decline).place == "yes"


def test_a_job_sets_rows_aside_for_the_preset_as_this_machine_would(aws, table, monkeypatch):
    tasks = []
    layer = settings_of(table, {"backend": "sagemaker", "refit": True, **ON})

    def decline(plan):
        plan.upload()
        tasks.append(task_of(aws, plan.id))
        return False

    refusal(sharded_first, layer, open_store(), decline)
    here = write_table(*learnable(rows=500))
    options = {name: tasks[0]["options"][name] for name in ("set_aside", "instances")}
    monkeypatch.setattr(table_host, "_options", lambda task, scheduler: options)
    made = table_host.shard(SimpleNamespace(sources=[here]), "")
    assert made["validation"]
    assert made["id"] == gbdtlaunch.plan(here).dataset.id


@pytest.mark.parametrize("verb", [gbdtlaunch.train, gbdtlaunch.sweep, gbdtlaunch.tune])
def test_an_error_after_the_sharding_job_has_started_is_no_refusal(aws, table, verb, monkeypatch):
    def denied(job):
        raise AwsError("access is denied", job.id, "Sign in.")

    monkeypatch.setattr(TaskJob, "wait", denied)
    with pytest.raises(AwsError):
        verb(table, instances=1, validation=0.2, backend="sagemaker", yes=True, **ON)


def test_predictions_need_an_empty_prefix(aws, table, command):
    model = Path(__file__).parents[2] / "formats/0.1.0"
    model = str(min(model.rglob("model.ubj")))
    aws.put("scores/a/_SUCCESS")
    for out, remedy in [(None, "prefix"), ("here/", "prefix"), (f"{aws.root}/scores/a", "--overw")]:
        assert remedy in refusal(gbdtlaunch.predict, model, table, out=out, **ON, yes=True).remedy
    asked = {"out": f"{aws.root}/scores/b/", "threshold": 2, "yes": True}
    assert refusal(gbdtlaunch.predict, model, table, **ON, **asked).place == "--threshold 2"
    words = "predict", model, table, "--on=sagemaker", f"--stack={STACK}", "--dry-run"
    [notice] = command(*words, f"--out={aws.root}/elsewhere/")["notices"]
    assert f"outside {aws.root}/scores/" in notice
    assert not aws.writes()


def test_only_the_table_role_reads_tables_and_it_cannot_change_them_or_models(aws, shard):
    def may(role, action, key):
        document = role_policy(aws.clients["iam"], role)
        return grants(document, f"s3:{action}Object", f"arn:aws:s3:::{aws.bucket}/{key}")

    role = shard("--dry-run")["request"]["RoleArn"]
    assert may(role, "Get", "tables/a")
    assert not may(aws.role, "Get", "tables/a")
    records = ("runs/run-1/model.ubj", "runs/shard-1/run.json", "runs/predict-1/code/entry.py")
    for key in ("tables/a", *records, f"{shipping.wheels_name()}/a.whl"):
        assert not may(role, "Put", key)
        assert not may(role, "Delete", key)


def test_the_launcher_may_upload_tables_and_write_scores_but_not_delete_tables(aws):
    def may(action, key):
        return grants(aws.policy, f"s3:{action}Object", f"arn:aws:s3:::{aws.bucket}/{key}")

    assert all(may(action, key) for action in ("Get", "Put") for key in ("tables/a", "scores/a"))
    assert may("Delete", "scores/a")
    assert not may("Delete", "tables/a")


@pytest.mark.parametrize(
    ("suffix", "workers", "shards", "least_gb"),
    [("csv", 1, 24, 50), ("parquet", 1, 24, 250 * 16 / 24), ("csv", 8, 16, 50), ("csv", 8, 512, 2)],
)
def test_a_host_has_disk_for_a_shard_on_each_vcpu(aws, suffix, workers, shards, least_gb):
    files = [File(f"{aws.root}/tables/{n}.{suffix}", size=10**9) for n in range(50)]
    cluster = ClusterSpec(**ON, workers=workers, instance_type="ml.m5.4xlarge")
    spec = Spec(data=DataSpec(source=f"{aws.root}/tables/"), cluster=cluster)
    request = plan_task(job_def("shard", spec, files, {}, shards=shards)).request
    assert least_gb + 30 <= request["ResourceConfig"]["VolumeSizeInGB"] <= 4 * least_gb + 50


@pytest.mark.slow
def test_wheels_come_through_pip_once_for_a_bucket(aws, table, shard, monkeypatch):
    aws.s3.delete_object(Bucket=aws.bucket, Key=f"{shipping.wheels_name()}/a.whl")
    (links := Path("links").absolute()).mkdir()
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(links))
    monkeypatch.setattr(shipping, "version", lambda name: "0.1")
    assert "PIP_FIND_LINKS" in shard("--yes", status=2)["error"]["remedy"]
    assert not aws.fake.jobs

    names = ("chardet", "polars", "pydantic", "sqlglot", "tzdata")
    for name in names:
        with zipfile.ZipFile(
            links / f"{name}-0.1-cp312-cp312-manylinux_2_28_x86_64.whl", "w"
        ) as wheel:
            wheel.writestr(f"{name}-0.1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
            metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.1\n"
            wheel.writestr(f"{name}-0.1.dist-info/METADATA", metadata)
    shard("--yes", "--detach")
    shard("--yes", "--detach")
    assert sum(call.get("Key", "").endswith(".whl") for _, call in aws.writes()) == len(names)


def test_a_host_with_another_python_says_so(monkeypatch, tmp_path):
    (tmp_path / "output").mkdir()
    monkeypatch.setattr(entry, "__file__", str(tmp_path / "input/data/code/entry.py"))
    monkeypatch.setattr(entry, "PYTHON", (3, sys.version_info.minor + 1))
    with pytest.raises(SystemExit):
        entry.main()
    assert "the image has Python 3." in (tmp_path / "output/failure").read_text()


@pytest.mark.parametrize("booster", ["gbtree", "dart"])
def test_a_dart_model_is_refused_if_the_image_would_ignore_its_weights(aws, table, booster):
    """From 3.3 on, XGBoost saves them where the image's 3.2 does not look."""
    params = {"booster": booster} | ({"rate_drop": 0.5} if booster == "dart" else {})
    run = gbdtlaunch.train(write("label,x\n" + "1,2\n0,3\n" * 10), rounds=3, params=params)
    error = refusal(gbdtlaunch.predict, run, table, out=f"{aws.root}/scores/a/", **ON)
    is_too_new = XGBOOST_VERSION >= (3, 3)
    if booster == "dart" and is_too_new:
        assert "would ignore this dart model's weights" in error.cause
    else:  # only the approval is missing
        assert "yes" in error.remedy
    assert not aws.writes()
