"""SageMaker Studio: its default role and bucket, and its usual policy, which denies some checks."""

import json
from pathlib import Path

import boto3
import pytest
import yaml

from gbdtlaunch import plan, shard, train
from gbdtlaunch.cli.main import run
from gbdtlaunch.common.aws import AwsError
from gbdtlaunch.store import s3
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import grants, studio_policy
from tests.support import dataset_for, refusal, write

ROLES = "arn:aws:iam::123456789012:role"
ROLE = f"{ROLES}/service-role/AmazonSageMaker-ExecutionRole-1"
BUCKET = "sagemaker-us-east-1-123456789012"
ROOT = f"s3://{BUCKET}/gbdtlaunch"
POLICY = studio_policy()


@pytest.fixture
def restricted(aws):
    aws.enforced, aws.beyond_the_stack = POLICY, True
    return aws


@pytest.fixture
def studio(restricted, monkeypatch, tmp_path):
    write(json.dumps({"ExecutionRoleArn": ROLE}), "metadata.json")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "site"))
    return restricted


def planned(**options):
    return plan(dataset_for(), backend="sagemaker", rounds=1, **options)


def notice(result, words):
    [found] = [each for each in result.notices if words in each]
    return found


def output_of(result):
    return result.request["OutputDataConfig"]["S3OutputPath"].partition("/runs/")[0]


def answer(capsys, *arguments, status=0):
    assert run([*arguments, "--json"]) == status
    return json.loads(capsys.readouterr().out)


def sdk_config(path, role=None, **session):
    config = {"PythonSDK": {"Modules": {"Session": session}}}
    config |= {"TrainingJob": {"RoleArn": role}} if role else {}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(yaml.safe_dump({"SchemaVersion": "1.0", "SageMaker": config}))


def test_the_usual_policy_denies_what_it_is_known_to():
    assert grants(POLICY, "s3:PutObject", f"arn:aws:s3:::{BUCKET}/a")
    assert not grants(POLICY, "s3:GetObject", "arn:aws:s3:::other/a")
    assert not grants(POLICY, "s3:ListBucketMultipartUploads", f"arn:aws:s3:::{BUCKET}")
    assert not grants(POLICY, "iam:GetRole", ROLE)


def test_a_first_run_needs_no_option_and_says_what_it_took_and_skipped(studio):
    first = planned()
    assert (first.request["RoleArn"], output_of(first)) == (ROLE, ROOT)
    assert "--role" in notice(first, ROLE)
    assert "--to" in notice(first, f"in {ROOT}")
    assert notice(first, "will create")
    assert notice(first, "quotas were not checked")
    assert not studio.writes()
    assert first.submit(yes=True).wait().state == "completed"
    assert not [each for each in planned().notices if "will create" in each]


def test_the_default_bucket_is_made_in_the_region(studio):
    planned(region="eu-west-1").upload()
    location = studio.s3.get_bucket_location(Bucket="sagemaker-eu-west-1-123456789012")
    assert location["LocationConstraint"] == "eu-west-1"


def test_options_and_a_datasets_own_place_come_before_the_defaults(studio):
    studio.s3.create_bucket(Bucket="my-sagemaker")
    given = planned(role=f"{ROLES}/mine", to="s3://my-sagemaker/a")
    assert (given.request["RoleArn"], output_of(given)) == (f"{ROLES}/mine", "s3://my-sagemaker/a")
    assert not [each for each in given.notices if "Studio" in each]
    there = plan(dataset_for(to="s3://my-sagemaker/b"), backend="sagemaker")
    assert output_of(there) == "s3://my-sagemaker/b"


def test_outside_studio_nothing_is_guessed(aws):
    assert refusal(planned).place == "--role"
    assert refusal(planned, role=ROLE).place == "--to"


@pytest.mark.parametrize(
    ("metadata", "role"),
    [
        ({"ResourceName": "notebook"}, "of-notebook"),
        ({"DomainId": "d-1", "UserProfileName": "ada"}, "of-ada"),
        ({"DomainId": "d-1", "UserProfileName": "bob"}, "of-domain"),
    ],
)
def test_the_role_is_the_notebooks_the_profiles_or_the_domains(studio, metadata, role):
    names = {"notebook": "of-notebook", "ada": "of-ada", "d-1": "of-domain"}
    studio.fake.studio_roles = {key: f"{ROLES}/{name}" for key, name in names.items()}
    studio.fake.studio_roles["bob"] = None
    write(json.dumps(metadata), "metadata.json")
    assert planned().request["RoleArn"] == f"{ROLES}/{role}"


@pytest.mark.parametrize(
    ("name", "may_read_roles", "path"),
    [
        ("AmazonSageMaker-ExecutionRole-1", False, "/service-role/"),
        ("plain", False, "/"),
        ("plain", True, "/team/"),
    ],
)
def test_failing_those_the_role_is_the_callers(studio, monkeypatch, name, may_read_roles, path):
    write(json.dumps({"DomainId": "d-1", "SpaceName": "shared"}), "metadata.json")
    assert refusal(planned).place == "--role"  # an IAM user has no role
    studio.clients["iam"].create_role(RoleName=name, Path=path, AssumeRolePolicyDocument="{}")
    role = f"{ROLES}{path}{name}"
    keys = boto3.client("sts").assume_role(RoleArn=role, RoleSessionName="SageMaker")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["Credentials"]["AccessKeyId"])
    studio.enforced = None if may_read_roles else POLICY
    result = planned()
    assert result.request["RoleArn"] == role
    assert ("path is a guess" in notice(result, role)) != may_read_roles


def test_the_sdks_config_comes_first_and_the_users_overrides_the_sites(studio, monkeypatch):
    studio.s3.create_bucket(Bucket="team-sagemaker")
    site = {"DefaultS3Bucket": "team-sagemaker", "DefaultS3ObjectKeyPrefix": "all"}
    sdk_config("site/sagemaker/config.yaml", f"{ROLES}/team", **site)
    sdk_config("mine/config.yaml", DefaultS3ObjectKeyPrefix="/ada/")
    studio.s3.upload_file("mine/config.yaml", "team-sagemaker", "conf/config.yaml")
    remote = "s3://team-sagemaker/conf"
    for place in ("mine", "mine/config.yaml", remote, f"{remote}/config.yaml"):
        monkeypatch.setenv("SAGEMAKER_USER_CONFIG_OVERRIDE", place)
        result = planned()
        assert result.request["RoleArn"] == f"{ROLES}/team"
        assert output_of(result) == "s3://team-sagemaker/ada/gbdtlaunch"


@pytest.mark.parametrize("content", [None, "a: [", "- 1", "SageMaker: {TrainingJob: {RoleArn: 1}}"])
def test_a_bad_sdk_config_is_refused_by_name(studio, monkeypatch, content):
    monkeypatch.setenv("SAGEMAKER_USER_CONFIG_OVERRIDE", "config.yaml")
    if content:
        write(content, "config.yaml")
    assert "config.yaml" in refusal(planned).place


def test_damaged_metadata_is_refused_by_name_unless_it_is_not_needed(studio):
    write("{", "metadata.json")
    assert "metadata.json" in refusal(planned).place
    assert output_of(planned(role=ROLE)) == ROOT


def test_nothing_goes_to_a_default_bucket_that_another_account_owns(studio):
    early = planned()
    studio.s3.create_bucket(Bucket=BUCKET)
    studio.bucket_owners[BUCKET] = "999999999999"
    assert "another account" in refusal(planned).cause
    refusal(early.upload)
    refusal(dataset_for, to=ROOT)
    assert not studio.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"]


def test_a_stack_that_cannot_be_read_gives_way_to_studios_defaults(studio, caplog):
    result = planned(stack=STACK)
    assert (result.request["RoleArn"], output_of(result)) == (ROLE, ROOT)
    assert notice(result, f"stack {STACK} was not read")
    caplog.clear()
    assert dataset_for(stack=STACK).location.startswith(ROOT)
    assert f"stack {STACK} was not read" in caplog.text
    assert ROOT in caplog.text


def test_clean_never_takes_another_bucket_for_a_stacks(studio, capsys):
    planned().upload()
    error = answer(capsys, "clean", "--stack", STACK, "--yes", status=2)["error"]
    assert "--to" in error["remedy"]
    assert studio.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"]


def test_elsewhere_such_a_stack_is_skipped_only_if_options_stand_for_it(restricted):
    restricted.s3.create_bucket(Bucket=BUCKET)
    assert notice(planned(stack=STACK, role=ROLE, to=ROOT), f"stack {STACK} was not read")
    assert "DescribeStacks" in refusal(planned, stack=STACK, role=ROLE).cause
    assert "DescribeStacks" in refusal(dataset_for, stack=STACK).cause


def test_a_cap_rests_on_a_price_that_is_named_or_is_refused(restricted):
    restricted.s3.create_bucket(Bucket=BUCKET)
    options = {"role": ROLE, "to": ROOT, "max_cost": 0.5}
    capped = planned(**options)
    assert capped.max_cost_usd <= 0.5
    assert "--max-cost rests on a built-in estimate" in notice(capped, "price was not checked")
    error = refusal(train, backend="sagemaker", instance_type="ml.m6i.xlarge", **options)
    assert (error.place, "GetProducts" in error.cause) == ("--max-cost", True)
    assert not [each for each in planned(price=1, **options).notices if "price" in each]


def test_doctor_passes_and_names_what_it_could_not_see(studio, capsys):
    for options in ([], ["--stack", STACK]):
        report = answer(capsys, "doctor", *options)
        results = {check["check"]: check["result"] for check in report["checks"]}
        assert [results[name] for name in ("bucket", "role", "quota")] == ["ok", *["unknown"] * 2]
        assert all(any(taken in each for each in report["notices"]) for taken in (ROLE, ROOT))
    assert not studio.writes()


@pytest.fixture
def large_table(restricted, monkeypatch):
    """Each of its two shards is uploaded in parts."""
    monkeypatch.setattr(s3, "PART_BYTES", 2**10)
    monkeypatch.setattr("moto.s3.models.S3_UPLOAD_PART_MIN_SIZE", 2**10)
    restricted.s3.create_bucket(Bucket=BUCKET)
    return write("".join(f"{row % 2},{row}\n" for row in range(800)))


def test_uploads_and_clean_work_without_listing_unfinished_uploads(
    restricted, large_table, caplog, capsys
):
    shard(large_table, shards=2, to=ROOT).verify()
    joined = [sent["Key"] for name, sent in restricted.writes() if name.startswith("Complete")]
    assert sum("/train/part-" in key for key in joined) == 2
    assert caplog.text.count("Unfinished uploads were not checked") == 1
    caplog.clear()
    assert answer(capsys, "clean", "--to", ROOT, "--yes")["deleted"]
    assert "Unfinished uploads were not checked" in caplog.text
    assert not restricted.s3.list_objects_v2(Bucket=BUCKET)["KeyCount"]


def interrupt_upload(table, monkeypatch):
    def failing(*_):
        raise AwsError("connection lost", "S3", "Try again.")

    with monkeypatch.context() as patch:
        patch.setattr(s3._Multipart, "complete", failing)
        assert "connection lost" in refusal(shard, table, shards=2, to=ROOT).cause


def test_parts_that_could_never_be_found_again_are_not_left_to_be_billed(
    restricted, large_table, monkeypatch
):
    interrupt_upload(large_table, monkeypatch)
    assert "UploadPart" in [name for name, _ in restricted.writes()]
    assert not restricted.s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads")


def test_an_upload_whose_parts_cannot_be_listed_is_sent_again(
    restricted, large_table, monkeypatch, caplog
):
    listing = {"Effect": "Allow", "Action": "s3:ListBucketMultipartUploads", "Resource": "*"}
    restricted.enforced = {"Statement": [*POLICY["Statement"], listing]}
    interrupt_upload(large_table, monkeypatch)
    shard(large_table, shards=2, to=ROOT).verify()
    assert "is sent again" in caplog.text
    assert not restricted.s3.list_multipart_uploads(Bucket=BUCKET).get("Uploads")
