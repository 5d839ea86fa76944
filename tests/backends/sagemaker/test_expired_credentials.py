"""A job outlives the credentials of whoever follows it."""

import pytest
from botocore.client import BaseClient
from botocore.exceptions import ClientError, TokenRetrievalError

from gbdtlaunch import Error, Run, RunFailed, Study, resume, sweep
from gbdtlaunch.runs import job as job_module
from tests.backends.sagemaker.fake.job import Faults
from tests.backends.sagemaker.test_sagemaker_runs import CLOUD, FLAGS, trained
from tests.support import dataset_for, eventually, interruptible

S3_EXPIRED = ClientError({"Error": {"Code": "ExpiredToken"}, "ResponseMetadata": {}}, "GetObject")


@pytest.fixture
def sign_in(tmp_path, monkeypatch):
    """Keys in a file, as sign-in tools write them. The first key is "old"."""
    path = tmp_path / "credentials"

    def write(key):
        path.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=testing\n")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(path))
    monkeypatch.setattr(job_module, "OUTAGE_SECONDS", 1)
    write("old")
    return write


def fail_calls(patch, service, failure):
    """For what the fake cannot send: S3's answers, and botocore's own errors. Jobs go on."""
    call = BaseClient._make_api_call

    def failing(client, operation, arguments):
        is_ours = "gbdtlaunch" in (client.meta.config.user_agent_extra or "")
        if is_ours and client.meta.service_model.service_name == service and (error := failure()):
            raise error
        return call(client, operation, arguments)

    patch.setattr(BaseClient, "_make_api_call", failing)


def check_says_how_to_attach(action, run):
    with pytest.raises(Error, match="credentials have expired") as caught:
        action()
    assert not isinstance(caught.value, RunFailed)
    assert "The job goes on" in caught.value.remedy
    assert f"gbdtlaunch resume {run.id}" in caught.value.remedy


@pytest.mark.slow
def test_the_job_goes_on_and_the_same_run_follows_it_after_signing_in(aws, sign_in):
    run = trained(instances=1, detach=True)
    aws.fake.expired_keys.add("old")
    for action in (run.wait, run.logs, run.stop):
        check_says_how_to_attach(action, run)
    sign_in("new")
    assert run.wait().model
    assert (resume(run.id).state, len(aws.fake.jobs)) == ("completed", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("service", "error"),
    [
        ("s3", S3_EXPIRED),
        ("sagemaker", TokenRetrievalError(provider="sso", error_msg="Token has expired")),
        ("logs", RuntimeError("The refreshed credentials are still expired.")),
    ],
)
def test_nothing_is_collected_with_expired_credentials(aws, sign_in, monkeypatch, service, error):
    run = trained(instances=1, detach=True)
    with monkeypatch.context() as patch:
        fail_calls(patch, service, lambda: error)
        check_says_how_to_attach(run.wait, run)
    assert Run(run.id).wait().model


@pytest.mark.slow
def test_a_sweep_prints_how_to_resume_it(aws, sign_in, workspace):
    aws.fake.faults = Faults(never_starts=True)
    dataset_for()
    command = interruptible("sweep", "--instances", "1,2", *FLAGS, "--yes", "--json")
    eventually(lambda: len(aws.fake.jobs) == 2 and aws.fake.calls["DescribeTrainingJob"])
    aws.fake.expired_keys.add("old")
    printed = command.communicate(timeout=120)[0].decode()
    [study] = workspace.glob("studies/*")
    assert command.returncode == 1
    assert f"gbdtlaunch resume {study.name}" in printed
    assert all(job.is_active for job in aws.fake.jobs.values())


@pytest.mark.slow
def test_points_that_could_not_start_have_not_failed(aws, sign_in, monkeypatch, workspace):
    with monkeypatch.context() as patch:
        fail_calls(patch, "s3", lambda: aws.fake.jobs and S3_EXPIRED)
        with pytest.raises(Error, match="ExpiredToken"):
            sweep(dataset_for(), instances=[1, 2], yes=True, **CLOUD)
    [folder] = workspace.glob("studies/*")
    assert len(Study(folder).runs) == 1
    assert (resume(Study(folder), yes=True).state, len(aws.fake.jobs)) == ("completed", 2)


@pytest.mark.slow
def test_a_sweep_goes_on_with_keys_that_were_renewed_meanwhile(aws, sign_in, monkeypatch):
    create = aws.fake.CreateTrainingJob

    def create_and_renew(request):
        sign_in("new")
        aws.fake.expired_keys.add("old")
        return create(request)

    monkeypatch.setattr(aws.fake, "CreateTrainingJob", create_and_renew)
    assert sweep(dataset_for(), instances=[1, 2], yes=True, **CLOUD).state == "completed"
