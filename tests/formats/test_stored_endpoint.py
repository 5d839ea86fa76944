from pathlib import Path

from gbdtlaunch.backends.sagemaker.serving.record import EndpointLink, EndpointRecord

SAMPLES = Path(__file__).with_name("endpoint")


def test_an_endpoints_record_and_link_still_say_where_it_is_and_what_it_costs():
    record = EndpointRecord.load(SAMPLES / "endpoint.json")
    link = EndpointLink.load(SAMPLES / "link.json")
    assert (record.endpoint, record.account, record.region) == (
        "churn",
        "123456789012",
        link.region,
    )
    serving = record.revision(record.verified)
    assert (serving.instances, serving.usd_per_instance_hour) == (1, 0.115)
    assert serving.archive == f"{link.root}/endpoints/churn/{serving.digest}/model.tar.gz"
