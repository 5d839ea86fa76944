"""In Studio, jobs, uploads and models get the VPC, keys and tags of the SageMaker SDK's config."""

import json

import pytest
import yaml

import gbdtlaunch
from gbdtlaunch.api import table_jobs
from gbdtlaunch.api.launching import plan_replay
from gbdtlaunch.config.file import dump_config
from gbdtlaunch.runs.ending import open_store
from tests.backends.sagemaker.policy import studio_policy
from tests.backends.sagemaker.test_export import MODEL, SAMPLES
from tests.support import dataset_for, refusal, write

ROLE = "arn:aws:iam::123456789012:role/studio"
BUCKET = "sagemaker-us-east-1-123456789012"
VPC = {"SecurityGroupIds": ["sg-1"], "Subnets": ["subnet-1", "subnet-2"]}
JOB = {
    "VpcConfig": VPC,
    "OutputDataConfig": {"KmsKeyId": "output-key"},
    "ResourceConfig": {"VolumeKmsKeyId": "volume-key"},
    "Tags": [{"Key": "team", "Value": "risk"}, {"Key": "stage", "Value": "dev"}],
    "EnableInterContainerTrafficEncryption": True,
}


def configure(folder="site", **sections):
    write(yaml.safe_dump({"SageMaker": sections}), f"{folder}/sagemaker/config.yaml")


@pytest.fixture(autouse=True)
def studio(aws, monkeypatch, tmp_path):
    aws.enforced, aws.beyond_the_stack = studio_policy(), True
    aws.s3.create_bucket(Bucket=BUCKET)
    write(json.dumps({"ExecutionRoleArn": ROLE}), "metadata.json")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "site"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.delenv("SAGEMAKER_USER_CONFIG_OVERRIDE")
    configure(TrainingJob=JOB)
    return aws


def planned(**options):
    return gbdtlaunch.plan(dataset_for(rows=40, shards=2), backend="sagemaker", **options)


def table_job(studio):
    studio.s3.put_object(Bucket=BUCKET, Key="a.csv", Body=b"label,x\n1,2\n0,3\n")
    spec = table_jobs.shard_spec(f"s3://{BUCKET}/a.csv", None, {"on": "sagemaker"})
    return table_jobs.plan_shard(spec, open_store())


def tags(request):
    return {tag["Key"]: tag["Value"] for tag in request["Tags"] if ":" not in tag["Key"]}


def keys(request):
    volume_key = request["ResourceConfig"].get("VolumeKmsKeyId")
    return request["OutputDataConfig"].get("KmsKeyId"), volume_key


def upload_keys(studio):
    return {given.get("SSEKMSKeyId") for name, given in studio.writes() if name == "PutObject"}


def assert_configured(request):
    assert request["VpcConfig"] == VPC
    assert keys(request) == ("output-key", "volume-key")
    assert tags(request) == {"team": "risk", "stage": "dev"}
    assert request["EnableInterContainerTrafficEncryption"] is True


@pytest.mark.parametrize("options", [{}, {"mode": "script", "role": ROLE, "to": f"s3://{BUCKET}"}])
def test_a_training_job_its_uploads_and_its_replay_get_them(studio, tmp_path, options):
    plan = planned(**options)
    assert_configured(plan.request)
    assert [each for each in plan.notices if "config gives --subnets" in each]
    plan.upload()
    assert upload_keys(studio) == {"output-key"}
    (tmp_path / "saved.yaml").write_bytes(dump_config(plan.spec))
    assert_configured(plan_replay("saved.yaml", None, None, {}).request)


def test_a_table_job_gets_them_and_is_refused_where_the_config_isolates_jobs(studio):
    assert_configured(table_job(studio).to_dict()["request"])
    configure("user", TrainingJob={"EnableNetworkIsolation": True})
    assert "SDK's config" in refusal(table_job, studio).place
    assert planned().request["EnableNetworkIsolation"] is True


def test_shards_that_are_uploaded_ahead_get_the_key(studio):
    dataset_for(rows=40, shards=2, to=f"s3://{BUCKET}")
    assert upload_keys(studio) == {"output-key"}


def test_options_override_the_users_config_which_overrides_the_sites(studio):
    configure("user", TrainingJob={"VpcConfig": {"SecurityGroupIds": ["sg-2"]}})
    request = planned(subnets=["subnet-9"], kms_key="mine", tags={"stage": "prod"}).request
    assert request["VpcConfig"] == {"SecurityGroupIds": ["sg-2"], "Subnets": ["subnet-9"]}
    assert keys(request) == ("mine", "mine")
    assert tags(request) == {"team": "risk", "stage": "prod"}


def test_each_key_covers_only_what_the_config_names_it_for(studio):
    configure(TrainingJob={"OutputDataConfig": {"KmsKeyId": "output-key"}})
    assert keys(planned().request) == ("output-key", None)
    configure(TrainingJob={"ResourceConfig": {"VolumeKmsKeyId": "alias/disks"}})
    key = studio.key_named("alias/disks")
    assert keys(planned().request) == (None, key)


@pytest.mark.parametrize(("given", "used"), [(None, "output-key"), ("mine", "mine")])
def test_predictions_that_this_machine_writes_to_s3_are_encrypted(studio, given, used):
    table = SAMPLES / "tables/customers-new.csv"
    gbdtlaunch.predict(MODEL, table, out=f"s3://{BUCKET}/scores/", kms_key=given)
    assert upload_keys(studio) == {used}


@pytest.mark.slow
def test_the_shards_and_the_model_that_a_dask_run_uploads_are_encrypted(studio):
    gbdtlaunch.train(dataset_for(rows=40, shards=2), backend="dask", to=f"s3://{BUCKET}", rounds=1)
    names = [each["Key"] for each in studio.s3.list_objects_v2(Bucket=BUCKET)["Contents"]]
    assert {name.partition("/")[0] for name in names} == {"datasets", "runs"}
    stored = [studio.s3.head_object(Bucket=BUCKET, Key=name) for name in names]
    assert {each.get("SSEKMSKeyId") for each in stored} == {"output-key"}


def test_an_exported_model_takes_the_settings_for_models_and_else_those_for_training(studio):
    request = gbdtlaunch.export(MODEL, f"s3://{BUCKET}/model.tar.gz").request
    assert (request["VpcConfig"], request["ExecutionRoleArn"]) == (VPC, ROLE)
    assert upload_keys(studio) == {"output-key"}

    serving = {"SecurityGroupIds": ["sg-3"], "Subnets": ["subnet-3", "subnet-4"]}
    model = {"VpcConfig": serving, "ExecutionRoleArn": f"{ROLE}-serving"}
    configure("user", Model=model | {"Tags": [{"Key": "use", "Value": "serving"}]})
    request = gbdtlaunch.export(MODEL, "model.tar.gz").request
    assert model.items() <= request.items()
    assert tags(request) == {"use": "serving"}


@pytest.mark.parametrize(
    "job", [{"Tags": [{"Key": "a"}]}, {"Tags": ["a"]}, {"VpcConfig": {"Subnets": "subnet-1"}}]
)
def test_a_malformed_setting_is_refused_and_never_skipped(studio, job):
    configure("user", TrainingJob=job)
    assert refusal(planned, role=ROLE).place.endswith("user/sagemaker/config.yaml")


def test_outside_studio_the_config_is_not_read(studio, tmp_path):
    (tmp_path / "metadata.json").unlink()
    assert "VpcConfig" not in planned(role=ROLE, to=f"s3://{BUCKET}").request
