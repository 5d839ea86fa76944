"""`deploy` and `undeploy`, against the simulated SageMaker and within the stack's policies."""

import json
import shutil
from functools import cache
from pathlib import Path

import boto3
import pytest
from botocore.client import BaseClient

import gbdtlaunch
from gbdtlaunch.backends.sagemaker.serving.hosting import ROOT_TAG
from gbdtlaunch.backends.sagemaker.serving.listing import EndpointListing
from gbdtlaunch.backends.sagemaker.serving.record import link_paths
from gbdtlaunch.cli.main import run
from gbdtlaunch.common.aws import Account
from gbdtlaunch.models.serving import archive
from gbdtlaunch.store.s3 import S3Prefix
from tests.backends.sagemaker.fake.hosting import Endpoint
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import ACCOUNT, grants, role_policy
from tests.release.samples import SAMPLES
from tests.support import REPOSITORY, dataset_for, refusal, write

RUNS = json.loads((SAMPLES / "documents.json").read_text())["runs"]
OLD, NEW = (SAMPLES / RUNS[n]["model"].removeprefix("/example/") for n in ("customers", "european"))
OLD_RUN, NEW_RUN = RUNS["customers"]["run"], RUNS["european"]["run"]
RECORD = "endpoints/churn/endpoint.json"
bundled_code = cache(archive.code)  # parsing the source takes most of a plan's time


def outputs(aws):
    [stack] = aws.clients["cloudformation"].describe_stacks(StackName=STACK)["Stacks"]
    return {output["OutputKey"]: output["OutputValue"] for output in stack["Outputs"]}


def deploy_policy(aws):
    arn = outputs(aws)["DeployPolicyArn"]
    version = aws.clients["iam"].get_policy_version(PolicyArn=arn, VersionId="v1")
    return version["PolicyVersion"]["Document"]


@pytest.fixture
def hosting(aws, monkeypatch):
    """The caller has both policies. A test of its own covers the conditions on tags."""
    monkeypatch.setattr("gbdtlaunch.backends.sagemaker.serving.hosting.POLL_SECONDS", 0)
    monkeypatch.setattr(archive, "code", bundled_code)
    for statement in (statements := deploy_policy(aws)["Statement"]):
        if "Null" in statement.get("Condition", {}):
            del statement["Condition"]
    aws.launcher_policy = aws.policy
    aws.policy = {"Statement": aws.policy["Statement"] + statements}
    yield aws.fake.hosting
    assert not aws.fake.hosting.violations


@pytest.fixture
def command(hosting, capsys):
    def as_json(*arguments, status=0):
        assert run([*map(str, arguments), "--json"]) == status
        document = json.loads(capsys.readouterr().out)
        return document["error"] if status else document

    return as_json


def deploy(model=OLD, **options):
    return gbdtlaunch.deploy(model, "churn", **{"stack": STACK, "yes": True} | options)


def failure(*arguments, **options):
    with pytest.raises(gbdtlaunch.Error) as caught:
        deploy(*arguments, **options)
    assert not isinstance(caught.value, gbdtlaunch.Refused)
    assert "gbdtlaunch undeploy churn" in caught.value.__notes__[0]
    return caught.value


def listed(aws):
    return EndpointListing(S3Prefix(aws.root, Account())).documents


def sagemaker_writes(aws):
    writes = [(name, sent) for name, sent in aws.writes() if "Bucket" not in sent]
    repeats = zip(writes, [None, *writes], strict=False)  # while a new config is not yet visible
    return [{"operation": w[0], "request": w[1]} for w, before in repeats if w != before]


def assert_only(aws, run_id):
    """The endpoint serves this run's model, and nothing is left of any other."""
    hosting, [endpoint] = aws.fake.hosting, listed(aws)
    assert (endpoint["state"], endpoint["run"], endpoint["verified"]) == ("InService", run_id, True)
    assert [*hosting.models] == [*hosting.configs] == [hosting.endpoints["churn"].config]
    assert set(aws.keys("endpoints/")) == {RECORD, aws.key_of(endpoint["archive"])}


def assert_nothing_is_left(aws):
    hosting = aws.fake.hosting
    assert hosting.endpoints == hosting.configs == hosting.models == {}
    assert not [key for key in aws.keys("endpoints/") if not key.endswith(".lock")]


def test_an_endpoint_answers_as_predict_does_until_it_is_undeployed(aws, command):
    done = command(
        "deploy", OLD, "--endpoint", "churn", "--stack", STACK, "--instances", 2, "--yes"
    )
    assert (done["endpoint"], done["state"], done["usd_per_hour"]) == ("churn", "InService", 18)
    writes = [arguments.get("Key", name) for name, arguments in aws.writes()]
    assert writes.index(RECORD) < writes.index("CreateModel")
    assert aws.fake.calls["InvokeEndpoint"] == 8
    table = SAMPLES / "tables/customers-new.csv"
    answer = boto3.client("sagemaker-runtime").invoke_endpoint(
        EndpointName="churn", ContentType="text/csv", Accept="text/csv", Body=table.read_bytes()
    )
    gbdtlaunch.predict(OLD, table, out="expected.csv")
    assert answer["Body"].read() == Path("expected.csv").read_bytes()
    [billed] = command("runs")["endpoints"]
    assert (billed["endpoint"], billed["usd_per_month"]) == ("churn", 18 * 730)

    planned = command("undeploy", "churn", "--dry-run")
    aws.calls.clear()
    gone = command("undeploy", "churn")
    assert (gone["state"], gone["usd_per_hour"]) == ("Deleted", 0)
    assert planned["requests"] == gone["requests"] == sagemaker_writes(aws)
    assert_nothing_is_left(aws)
    assert not command("runs")["endpoints"]
    assert "no such endpoint" in command("undeploy", "churn", status=2)["cause"]


@pytest.mark.slow
def test_a_colleague_deploys_a_run_from_the_bucket_and_a_third_sees_it_billed(
    aws, command, workspace
):
    trained = gbdtlaunch.train(dataset_for(rows=200, to=aws.root), to=aws.root, rounds=2)
    shutil.rmtree(workspace)
    deploy(trained.id)
    shutil.rmtree(workspace)
    [billed] = command("runs", "--stack", STACK)["endpoints"]
    assert (billed["run"], billed["usd_per_hour"]) == (trained.id, 9)


def test_a_dry_run_writes_nothing_and_prints_the_requests_that_are_sent(aws, command, workspace):
    for model, last in (OLD, "CreateEndpoint"), (NEW, "DeleteModel"):
        arguments = "deploy", model, "--endpoint", "churn", "--stack", STACK, "--tag", "team=risk"
        aws.calls.clear()
        planned = command(*arguments, "--dry-run", "--yes")
        assert not aws.writes()
        assert workspace.exists() == (model == NEW)
        done = command(*arguments, "--yes")
        assert planned["requests"] == done["requests"] == sagemaker_writes(aws)
        assert (planned["state"], planned["requests"][-1]["operation"]) == ("Planned", last)


def test_it_shows_the_price_and_needs_a_yes_whatever_the_config_says(aws, hosting, capsys):
    write("cluster: {max_cost: 5, instances: 8, instance_type: ml.m5.4xlarge}", "gbdtlaunch.yaml")
    assert run(["deploy", str(OLD), "--endpoint", "churn", "--stack", STACK]) == 2
    shown = capsys.readouterr().err
    assert "1 x ml.m5.large" in shown
    assert "$9.000 an hour, $6,570.00 a month" in shown
    assert "$0.500 an hour, $365.00 a month" in refusal(deploy, yes=False, price=0.5).cause
    assert not aws.writes()


def test_a_new_model_replaces_the_old_with_no_gap_and_keeps_the_fleet(aws, hosting):
    deploy(instance_type="ml.c5.xlarge", instances=2)
    hosting.endpoints["churn"].instances = 3  # it has been scaled since
    hosting.faults.stale_describes = 2
    done = deploy(NEW).to_dict()
    assert (done["instance_type"], done["instances"]) == ("ml.c5.xlarge", 3)
    assert not aws.fake.calls["DeleteEndpoint"]
    assert_only(aws, NEW_RUN)
    assert deploy(NEW).to_dict()["requests"] == []


@pytest.mark.parametrize("gives_reason", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_failed_update_is_reported_although_it_ends_in_service(aws, hosting, gives_reason):
    deploy()
    hosting.faults.failed_starts, hosting.faults.gives_reason = 1, gives_reason
    cause = failure(NEW).cause
    assert "still serves its previous model" in cause
    assert ("ping health check" in cause) == gives_reason
    assert_only(aws, OLD_RUN)


@pytest.mark.slow
def test_a_failed_endpoint_is_not_billed_and_a_retry_replaces_it(aws, hosting):
    hosting.faults.failed_starts = 1
    assert "could not be created" in failure().cause
    assert [(each["state"], each["usd_per_hour"]) for each in listed(aws)] == [("Failed", 0)]
    deploy(NEW)
    assert_only(aws, NEW_RUN)


def slightly_wrong(body):
    answer = json.loads(body)
    row = answer["predictions"][0]
    row[[*row][-1]] += 0.01
    return json.dumps(answer)


def test_wrong_answers_fail_and_an_update_goes_back_to_the_checked_model(aws, hosting):
    hosting.faults.distortions = [lambda body: "0.5", None, slightly_wrong]
    assert "still serving" in failure(NEW).remedy
    assert [each["verified"] for each in listed(aws)] == [False]
    deploy(OLD)
    error = failure(NEW)
    assert "check row 1" in error.cause
    assert OLD_RUN in error.remedy
    assert_only(aws, OLD_RUN)


@pytest.mark.slow
def test_a_refusal_by_aws_leaves_things_as_they_were(aws, hosting):
    hosting.faults.quota = 1
    assert "quota" in refusal(deploy, instances=2).remedy
    assert_nothing_is_left(aws)
    deploy()
    assert "both fleets" in refusal(deploy, NEW).remedy
    assert_only(aws, OLD_RUN)


@pytest.mark.slow
def test_an_endpoint_that_cannot_be_checked_is_a_failure_that_a_retry_finishes(aws, hosting):
    aws.fake.denied = {"InvokeEndpoint"}
    assert "DeployPolicyArn" in failure().remedy
    aws.fake.denied = set()
    deploy()
    assert_only(aws, OLD_RUN)


@pytest.mark.slow
def test_calls_whose_answers_were_lost_are_not_failures(aws, hosting):
    creations = {"CreateModel", "CreateEndpointConfig", "CreateEndpoint", "UpdateEndpoint"}
    hosting.faults.lost_answers = creations | {"DeleteModel", "DeleteEndpoint"}
    deploy(OLD)
    deploy(NEW)
    assert_only(aws, NEW_RUN)
    gbdtlaunch.undeploy("churn")
    assert_nothing_is_left(aws)
    assert not hosting.faults.lost_answers


class Killed(BaseException):
    pass


def is_killed_after(writes, action, monkeypatch):
    """Let so many writes reach AWS and no further call, so that the command cannot tidy up."""
    call, left = BaseClient._make_api_call, [writes]

    def dying(client, operation, arguments):
        if "gbdtlaunch" in (client.meta.config.user_agent_extra or ""):
            if not left[0]:
                raise Killed
            is_lease = arguments.get("Key", "").endswith(".lock")
            left[0] -= operation.startswith(("Put", "Create", "Update", "Delete")) and not is_lease
        return call(client, operation, arguments)

    with monkeypatch.context() as patch:
        patch.setattr(BaseClient, "_make_api_call", dying)
        try:
            action()
        except Killed:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize(
    ("killed", "then"),
    [("create", "retry"), ("create", "undeploy"), ("update", "retry"), ("undeploy", "undeploy")],
)
def test_a_command_killed_after_any_write_is_finished_from_another_workspace(
    aws, hosting, monkeypatch, workspace, killed, then
):
    monkeypatch.setattr("gbdtlaunch.store.leases.LAPSE_SECONDS", 0)

    def undeploy():
        gbdtlaunch.undeploy("churn", stack=STACK)

    for writes in range(1, 30):
        if killed != "create":
            deploy(OLD)
        action = undeploy if killed == "undeploy" else lambda: deploy(NEW)
        if not is_killed_after(writes, action, monkeypatch):
            break
        shutil.rmtree(workspace, ignore_errors=True)
        assert aws.keys(RECORD) or not (hosting.endpoints or hosting.models)
        if then == "retry":
            deploy(NEW)
            assert_only(aws, NEW_RUN)
        if killed != "update" and aws.keys(RECORD):
            undeploy()
        if killed != "update":
            assert_nothing_is_left(aws)
    assert 5 < writes < 29


@pytest.mark.slow
def test_while_an_update_runs_both_fleets_are_listed_as_billed(aws, hosting, monkeypatch):
    deploy()
    assert is_killed_after(6, lambda: deploy(NEW, instances=2), monkeypatch)
    assert [(each["state"], each["usd_per_hour"]) for each in listed(aws)] == [("Updating", 27)]


def test_a_second_command_is_refused_while_one_is_at_work(aws, hosting, monkeypatch):
    monkeypatch.setattr("gbdtlaunch.store.leases.RENEW_SECONDS", 0.05)
    with S3Prefix(aws.root, Account()).exclusive("endpoints/churn/endpoint.lock"):
        assert "another command" in refusal(deploy).cause
    assert_nothing_is_left(aws)


def test_undeploy_needs_neither_the_workspace_nor_a_readable_record(aws, hosting, workspace):
    deploy()
    shutil.rmtree(workspace)
    aws.put(RECORD, b"{")
    [unknown] = listed(aws)
    assert (unknown["state"], unknown["usd_per_hour"]) == (None, None)
    assert "damaged" in gbdtlaunch.undeploy("churn").notices[0]
    assert hosting.endpoints == hosting.configs == hosting.models == {}


@pytest.mark.slow
def test_a_workspace_lists_its_endpoint_while_it_is_billed_whoever_deletes_what(aws, command):
    deploy(stack=None, to=aws.root, role=aws.role)
    aws.s3.delete_object(Bucket=aws.bucket, Key=RECORD)
    [billed] = command("runs")["endpoints"]
    assert (billed["state"], billed["usd_per_hour"]) == ("InService", None)
    aws.fake.hosting.endpoints.clear()
    assert command("runs")["endpoints"] == link_paths() == []


@pytest.mark.slow
def test_another_account_does_not_take_a_billed_endpoint_for_gone(aws, hosting):
    deploy()
    record = json.load(aws.s3.get_object(Bucket=aws.bucket, Key=RECORD)["Body"])
    aws.put(RECORD, json.dumps(record | {"account": "210987654321"}).encode())
    hosting.endpoints.clear()
    assert "210987654321" in refusal(gbdtlaunch.undeploy, "churn").cause
    assert [each["state"] for each in listed(aws)] == [None]


def test_other_peoples_endpoints_are_left_alone(aws, hosting):
    theirs = hosting.endpoints["churn"] = Endpoint("churn", "c", [], "InService", describes_left=0)
    assert "only endpoints that it deployed" in refusal(deploy).cause
    assert "only endpoints that it deployed" in refusal(gbdtlaunch.undeploy, "churn").cause
    theirs.tags = [{"Key": "team", "Value": "b"}, {"Key": ROOT_TAG, "Value": "s3://theirs"}]
    assert "s3://theirs" in refusal(deploy).cause
    assert "s3://theirs" in refusal(gbdtlaunch.undeploy, "churn", stack=STACK).cause
    theirs.name = "Churn"
    assert "ignores the case" in refusal(deploy).cause
    assert not aws.writes()


def test_what_an_endpoint_reads_is_neither_cleaned_nor_overwritten(aws, command):
    own = f"{aws.root}/runs/mine/model.tar.gz"
    deploy(out=own)
    assert "endpoint churn reads" in refusal(deploy, NEW, out=own).cause
    served = deploy(NEW).to_dict()["archive"]
    assert "endpoints/churn" in refusal(gbdtlaunch.export, OLD, served, stack=STACK).cause
    for run_id in OLD_RUN, NEW_RUN:
        aws.put(f"runs/{run_id}/model.ubj")
    cleaned = command("clean", "--stack", STACK, "--all", "--yes")
    assert [item["uri"] for item in cleaned["items"]] == [f"{aws.root}/runs/{OLD_RUN}"]
    assert_only(aws, NEW_RUN)
    gbdtlaunch.undeploy("churn")
    assert aws.keys(aws.key_of(own))


def test_bad_options_are_refused_before_anything_is_written(aws, hosting):
    for options, words in [
        ({"instance_type": "m5.large"}, "Did you mean 'ml.m5.large'"),
        ({"instance_type": "ml.c6g.large"}, "Arm"),
        ({"instances": 0}, "1 or more"),
        ({"price": -1}, "greater than 0"),
        ({"out": "model.tar.gz"}, "from S3"),
        ({"out": f"{aws.root}/model.tar.gz"}, "cannot read"),
        ({"stack": None}, "a place in S3"),
        ({"stack": None, "to": aws.root}, "execution role"),
    ]:
        assert words in str(refusal(deploy, **options))
    assert "hyphens" in refusal(gbdtlaunch.deploy, OLD, "my_model", stack=STACK).remedy
    assert "hyphens" in refusal(gbdtlaunch.undeploy, "../*").remedy
    aws.fake.denied = {"GetProducts"}
    assert refusal(deploy, instance_type="ml.m6i.large").place == "--price"
    assert not aws.writes()


@pytest.mark.slow
def test_a_released_stack_serves_once_setup_has_updated_it(aws, command, monkeypatch):
    aws.beyond_the_stack = True
    monkeypatch.setattr("gbdtlaunch.backends.sagemaker.account.deployment.POLL_SECONDS", 0)
    template = (REPOSITORY / "tests/formats/stack/0.1.0.yaml").read_text()
    stacks = aws.clients["cloudformation"]
    stacks.create_stack(StackName="old", TemplateBody=template, Capabilities=["CAPABILITY_IAM"])
    assert "gbdtlaunch setup --stack old" in refusal(deploy, stack="old").remedy
    assert "DeployPolicyArn" in command("setup", "--stack", "old", "--yes")["outputs"]
    assert deploy(stack="old").state == "InService"


@pytest.mark.slow
def test_a_launcher_sees_what_is_billed_and_cannot_deploy_or_undeploy(aws, hosting):
    deploy()
    aws.enforced = aws.launcher_policy
    assert_only(aws, OLD_RUN)
    assert "DeployPolicyArn" in refusal(deploy, NEW).remedy
    another = refusal(gbdtlaunch.deploy, NEW, "another", to=aws.root, role=aws.role, yes=True)
    assert "DeployPolicyArn" in another.remedy
    assert "DeployPolicyArn" in refusal(gbdtlaunch.undeploy, "churn").remedy


def test_the_policy_reaches_only_endpoints_that_were_created_with_our_tag(aws, hosting):
    policy, endpoint = deploy_policy(aws), f"arn:aws:sagemaker:{ACCOUNT}:endpoint/theirs"
    for action in "AddTags", "DeleteEndpoint", "InvokeEndpoint", "UpdateEndpoint":
        assert not grants(policy, f"sagemaker:{action}", endpoint)
    conditions = [statement.get("Condition") for statement in policy["Statement"]]
    assert {"Null": {f"aws:ResourceTag/{ROOT_TAG}": "false"}} in conditions
    assert {"Key": ROOT_TAG, "Value": aws.root} in deploy(dry_run=True).requests[-1][1]["Tags"]
    role = role_policy(aws.clients["iam"], outputs(aws)["EndpointRoleArn"])
    bucket = f"arn:aws:s3:::{aws.bucket}"
    assert not grants(role, "s3:GetObject", f"{bucket}/datasets/a/train/part-00000.csv")
    assert not grants(role, "s3:PutObject", f"{bucket}/endpoints/churn/a/model.tar.gz")
