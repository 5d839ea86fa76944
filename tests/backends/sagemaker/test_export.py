"""The archive's files and place, and CreateModel's request. tests/models/serving/ runs it."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import boto3
import pytest
import xgboost
from botocore.client import BaseClient
from botocore.session import get_session
from botocore.validate import validate_parameters

import gbdtlaunch
from gbdtlaunch import export
from gbdtlaunch.backends.sagemaker.limits import check_limits
from gbdtlaunch.runtime.util import ubjson
from tests.backends.sagemaker.fixtures import STACK
from tests.release.samples import SAMPLES
from tests.support import REPOSITORY, cli, refusal, write

STORED = json.loads((SAMPLES / "documents.json").read_text())["runs"]["customers"]
MODEL = SAMPLES / STORED["model"].removeprefix("/example/")
ROLE = "arn:aws:iam::123456789012:role/serving"
REGISTRY = "683313688378.dkr.ecr.us-east-1.amazonaws.com"


def members(path):
    with tarfile.open(path) as archive:
        return {each.name: archive.extractfile(each).read() for each in archive}


def saved_by(*version):
    document = ubjson.loads(MODEL.read_bytes()) | {"version": list(version)}
    return write(ubjson.dumps(document), "other.ubj")


def assert_valid(request):
    operation = get_session().get_service_model("sagemaker").operation_model("CreateModel")
    validate_parameters(request, operation.input_shape)


def test_the_archive_has_the_model_and_our_own_source_files():
    found = members(export(MODEL, "model.tar.gz").archive)
    assert found.pop("xgboost-model") == MODEL.read_bytes()
    assert all(name.startswith("code/") for name in found)  # so that algorithm mode serves it too
    del found["code/inference.py"], found["code/checks.json"]
    shipped = {name.split("/", 2)[2]: source for name, source in found.items() if source}
    assert {"data/preprocess/encoder.py", "models/predicting/predictor.py"} <= shipped.keys()
    for name, source in shipped.items():
        assert source == (REPOSITORY / "gbdtlaunch" / name).read_bytes()


def test_a_model_always_gives_the_same_archive_with_no_row_of_its_table():
    first, second = (Path(export(MODEL, f"{folder}/").archive) for folder in "ab")
    assert (first.name, first.read_bytes()) == ("model.tar.gz", second.read_bytes())
    rows = json.loads(members(first)["code/checks.json"])["rows"]
    table = (SAMPLES / "tables/customers.csv").read_text()
    made_up = [row[name] for row in rows for name in ("seen", "joined") if row[name]]
    assert made_up
    assert not [cell for cell in made_up if cell in table]


@pytest.mark.slow
def test_the_command_takes_a_run_and_prints_the_request(workspace):
    shutil.copytree(SAMPLES / "workspace", workspace)
    done = cli("export", STORED["run"], "--out", "model.tar.gz", "--role", ROLE)
    result = export(STORED["run"], "model.tar.gz", role=ROLE)
    assert done.stdout == f"{result}\n"
    assert json.dumps(result.to_dict()["request"], indent=2) in done.stdout
    assert "upload it" in done.stderr


def test_the_options_reach_the_request():
    subnets = ["subnet-1", "subnet-2"]
    options = {"subnets": subnets, "security_groups": ["sg-1"], "network_isolation": True}
    write(f"cluster: {{role: '{ROLE}', region: eu-west-1}}", "gbdtlaunch.yaml")
    request = export(MODEL, "model.tar.gz", tags={"team": "risk"}, **options).request
    assert_valid(request)
    assert request == {
        "ModelName": f"gbdtlaunch-{STORED['run']}",
        "PrimaryContainer": {
            "Image": "141502667606.dkr.ecr.eu-west-1.amazonaws.com/sagemaker-xgboost:3.2-0",
            "ModelDataUrl": "s3://YOUR_BUCKET/model.tar.gz",
            "Environment": {
                "SAGEMAKER_PROGRAM": "inference.py",
                "SAGEMAKER_SUBMIT_DIRECTORY": "/opt/ml/model/code",
                "PIP_NO_BUILD_ISOLATION": "0",
                "PIP_NO_INDEX": "1",
            },
        },
        "ExecutionRoleArn": ROLE,
        "VpcConfig": {"SecurityGroupIds": ["sg-1"], "Subnets": subnets},
        "EnableNetworkIsolation": True,
        "Tags": [{"Key": "team", "Value": "risk"}],
    }


def test_a_vpc_whose_subnets_are_all_in_one_zone_is_refused(aws):
    ec2 = aws.clients["ec2"]
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    made = [
        ec2.create_subnet(
            VpcId=vpc, CidrBlock=f"10.0.{n}.0/24", AvailabilityZone=f"us-east-1{zone}"
        )
        for n, zone in enumerate("aab")
    ]
    first, same_zone, other_zone = (each["Subnet"]["SubnetId"] for each in made)
    out, options = f"{aws.root}/runs/m/", {"stack": STACK, "security_groups": ["sg-1"]}
    for subnets in ([first], [first, first], [first, same_zone]):
        error = refusal(export, MODEL, out, subnets=subnets, **options)
        assert "two availability zones" in error.cause
    assert not aws.writes()
    assert not export(MODEL, out, subnets=[first, other_zone], **options).notices


def test_a_local_archive_needs_no_account(monkeypatch):
    for name in ("AWS_DEFAULT_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    result = export(MODEL, "model.tar.gz")
    assert_valid(result.request)
    region, role, upload = result.notices
    assert ("us-east-1" in region, "--role" in role, "ModelDataUrl" in upload) == (True,) * 3


def test_an_archive_in_s3_is_the_only_thing_written(aws):
    result = export(MODEL, f"{aws.root}/runs/serving/", stack=STACK, kms_key="alias/models")
    assert_valid(result.request)
    assert result.archive == f"{aws.root}/runs/serving/model.tar.gz"
    assert result.request["PrimaryContainer"]["ModelDataUrl"] == result.archive
    assert (result.request["ExecutionRoleArn"], result.notices) == (aws.role, [])
    [(operation, arguments)] = aws.writes()
    assert (operation, arguments["SSEKMSKeyId"]) == ("PutObject", "alias/models")
    aws.s3.download_file(aws.bucket, aws.key_of(result.archive), "copy.tar.gz")
    assert members("copy.tar.gz") == members(export(MODEL, "model.tar.gz").archive)


def test_a_place_in_s3_that_cannot_serve_is_refused(aws):
    assert "role cannot read" in refusal(export, MODEL, aws.root, stack=STACK).cause
    assert "us-east-1" in refusal(export, MODEL, f"{aws.root}/runs/", region="eu-west-1").remedy
    trained = f"{aws.root}/runs/{STORED['run']}/gbdtlaunch-{STORED['run']}/output/model.tar.gz"
    assert "overwrite" in refusal(export, MODEL, trained).cause
    assert not aws.writes()


def test_the_manuals_calls_for_a_transform_job_are_valid(monkeypatch):
    calls, exported = [], export(MODEL, "model.tar.gz", role=ROLE)

    def validated(client, operation, arguments):
        service = client.meta.service_model
        validate_parameters(arguments, service.operation_model(operation).input_shape)
        check_limits(arguments, service, operation)
        calls.append(operation)

    monkeypatch.setattr(BaseClient, "_make_api_call", validated)
    monkeypatch.setattr("gbdtlaunch.export", lambda *arguments, **options: exported)
    section = (REPOSITORY / "docs/serving.md").read_text().partition("## A transform job")[2]
    [code] = re.findall(r"```python\n(.+?)```", section, re.DOTALL)
    exec(code, {"run": MODEL, "boto3": boto3, "gbdtlaunch": gbdtlaunch})
    assert calls == ["CreateModel", "CreateTransformJob"]


@pytest.mark.parametrize(
    ("version", "image", "remedy"),
    [
        ((3, 2, 0), "3.0-5", "--image-version 3.2-0"),
        ((3, 2, 0), f"{REGISTRY}/sagemaker-xgboost:1.3-1", "--image-version 3.2-0"),
        ((1, 7, 0), "1.7-1", "--image-version 3.2-0"),
        ((3, 10, 0), None, "xgboost==3.2.0"),
    ],
)
def test_an_image_that_is_too_old_is_refused(version, image, remedy):
    assert remedy in refusal(export, saved_by(*version), "m.tar.gz", image_version=image).remedy
    assert not Path("m.tar.gz").exists()


def test_the_models_own_version_counts_and_not_the_installed_one():
    result = export(saved_by(3, 0, 5), "model.tar.gz", image_version="3.0-5")
    assert result.request["PrimaryContainer"]["Image"].endswith(":3.0-5")


def test_an_unknown_image_is_left_to_the_stored_answers():
    result = export(saved_by(3, 4, 1), "model.tar.gz", image_version=f"{REGISTRY}/ours:7")
    assert "XGBoost 3.4.1 or newer" in result.notices[0]


def test_a_model_saved_as_json_is_exported():
    xgboost.Booster(model_file=MODEL).save_model("model.json")
    result = export("model.json", "model.tar.gz", image_version=f"{REGISTRY}/ours:7")
    assert members(result.archive)["xgboost-model"].startswith(b"{L")


def test_a_model_that_we_did_not_train_is_refused():
    booster = xgboost.Booster(model_file=MODEL)
    booster.set_attr(gbdtlaunch=None)
    booster.save_model("foreign.ubj")
    assert "did not train" in refusal(export, "foreign.ubj", "model.tar.gz").cause


@pytest.mark.parametrize(
    ("out", "options", "words"),
    [
        ("data.csv", {}, ".tar.gz"),
        ("link.tar.gz", {}, "overwrite an input"),
        ("data.csv/model.tar.gz", {}, "could not be written"),
        ("gs://bucket/model.tar.gz", {}, "neither a file"),
        ("model.tar.gz", {"role": "an-iam-role-that-is-no-arn"}, "pattern"),
        ("model.tar.gz", {"subnets": ["subnet-1"]}, "security groups"),
    ],
)
def test_a_refusal_changes_no_file(out, options, words):
    Path("link.tar.gz").symlink_to(shutil.copy(MODEL, "model.ubj"))
    write("1,2\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in refusal(export, "model.ubj", out, **options).cause
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
