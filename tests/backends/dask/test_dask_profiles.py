"""Dask's workers read S3 as the role that a profile assumes, as boto3 would."""

import pytest
from botocore.signers import RequestSigner

import gbdtlaunch
from gbdtlaunch.backends.dask import tasks
from gbdtlaunch.runtime.shards import s3
from tests.support import dataset_for, write

PROFILES = """[profile keys]
aws_access_key_id = OWN
aws_secret_access_key = secret
[profile reader]
source_profile = keys
role_arn = arn:aws:iam::123456789012:role/reader
"""


@pytest.fixture
def signed_with(aws, monkeypatch, tmp_path):
    """The access keys of the requests for objects. An assumed role's begins with ASIA."""
    aws.put("datasets/a.csv")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / write(PROFILES, "config")))
    keys, sign = [], RequestSigner.sign

    def recording(signer, operation, request, *rest, **named):
        sign(signer, operation, request, *rest, **named)
        if operation == "GetObject":
            keys.append(request.headers["Authorization"].partition("Credential=")[2][:4])

    monkeypatch.setattr(RequestSigner, "sign", recording)
    s3._client.cache_clear()
    yield keys
    s3._client.cache_clear()


@pytest.mark.parametrize(
    ("given", "in_environment", "key"),
    [("reader", None, "ASIA"), (None, "reader", "ASIA"), ("only-the-launchers", None, "test")],
)
def test_a_worker_checks_and_reads_a_shard_as_the_profiles_role(
    aws, signed_with, monkeypatch, tmp_path, given, in_environment, key
):
    if in_environment:
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.setenv("AWS_PROFILE", in_environment)
    uri = f"{aws.root}/datasets/a.csv"
    assert tasks.unreadable([uri], None, given) is None
    with (tmp_path / "copy").open("wb") as copy:
        s3.download(uri, copy, None, given)
    assert (tmp_path / "copy").read_bytes() == b"1,2\n"
    assert signed_with == [key, key]
    assert "NoSuchKey" in tasks.unreadable([f"{uri}.absent"], None, given)


def test_the_job_names_the_profile_for_its_workers(aws, signed_with):
    options = {"backend": "dask", "to": aws.root, "profile": "reader"}
    assert gbdtlaunch.plan(dataset_for(rows=40, shards=2), **options).request["profile"] == "reader"
