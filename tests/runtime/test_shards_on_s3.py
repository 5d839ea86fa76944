import io
from types import SimpleNamespace

import pytest

from experiments.faults.proxy import proxied
from gbdtlaunch.runtime.shards import s3
from gbdtlaunch.runtime.util import retrying


def test_a_worker_outlasts_an_outage_but_does_not_wait_for_a_missing_shard(minio, monkeypatch):
    minio.s3.put_object(Bucket=minio.name, Key="part-00000.csv", Body=b"0,1\n")
    with proxied(minio.endpoint) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", proxy.endpoint)
        monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
        monkeypatch.setattr(s3, "_client", s3._client.__wrapped__)
        clock = SimpleNamespace(monotonic=lambda: 0, sleep=lambda _: proxy.cut(0))
        monkeypatch.setattr(retrying, "time", clock)
        proxy.cut(3600)
        s3.download(f"{minio.root}/part-00000.csv", copy := io.BytesIO(), None, None)
        assert copy.getvalue() == b"0,1\n"

        clock.sleep = lambda _: pytest.fail("it tried again")
        with pytest.raises(OSError, match="404"):
            s3.download(f"{minio.root}/gone.csv", io.BytesIO(), None, None)
