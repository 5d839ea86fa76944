import json
from pathlib import Path

import pytest

from gbdtlaunch import Dataset, plan, shard, train
from gbdtlaunch.common.aws import AwsError
from gbdtlaunch.data.datasets.shards import writing
from gbdtlaunch.store import s3
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, learnable, refusal, write, write_table


def content_of(aws, uri):
    return aws.s3.get_object(Bucket=aws.bucket, Key=aws.key_of(uri))["Body"].read()


def assert_same_shards(aws, remote, local):
    for channel in ("train", "validation"):
        for theirs, ours in zip(remote.to_dict()[channel], local.to_dict()[channel], strict=True):
            assert content_of(aws, theirs["uri"]) == Path(ours["uri"]).read_bytes()


def test_shards_go_up_with_checksums_and_the_manifest_last(aws):
    remote = dataset_for(validation=0.2, to=aws.root + "/")
    assert remote.location == f"{aws.root}/datasets/{remote.id}"
    assert_same_shards(aws, remote, dataset_for(validation=0.2))
    assert len(aws.keys(f"datasets/{remote.id}/train/")) == 8
    assert len(aws.keys()) == 19  # with the manifest, the owner and the sample
    assert all(arguments["ChecksumCRC32"] for _, arguments in aws.writes())
    assert aws.writes()[-1][1]["Key"] == f"datasets/{remote.id}/manifest.json"
    assert Dataset(remote.location + "/manifest.json").to_dict() == remote.to_dict()


def test_an_unchanged_dataset_uploads_nothing(aws):
    remote, local = dataset_for(stack=STACK), dataset_for()
    aws.calls.clear()
    assert (
        dataset_for(to=aws.root).location == shard(local, to=aws.root).location == remote.location
    )
    assert not aws.writes()


def test_an_interrupted_upload_is_no_dataset_and_continues_where_it_stopped(aws, monkeypatch):
    send = s3.S3Prefix.write

    def failing(target, name, content):
        if name.endswith("00005.csv"):
            raise AwsError("connection lost", name, "Try again.")
        send(target, name, content)

    with monkeypatch.context() as patch:
        patch.setattr(s3.S3Prefix, "write", failing)
        assert "connection lost" in refusal(dataset_for, to=aws.root).cause
    arrived = set(aws.keys())
    assert arrived
    assert not any(key.endswith("manifest.json") for key in arrived)
    aws.calls.clear()
    dataset_for(to=aws.root).verify()
    assert {arguments["Key"] for _, arguments in aws.writes()} == set(aws.keys()) - arrived


def test_parts_go_up_while_rows_are_dealt_and_an_unfinished_upload_is_adopted(aws, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)
    monkeypatch.setattr(writing, "_BUFFER_BYTES", 2**20)
    monkeypatch.setattr("gbdtlaunch.data.readers.base.SPLIT_BYTES", 2**20)
    write("".join(f"{row % 2},{'1.25,' * 99}{row}\n" for row in range(24_000)))
    grew, sizes = s3.Upload.grew, []

    def interrupted(self, name, size):
        grew(self, name, size)
        sizes.append(size)
        if size > 6 * 2**20:
            self._multiparts[name].parts[0].result()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(s3.Upload, "grew", interrupted)
        with pytest.raises(KeyboardInterrupt):
            shard("data.csv", shards=1, to=aws.root)
    assert aws.writes()[0][1]["Key"].endswith("owner.json")
    assert [name for name, _ in aws.writes()[1:]] == ["CreateMultipartUpload", "UploadPart"]
    assert sizes[-1] < Path("data.csv").stat().st_size

    remote = shard("data.csv", shards=1, to=aws.root)
    assert [name for name, _ in aws.writes()].count("CreateMultipartUpload") == 1
    assert_same_shards(aws, remote, shard("data.csv", shards=1))
    assert not aws.s3.list_multipart_uploads(Bucket=aws.bucket).get("Uploads")


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("train/_SUCCESS", lambda old: b"", "not in the manifest"),
        ("validation/", lambda old: b"", "not in the manifest"),
        ("train/part-00002.csv", None, "missing"),
        ("train/part-00002.csv", lambda old: old.replace(b"3", b"4", 1), "checksum"),
        ("train/part-00002.csv", lambda old: old * 2, "bytes, not"),
    ],
)
def test_a_stray_missing_or_changed_object_is_refused_by_name(aws, name, damage, words):
    dataset = dataset_for(to=aws.root)
    planned = plan(dataset, backend="sagemaker", stack=STACK, preset="xgboost")
    uri = f"{dataset.location}/{name}"
    if damage:
        aws.put(aws.key_of(uri), damage(content_of(aws, uri) if "part" in name else b""))
    else:
        aws.s3.delete_object(Bucket=aws.bucket, Key=aws.key_of(uri))
    for error in refusal(plan, backend="sagemaker", stack=STACK), refusal(planned.submit, yes=True):
        assert error.place == uri
        assert words in error.cause
    assert not aws.fake.jobs


def test_sharding_again_mends_a_changed_object(aws):
    dataset = dataset_for(to=aws.root)
    aws.put(f"datasets/{dataset.id}/train/part-00001.csv")
    aws.calls.clear()
    dataset_for(to=aws.root).verify()
    assert len(aws.writes()) == 1


def test_scale_factors_are_copied_on_the_server_once(aws):
    dataset = dataset_for(to=aws.root, shards=2, validation=0.1)
    aws.calls.clear()
    for _ in range(2):
        planned = plan(dataset, backend="sagemaker", stack=STACK, factor=3)
        planned.upload()
    assert [name for name, _ in aws.writes()] == ["CopyObject"] * 6
    train_prefix, validation_prefix = (
        channel["DataSource"]["S3DataSource"]["S3Uri"]
        for channel in planned.request["InputDataConfig"]
    )
    assert len(aws.keys(aws.key_of(train_prefix))) == 6
    assert validation_prefix == f"{dataset.location}/validation/"
    dataset.verify()


def test_the_local_backend_trains_a_copy_of_a_dataset_on_s3(aws, workspace):
    dataset = dataset_for(to=aws.root)
    status = train(instances=2, rounds=1).to_dict()
    assert (status["state"], status["dataset"]) == (
        "completed",
        str(workspace / "datasets" / dataset.id),
    )


def test_a_bucket_that_is_not_there_is_refused_before_the_table_is_read(aws):
    aws.beyond_the_stack = True
    assert "NoSuchBucket" in refusal(shard, write("1,2\n0,x\n"), to="s3://nowhere/x").cause
    assert "s3://bucket/prefix" in refusal(shard, "data.csv", to="s3://").remedy
    assert "no Dataset here" in refusal(plan, f"{aws.root}/typo").cause


def test_a_kms_key_encrypts_shards_and_no_record_holds_credentials(aws, workspace):
    write_table(*learnable())
    aws.key_named("alias/k")
    plan("data.csv", backend="sagemaker", stack=STACK, kms_key="alias/k", rounds=1).submit(
        yes=True
    ).wait()
    assert {a["SSEKMSKeyId"] for name, a in aws.writes() if name == "PutObject"} == {"alias/k"}
    for record in workspace.rglob("*.json"):
        assert "testing" not in json.dumps(json.loads(record.read_text())).replace(
            str(workspace), ""
        )
