"""Against the installed SageMaker SDK. `make test-sdk` runs these on versions 2 and 3."""

import importlib.util

import pytest

from gbdtlaunch import plan
from gbdtlaunch.backends.sagemaker.images import REGISTRIES, VERSIONS, image_for
from tests.backends.sagemaker.fixtures import STACK
from tests.support import dataset_for, eventually, refusal

HAS_SDK = importlib.util.find_spec("sagemaker") is not None
with_sdk = pytest.mark.skipif(not HAS_SDK, reason="needs the sagemaker extra")
EVERYTHING = {"spot": True, "kms_key": "key-id", "subnets": ["subnet-1"], "tags": {"a": "b"},
              "security_groups": ["sg-1"], "network_isolation": True}  # fmt: skip


def within(ours, theirs):
    """The SDK may add defaults, but may not drop or change anything of ours."""
    if isinstance(ours, dict):
        return {key: within(value, theirs.get(key)) for key, value in ours.items()}
    if isinstance(ours, list):
        return [within(*pair) for pair in zip(ours, theirs, strict=True)]
    return theirs


@with_sdk
@pytest.mark.parametrize("options", [{}, EVERYTHING])
def test_the_sdks_objects_launch_the_same_job(aws, options, monkeypatch):
    monkeypatch.setenv("SAGEMAKER_VALIDATE_ROLE", "false")  # moto cannot simulate a policy
    dataset = dataset_for(validation=0.2)
    planned = plan(dataset, backend="sagemaker", stack=STACK, instances=2, rounds=2, **options)
    planned.upload()
    objects = planned.to_sagemaker()
    ours = planned.request
    if isinstance(objects, tuple):
        objects[0].fit(objects[1], wait=False)
    else:
        objects.train(wait=False)
        del ours["ProfilerConfig"]  # a ModelTrainer has no such field
    del ours["TrainingJobName"]
    assert within(ours, aws.job.request) == ours
    assert aws.job.request["HyperParameters"] == ours["HyperParameters"]
    eventually(lambda: not aws.job.is_active)
    assert aws.job.described["TrainingJobStatus"] == "Completed"


@with_sdk
def test_our_image_table_agrees_with_the_sdks():
    try:
        from sagemaker.core import image_uris
    except ImportError:
        from sagemaker import image_uris

    config = image_uris.config_for_framework("xgboost")
    theirs = config.get("training", config)["versions"]
    assert set(VERSIONS) - set(theirs) <= {"3.2-0"}  # version 2 does not list it
    for version in set(VERSIONS) & set(theirs):
        assert theirs[version]["registries"] == REGISTRIES
        for region in REGISTRIES:
            assert image_for(version, region).uri == image_uris.retrieve("xgboost", region, version)


@pytest.mark.skipif(HAS_SDK, reason="needs an environment without the SDK")
def test_without_the_sdk_the_extra_is_named(aws):
    planned = plan(dataset_for(), backend="sagemaker", stack=STACK)
    assert 'pip install ".[sagemaker]"' in refusal(planned.to_sagemaker).remedy
