import json
from dataclasses import replace

import pytest

from gbdtlaunch import Refused, plan, sweep
from gbdtlaunch.backends.sagemaker.account.instances import InstanceType
from gbdtlaunch.cli.main import run
from gbdtlaunch.jobs.strategies import DISTRIBUTIONS
from tests.backends.sagemaker.fake.service import VOLUME_QUOTA
from tests.backends.sagemaker.fixtures import STACK
from tests.support import cli, cli_json, dataset_for, learnable, refusal, write, write_table

GPU = {"instance_type": "ml.g5.xlarge", "image_version": "3.0-5"}


def planned(task="binary", validation=0.2, **options):
    dataset = dataset_for(task, validation=validation)
    job = {"backend": "sagemaker", "stack": STACK, "instances": 2, "preset": "xgboost"}
    return plan(dataset, **job | options)


def distributions(request):
    sources = (channel["DataSource"]["S3DataSource"] for channel in request["InputDataConfig"])
    return [source["S3DataDistributionType"] for source in sources]


def test_the_request_and_its_worst_case_with_nothing_written(aws):
    result = planned(
        rounds=7, params={"learning_rate": 1, "max_depth": 4, "monotone_constraints": 1}
    )
    request, data = result.request, f"{aws.root}/datasets/{result.dataset.id}"
    assert request["AlgorithmSpecification"] == {
        "TrainingImage": "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-xgboost:3.2-0",
        "TrainingInputMode": "File",
    }
    assert request["HyperParameters"] == {
        "eta": "1", "eval_metric": "logloss", "max_depth": "4", "monotone_constraints": "(1,)",
        "num_round": "7", "objective": "binary:logistic", "tree_method": "hist",
    }  # fmt: skip
    uris = [
        channel["DataSource"]["S3DataSource"]["S3Uri"] for channel in request["InputDataConfig"]
    ]
    assert uris == [f"{data}/train/", f"{data}/validation/"]
    assert distributions(request) == ["ShardedByS3Key"] * 2
    assert request["RoleArn"] == aws.role
    assert request["StoppingCondition"] == {"MaxRuntimeInSeconds": 4 * 3600}
    assert result.max_cost_usd == pytest.approx(0.25 * 2 * (4 + 2 / 60))
    assert not aws.writes()


@pytest.mark.slow
def test_the_dry_run_prints_the_request_and_a_launch_needs_consent(aws):
    job = [write_table(*learnable()), "--backend", "sagemaker", "--stack", STACK, "--tag", "a=b c"]
    shown = cli_json("train", *job, "--dry-run")
    assert {"Key": "a", "Value": "b c"} in shown["request"]["Tags"]
    assert '"S3DataDistributionType": "ShardedByS3Key"' in cli("train", *job, "--dry-run").stdout
    for command in (["train"], ["sweep", "--instances", "1"]):
        errors = cli(*command, *job, status=2, input="y\n").stderr
        assert "at most $1.01" in errors
        assert "Add --yes" in errors
    assert "yes=True" in refusal(planned().submit).remedy
    assert "yes=True" in refusal(sweep, backend="sagemaker", stack=STACK, instances=[1]).remedy
    assert not aws.keys()
    assert not aws.fake.jobs


@pytest.mark.parametrize(
    ("options", "metric", "validation"),
    [
        ({"params": {"eval_metric": "auc"}}, "auc", "FullyReplicated"),
        ({"validation": 0.002, "instances": 8}, "logloss", "FullyReplicated"),
        ({"task": "regression"}, None, "ShardedByS3Key"),
        ({"task": "regression", "params": {"eval_metric": "rmse"}}, None, "ShardedByS3Key"),
        ({"task": "regression", "params": {"objective": "reg:tweedie"}}, None, "ShardedByS3Key"),
        ({"task": "regression", "params": {"early_stopping_rounds": 3}}, "rmse", "FullyReplicated"),
    ],
)
def test_metrics_are_kept_exact_and_early_stopping_on(aws, options, metric, validation):
    request = planned(mode="builtin", **options).request
    assert request["HyperParameters"].get("eval_metric") == metric
    assert distributions(request) == ["ShardedByS3Key", validation]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image_version": "latest"}, "retired image"),
        (
            {"image_version": "123456789012.dkr.ecr.us-east-1.amazonaws.com/xgboost:latest"},
            "retired",
        ),
        ({"image_version": "123456789012.dkr.ecr.eu-west-1.amazonaws.com/x:2"}, "not in us-east-1"),
        ({"image_version": "0.90-1"}, "3.2-0, 3.0-5"),
        ({"region": "xx-moon-1"}, "no XGBoost image"),
        ({"instance_type": "m5.xlarge"}, "Did you mean 'ml.m5.xlarge'?"),
        ({"instance_type": "ml.g5.xlarge"}, "--image-version 3.0-5"),
        ({**GPU, "instance_type": "ml.g5.12xlarge"}, "the rest would idle"),
        ({**GPU, "params": {"tree_method": "approx"}}, "would idle"),
        ({"params": {"tree_method": "gpu_hist"}}, "this type has none"),
        ({"params": {"tree_method": "exact"}}, "cannot train on 2"),
        ({"params": {"max_cached_hist_node": 5}}, "no such hyperparameter"),
        ({"params": {"interaction_constraints": [[1, 2]]}}, "fails on them with CSV"),
        ({"params": {"monotone_constraints": 1}, "image_version": "1.5-1"}, "1.5-1 fails"),
        ({"params": {"max_depth": 0}, "image_version": "1.5-1"}, "limit on depth"),
        ({"params": {"seed": 2**31}}, "below 2147483647"),
        ({"params": {"eval_metric": "accuracy"}}, "logloss, error"),
        ({"params": {"eval_metric": "logloss,error,rmse"}}, "mix them up"),
        ({"params": {"eval_metric": "rmse"}, "image_version": "1.7-1"}, "on margins"),
        ({"params": {"eval_metric": "auc"}, "task": "multiclass"}, "only for two classes"),
        ({"params": {"early_stopping_rounds": 3}, "validation": None}, "needs validation"),
        ({"tags": {"team": "a,b"}}, "Change --tag."),
        ({"tags": {"aws:x": "y"}}, "reserved"),
        ({"tags": {str(n): "" for n in range(50)}}, "allows 0 to 50"),
        ({"role": "my-role"}, "Change --role."),
        ({"subnets": ["subnet-1"]}, "security groups"),
        ({"max_runtime": "29d"}, "28 days"),
        ({"max_runtime": "6d"}, "Longest run time"),
        ({"max_runtime": "soon"}, "such as 90m"),
        ({"instance_type": "ml.r5.xlarge"}, "quota is 0"),
        ({"max_cost": 0.01}, "Allow at least $0.06"),
        ({"max_cost": 5, "instance_type": "ml.m6i.xlarge"}, "--price"),
        ({"stack": "absent"}, "no such stack"),
        ({"stack": None}, "--role"),
        ({"stack": None, "role": "arn:aws:iam::123456789012:role/r"}, "--to s3://"),
        ({"backend": "local", "spot": True}, "--backend sagemaker"),
    ],
)
def test_what_would_fail_or_mislead_on_sagemaker_is_refused(aws, options, words):
    mode = {} if "backend" in options else {"mode": "builtin"}
    assert words in str(refusal(planned, **options | mode))
    assert not aws.writes()


def test_a_bucket_that_is_missing_or_in_another_region_is_refused(aws):
    aws.beyond_the_stack = True
    aws.s3.create_bucket(
        Bucket="far", CreateBucketConfiguration={"LocationConstraint": "eu-west-1"}
    )
    assert "--region eu-west-1" in refusal(planned, to="s3://far", role=aws.role).remedy
    assert "no such bucket" in refusal(planned, to="s3://nowhere", role=aws.role).cause
    assert "the stack's role reaches only" in refusal(planned, to="s3://far").cause


def test_a_gpu_is_used_and_its_fixed_disk_takes_no_key(aws):
    request = planned(**GPU, kms_key="alias/k").request
    assert request["HyperParameters"]["tree_method"] == "gpu_hist"
    assert "VolumeKmsKeyId" not in request["ResourceConfig"]


@pytest.mark.parametrize(
    "source",
    [("label,o,x\n1.5,0.1,1\n2.5,0.2,2\n", "a.csv"), ("1.5:0.1 0:1\n2.5:0.2 1:2\n", "a.libsvm")],
)
def test_an_offset_needs_script_mode(aws, source):
    offset = "o" if source[1] == "a.csv" else "weight"
    options = {"backend": "sagemaker", "stack": STACK, "offset": offset, "shards": 1}
    with pytest.raises(Refused, match=r"(?s)--offset.*--mode script"):
        plan(write(*source), mode="builtin", **options)
    assert plan(source[1], **options).dataset.manifest.encoding.offset == offset


def test_spot_vpc_encryption_and_isolation_reach_the_service(aws):
    network = {
        "subnets": "subnet-1,subnet-2",
        "security_groups": ["sg-1"],
        "network_isolation": True,
    }
    key = aws.key_named("alias/k")
    result = planned(spot=True, kms_key="alias/k", max_runtime="1h30m", rounds=1, **network)
    assert any("starts again from round 0" in notice for notice in result.notices)
    result.submit(yes=True)
    request = aws.job.request
    assert request["StoppingCondition"] == {
        "MaxRuntimeInSeconds": 5400,
        "MaxWaitTimeInSeconds": 9000,
    }
    assert result.id in request["CheckpointConfig"]["S3Uri"]
    assert request["VpcConfig"] == {
        "SecurityGroupIds": ["sg-1"],
        "Subnets": ["subnet-1", "subnet-2"],
    }
    assert request["ResourceConfig"]["VolumeKmsKeyId"] == key
    assert request["OutputDataConfig"]["KmsKeyId"] == "alias/k"
    assert request["EnableNetworkIsolation"] is request["EnableManagedSpotTraining"] is True


def test_the_volume_follows_each_hosts_share_of_the_data(aws):
    result = planned(validation=None)
    manifest = result.dataset.manifest
    manifest.train[:] = [shard.model_copy(update={"bytes": 10**10}) for shard in manifest.train]

    def volume(**changes):
        cluster = result.record.cluster.model_copy(update=changes)
        training = replace(result.config.training, strategy=DISTRIBUTIONS[cluster.distribution])
        config = replace(result.config, training=training)
        return type(result)(config, cluster).request["ResourceConfig"]["VolumeSizeInGB"]

    assert [volume(), volume(instances=8), volume(factor=2, distribution="replicated")] == [
        55,
        18,
        205,
    ]
    assert "GB of disk" in refusal(volume, factor=1000).cause
    over_quota = refusal(volume, factor=30)
    assert VOLUME_QUOTA in over_quota.place
    assert "quota is 1024, and the job needs 1505 GB" in over_quota.cause


@pytest.mark.parametrize("key", ["alias/absent", "arn:aws:kms:us-east-1:123456789012:alias/absent"])
def test_an_alias_whose_key_is_not_found_is_refused(aws, key):
    assert "id or ARN" in refusal(planned, kms_key=key).remedy


def test_a_quota_without_a_value_is_unknown_and_not_its_default_of_0(aws, capsys):
    own = "ml.m5.xlarge for training job usage"
    aws.fake.valueless_quotas = {own, "ml.c5.xlarge for training job usage"}
    [notice] = [each for each in planned().notices if "quota" in each]
    assert own in notice
    assert "Longest run time" in refusal(planned, max_runtime="6d").place
    assert run(["doctor", "--stack", STACK, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["checks"][-1]["result"] == "unknown"


def test_prices_come_from_the_option_the_api_or_the_table_or_are_unknown(aws):
    def hourly(**options):
        result = planned(instances=1, max_runtime=3480, **options)
        return result.max_cost_usd, str(result)

    assert hourly(price=2)[0] == pytest.approx(2)
    assert hourly()[0] == pytest.approx(0.25)
    aws.fake.denied.add("GetProducts")
    cost, shown = hourly()
    assert cost == pytest.approx(0.23)
    assert "built-in estimate of 2026-10" in shown
    cost, shown = hourly(instance_type="ml.m6i.xlarge")
    assert cost is None
    assert "its price is unknown" in shown


def test_a_cap_limits_the_runtime_of_every_point_so_that_all_stay_within_it(aws):
    dataset_for()
    sweeping = ["sweep", "--instances", "1,2,4", "--factors", "1,2", "--backend", "sagemaker"]
    shown = cli_json(*sweeping, "--stack", STACK, "--max-cost", 3, "--dry-run")
    limits = [
        point["request"]["StoppingCondition"]["MaxRuntimeInSeconds"] for point in shown["points"]
    ]
    assert limits == [int(3 / 0.25 / 14 * 3600) - 120] * 6
    assert 2.99 < shown["max_cost_usd"] <= 3
    assert any("49m25s" in notice for notice in shown["notices"])


def test_a_dry_run_needs_no_credentials_and_says_what_it_could_not_check(aws, monkeypatch):
    aws.beyond_the_stack = True
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    result = planned(stack=None, role=aws.role, to="s3://some-bucket/x")
    for skipped in ("price was", "quotas were", "bucket was"):
        assert any(f"{skipped} not checked" in notice for notice in result.notices)
    assert "aws configure" in refusal(result.submit, yes=True).remedy


@pytest.mark.parametrize(
    ("name", "gib", "fixed_disk"),
    [("ml.m5.large", 8, False), ("ml.c5.9xlarge", 72, False), ("ml.r5d.xlarge", 32, True),
     ("ml.g4dn.2xlarge", 32, True), ("ml.g5.xlarge", 16, True), ("ml.t3.medium", None, False)],
)  # fmt: skip
def test_an_instance_types_name_tells_its_memory_and_disk(name, gib, fixed_disk):
    kind = InstanceType(name)
    assert (kind.memory_bytes, kind.has_fixed_disk) == (gib and gib * 2**30, fixed_disk)
