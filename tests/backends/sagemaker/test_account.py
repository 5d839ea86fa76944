"""The template, `doctor` and `clean`."""

import json
from pathlib import Path

import pytest
from cfnlint.api import lint

from gbdtlaunch import plan, train
from gbdtlaunch.cli.main import run
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import grants, role_policy
from tests.support import REPOSITORY, cli, dataset_for, write


def answer(capsys, *arguments, status=0):
    assert run([*arguments, "--json"]) == status
    return json.loads(capsys.readouterr().out)


@pytest.mark.slow
def test_the_template_passes_cfn_lint():
    assert not lint((REPOSITORY / "infra/gbdtlaunch.yaml").read_text())


def test_the_launcher_policy_allows_nothing_beyond_our_jobs_and_prefixes(aws):
    jobs = "arn:aws:sagemaker:us-east-1:123456789012:training-job"
    assert grants(aws.policy, "sagemaker:StopTrainingJob", f"{jobs}/gbdtlaunch-run-1")
    assert not grants(aws.policy, "sagemaker:StopTrainingJob", f"{jobs}/someone-elses")
    assert not grants(aws.policy, "s3:DeleteObject", f"arn:aws:s3:::{aws.bucket}/other/file")
    assert not grants(aws.policy, "iam:PassRole", "arn:aws:iam::123456789012:role/admin")


def test_doctor_passes_a_ready_account_and_writes_nothing(aws, capsys):
    checks = answer(capsys, "doctor", "--stack", STACK)["checks"]
    assert [check["check"] for check in checks] == [
        "credentials",
        "region",
        "bucket",
        "role",
        "quota",
    ]
    assert {check["result"] for check in checks} == {"ok"}
    assert not aws.writes()
    assert len({asked["RoleName"] for _, name, asked in aws.calls if name == "GetRole"}) == 2


@pytest.mark.slow
def test_doctor_says_how_to_mend_each_fault(aws, capsys, monkeypatch):
    aws.beyond_the_stack, aws.fake.quota = True, 0
    trust = json.dumps(
        {"Statement": [{"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}}]}
    )
    role = aws.clients["iam"].create_role(RoleName="r", AssumeRolePolicyDocument=trust)["Role"][
        "Arn"
    ]
    checks = answer(capsys, "doctor", "--to", "s3://nowhere", "--role", role, status=2)["checks"]
    for check, words in zip(
        checks[2:], ["bucket's name", "trust policy", "Service Quotas"], strict=True
    ):
        assert check["result"] == "failed"
        assert words in check["remedy"]

    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    credentials, region = answer(capsys, "doctor", status=2)["checks"]
    assert "aws configure" in credentials["remedy"]
    assert "--region" in region["detail"]


@pytest.mark.slow
def test_clean_deletes_from_s3_only_what_we_made_and_is_not_in_use(aws, capsys):
    cloud = {"backend": "sagemaker", "stack": STACK, "rounds": 1, "yes": True}
    old = train(dataset_for(), factor=2, **cloud).to_dict()["dataset"]
    aws.fake.faults = Faults(never_starts=True)
    going = train(dataset_for(seed=1), detach=True, **cloud)
    busy = going.to_dict()["dataset"]
    theirs = ["notes.txt", "datasets/mine/train/part-00000.csv", f"{aws.key_of(old)}/README"]
    for key in theirs:
        aws.put(key)
    aws.s3.create_multipart_upload(Bucket=aws.bucket, Key=f"{aws.key_of(old)}/train/part-00009.csv")
    before = aws.keys()

    listed = answer(capsys, "clean", "--stack", STACK, "--dry-run")
    assert (len(listed["items"]), listed["unfinished_uploads"]) == (2, 1)
    assert sorted(listed["in_use"]) == [busy, going.files.location]
    assert "--yes" in cli("clean", "--stack", STACK, status=2, input="").stderr
    assert aws.keys() == before
    assert answer(capsys, "clean", "--stack", STACK, "--yes")["deleted"]
    in_use = [key for key in before if f"{aws.root}/{key}".startswith(tuple(listed["in_use"]))]
    assert set(aws.keys()) == {*theirs, *in_use, "runs/index.json.gz"}
    assert len(aws.keys(aws.key_of(busy))) == 11
    assert not aws.s3.list_multipart_uploads(Bucket=aws.bucket).get("Uploads")


@pytest.mark.parametrize("to", [None, "shared"])
def test_clean_in_a_folder_keeps_users_files_and_running_work(to, capsys, workspace):
    finished = train(dataset_for(to=to), rounds=1, to=to)
    folder = Path(finished.model).parent
    write("mine", folder / "notes.txt")
    going = plan(dataset_for(seed=1, to=to), rounds=10**6, to=to)
    going.submit()
    try:
        answer(capsys, "clean", "--yes", *(["--to", to] if to else []))
        assert [path.name for path in folder.iterdir()] == ["notes.txt"]
        assert [path.name for path in folder.parents[1].glob("datasets/[!.]*")] == [
            going.dataset.id
        ]
        assert [each["run"] for each in answer(capsys, "runs")["runs"]] == [going.id]
    finally:
        going.submit().stop()


def test_a_training_job_may_write_its_output_and_checkpoints_but_no_record(aws):
    def may_put(key):
        policy = role_policy(aws.clients["iam"], aws.role)
        return grants(policy, "s3:PutObject", f"arn:aws:s3:::{aws.bucket}/runs/{key}")

    assert may_put("run-1/gbdtlaunch-run-1/output/model.tar.gz")
    assert may_put("run-1/checkpoints/checkpoint-1.zip")
    assert may_put("churn/answers/rows.jsonl.out")
    kept = ["run.json", "result.json", "model.ubj", "launch.lock", "code/sourcedir.tar.gz"]
    assert not list(filter(may_put, ["index.json.gz", *(f"run-1/{name}" for name in kept)]))
