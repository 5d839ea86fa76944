"""`setup`, against moto. `statuses` supplies the slow and failed states that moto never reaches."""

import json

import pytest
from botocore.client import BaseClient

from gbdtlaunch.cli.main import run
from tests.backends.sagemaker.fixtures import STACK
from tests.backends.sagemaker.policy import studio_policy
from tests.support import REPOSITORY, write

TEMPLATE = (REPOSITORY / "infra/gbdtlaunch.yaml").read_text()


@pytest.fixture
def admin(aws, monkeypatch):
    aws.beyond_the_stack = True
    monkeypatch.setattr("gbdtlaunch.backends.sagemaker.account.deployment.POLL_SECONDS", 0)
    return aws


@pytest.fixture
def setup(admin, capsys):
    def command(*arguments, status=0):
        assert run(["setup", *arguments, "--json"]) == status
        document = json.loads(capsys.readouterr().out)
        return document["error"] if status else document

    return command


@pytest.fixture
def statuses(admin, monkeypatch):
    """What the next descriptions of an existing stack say, in turn."""
    queued, call = [], BaseClient._make_api_call

    def overriding(client, operation, arguments):
        answer = call(client, operation, arguments)
        if operation == "DescribeStacks" and queued:
            answer["Stacks"][0]["StackStatus"] = queued.pop(0)
        if operation == "DescribeStackEvents":
            answer["StackEvents"] = [
                {"LogicalResourceId": name, "ResourceStatus": status, "ResourceStatusReason": why}
                for name, status, why in [
                    ("Bucket", "CREATE_FAILED", "Resource creation cancelled"),
                    ("ExecutionRole", "CREATE_FAILED", "not authorized: iam:CreateRole"),
                    ("gbdtlaunch", "CREATE_IN_PROGRESS", "User Initiated"),
                    ("Bucket", "UPDATE_FAILED", "an earlier operation's failure"),
                ]
            ]
        return answer

    monkeypatch.setattr(BaseClient, "_make_api_call", overriding)
    return queued


def deploy(aws, body):
    aws.clients["cloudformation"].create_stack(
        StackName="gbdtlaunch", TemplateBody=body, Capabilities=["CAPABILITY_IAM"]
    )


def operations(aws):
    return [name for name, _ in aws.writes()]


def test_it_makes_a_stack_that_doctor_passes_and_a_second_run_changes_nothing(admin, setup):
    first = setup("--yes")
    assert (first["stack"], first["action"], first["deployed"]) == ("gbdtlaunch", "create", True)
    second = setup()
    assert (second["action"], second["deployed"]) == ("none", False)
    assert second["outputs"] == first["outputs"]
    assert operations(admin) == ["CreateStack"]
    assert run(["doctor", "--stack", "gbdtlaunch"]) == 0


@pytest.mark.parametrize(("reply", "status"), [("y", 0), ("n", 2)])
def test_it_shows_every_resource_and_asks(admin, capsys, monkeypatch, reply, status):
    def replying(*_, **__):
        shown = capsys.readouterr().err
        assert "account 123456789012, eu-west-1" in shown
        assert all(name in shown for name in ("Bucket", "Role", "LauncherPolicy", "VpcAccess"))
        assert not admin.writes()
        return reply == "y"

    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("typer.confirm", replying)
    assert run(["setup", "--region", "eu-west-1"]) == status
    assert bool(admin.writes()) == (reply == "y")
    assert ("doctor --stack gbdtlaunch" in capsys.readouterr().out) == (reply == "y")


def test_without_consent_nothing_is_written(admin, setup):
    write("cluster: {stack: ours}", "gbdtlaunch.yaml")
    planned = setup("--dry-run", "--yes")
    assert (planned["stack"], planned["action"], planned["deployed"]) == ("ours", "create", False)
    assert setup(status=2)["place"] == "--yes"
    assert not admin.writes()


def test_the_template_is_printed_without_a_call(admin, capsys):
    assert run(["setup", "--template"]) == 0
    assert capsys.readouterr().out == TEMPLATE
    assert not admin.calls


def test_a_stack_of_another_version_is_updated_after_showing_the_difference(admin, setup):
    deploy(admin, TEMPLATE.partition("  VpcAccessPolicyArn:")[0])
    before = setup("--dry-run")
    assert before["action"] == "update"
    assert "+  VpcAccessPolicyArn:" in before["diff"]
    after = setup("--yes")
    assert after["outputs"].items() > before["outputs"].items()
    assert setup()["action"] == "none"
    assert operations(admin) == ["UpdateStack"]


def test_a_released_stack_is_updated_and_keeps_its_bucket(admin, setup):
    deploy(admin, (REPOSITORY / "tests/formats/stack/0.1.0.yaml").read_text())
    before, after = setup("--dry-run"), setup("--yes")
    assert (before["action"], after["deployed"]) == ("update", True)
    assert after["outputs"]["Bucket"] == before["outputs"]["Bucket"]
    assert "TableRoleArn" in after["outputs"]


def test_comments_are_no_reason_to_update(admin, setup):
    deploy(admin, f"# Reviewed.\n{TEMPLATE}")
    assert setup()["action"] == "none"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (json.dumps({"Resources": {"Bucket": {"Type": "AWS::S3::Bucket"}}}), "was not made from"),
        (TEMPLATE.replace("Outputs:", "  Mine: {Type: AWS::S3::Bucket}\nOutputs:"), "delete Mine"),
    ],
    ids=["foreign", "extended"],
)
def test_other_peoples_resources_are_never_replaced(admin, setup, body, words):
    deploy(admin, body)
    assert words in setup("--yes", status=2)["cause"]
    assert not admin.writes()


def test_a_deployment_under_way_is_awaited_and_not_repeated(admin, setup, statuses):
    statuses += ["CREATE_IN_PROGRESS"] * 2
    assert setup("--stack", STACK, "--yes")["action"] == "none"
    assert not statuses
    assert not admin.writes()


@pytest.mark.parametrize("status", ["REVIEW_IN_PROGRESS", "UPDATE_ROLLBACK_FAILED"])
def test_a_stuck_stack_is_refused(admin, setup, statuses, status):
    statuses.append(status)
    assert status in setup("--stack", STACK, "--yes", status=2)["cause"]
    assert not admin.writes()


def test_a_failure_names_its_first_cause_and_the_next_run_starts_afresh(admin, setup, statuses):
    statuses += ["CREATE_IN_PROGRESS", "ROLLBACK_IN_PROGRESS", "ROLLBACK_COMPLETE"]
    cause = setup("--yes", status=1)["cause"]
    assert cause.endswith("ExecutionRole: not authorized: iam:CreateRole")
    statuses.append("ROLLBACK_COMPLETE")
    assert setup("--yes")["deployed"]
    assert operations(admin) == ["CreateStack", "DeleteStack", "CreateStack"]


def test_a_bad_name_and_missing_rights_are_refused_with_remedies(admin, setup):
    assert "hyphens" in setup("--stack", "my_stack", status=2)["remedy"]
    admin.enforced = studio_policy()
    assert "--template" in setup("--yes", status=2)["remedy"]
