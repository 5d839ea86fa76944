"""The arguments of CreateTrainingJob."""

from typing import Any

from ...common.errors import Refused
from ...config.spec import ClusterSpec
from ...jobs.definition import Input, JobDef
from .account.encryption import Encryption
from .account.instances import InstanceType
from .images import Image

JOB_PREFIX = "gbdtlaunch-"

_SPOT_WAIT_SECONDS = 3600
_MAX_VOLUME_GB = 16_384


def build_request(
    job: JobDef, image: Image, encryption: Encryption, storage: str
) -> dict[str, Any]:
    """The request for a job of any kind. `storage` is the job's own prefix."""
    cluster = job.cluster
    assert cluster.instance_type and cluster.max_runtime
    kind, tags = InstanceType(cluster.instance_type), {**(cluster.tags or {}), **job.tags}
    request: dict[str, Any] = {
        "TrainingJobName": JOB_PREFIX + job.id,
        # MetricDefinitions would be refused for this image.
        "AlgorithmSpecification": {"TrainingImage": image.uri, "TrainingInputMode": "File"},
        "RoleArn": cluster.role,
        "OutputDataConfig": {"S3OutputPath": storage},
        "ResourceConfig": {
            "InstanceType": kind.name,
            "InstanceCount": cluster.instances,
            "VolumeSizeInGB": _checked_volume(job.disk_gb(kind.vcpus), kind),
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": cluster.max_runtime},
        "ProfilerConfig": {"DisableProfiler": True},
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
        "InputDataConfig": [_channel(each) for each in job.inputs],
    }
    if cluster.spot:
        request["EnableManagedSpotTraining"] = True
        wait = cluster.max_runtime + _SPOT_WAIT_SECONDS
        request["StoppingCondition"]["MaxWaitTimeInSeconds"] = wait
        # A spot job needs a checkpoint location of its own to last over an hour.
        request["CheckpointConfig"] = {"S3Uri": f"{storage}/checkpoints/"}
    if cluster.kms_key:
        request["OutputDataConfig"]["KmsKeyId"] = cluster.kms_key
    if encryption.volume_key:
        request["ResourceConfig"]["VolumeKmsKeyId"] = encryption.volume_key
    if encryption.between_hosts:
        request["EnableInterContainerTrafficEncryption"] = True
    return request | network_settings(cluster)


def network_settings(cluster: ClusterSpec) -> dict[str, Any]:
    """The VPC and isolation, which CreateTrainingJob and CreateModel take alike."""
    settings: dict[str, Any] = {}
    if cluster.subnets and cluster.security_groups:
        groups, subnets = list(cluster.security_groups), list(cluster.subnets)
        settings["VpcConfig"] = {"SecurityGroupIds": groups, "Subnets": subnets}
    if cluster.network_isolation:
        settings["EnableNetworkIsolation"] = True
    return settings


def _channel(data: Input) -> dict[str, Any]:
    source = {
        "S3DataType": "S3Prefix",
        "S3Uri": data.prefix,  # matched as text, so it must end in a slash
        "S3DataDistributionType": "FullyReplicated" if data.replicated else "ShardedByS3Key",
    }
    kind = {"ContentType": data.content_type} if data.content_type else {}
    return {"ChannelName": data.name, **kind, "DataSource": {"S3DataSource": source}}


def _checked_volume(needed: int, kind: InstanceType) -> int:
    if needed > (most := kind.fixed_disk_gb or _MAX_VOLUME_GB):
        cause = f"each instance needs {needed:,} GB of disk, and {kind.name} has at most {most:,}"
        raise Refused(cause, "--instance-type", "Use more instances, or a type with more disk.")
    return needed
