"""The arguments of CreateTrainingJob."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ...common.errors import Refused
from ...config.spec import ClusterSpec
from ...data.datasets.transfer import training_prefix
from ...jobs.spec import JobSpec
from ...runtime.supervise.sagemaker import fold_channel
from .account.encryption import Encryption
from .account.instances import InstanceType
from .images import Image

JOB_PREFIX = "gbdtlaunch-"

_SPOT_WAIT_SECONDS = 3600
_MAX_FOLDS = 17  # a job has at most 20 channels, and needs three besides
_VOLUME_SPARE_GB, _VOLUME_MARGIN, _MAX_VOLUME_GB = 5, 1.25, 16_384


def build_request(
    job_spec: JobSpec,
    image: Image,
    encryption: Encryption,
    data: str,
    storage: str,
    parts: dict[str, Any],
) -> dict[str, Any]:
    """`data` and `storage` are the Dataset's and the run's URIs. `parts` come from the mode."""
    cluster = job_spec.cluster
    assert cluster.instance_type
    kind = InstanceType(cluster.instance_type)
    # Our worker repeats rows itself. The built-in algorithm reads stored copies of each shard.
    copies = 1 if cluster.mode == "script" else cluster.factor
    kind_of_text = "libsvm" if job_spec.dataset.manifest.options.format == "libsvm" else "csv"
    of_shards = partial(channel, content_type=f"text/{kind_of_text}")
    channels = [
        of_shards("train", f"{data}/{training_prefix(copies)}", job_spec.replicates_training)
    ]
    if job_spec.dataset.manifest.validation:
        channels.append(
            of_shards("validation", f"{data}/validation/", job_spec.replicates_validation)
        )
    suffix = f"-{job_spec.launch}" if job_spec.launch > 1 else ""
    name, tags = JOB_PREFIX + job_spec.run + suffix, {"gbdtlaunch:dataset": job_spec.dataset.id}
    request = base_request(
        name, cluster, image, encryption, storage, _volume_gb(job_spec, kind), tags
    )
    return request | parts | {"InputDataConfig": channels + parts.get("InputDataConfig", [])}


def base_request(
    name: str,
    cluster: ClusterSpec,
    image: Image,
    encryption: Encryption,
    storage: str,
    volume_gb: int,
    tags: Mapping[str, str],
) -> dict[str, Any]:
    """What every job of ours has, whatever its hosts do."""
    assert cluster.instance_type and cluster.max_runtime
    kind, tags = InstanceType(cluster.instance_type), {**(cluster.tags or {}), **tags}
    request: dict[str, Any] = {
        "TrainingJobName": name,
        # MetricDefinitions would be refused for this image.
        "AlgorithmSpecification": {"TrainingImage": image.uri, "TrainingInputMode": "File"},
        "RoleArn": cluster.role,
        "OutputDataConfig": {"S3OutputPath": storage},
        "ResourceConfig": {
            "InstanceType": kind.name,
            "InstanceCount": cluster.instances,
            "VolumeSizeInGB": volume_gb,
        },
        "StoppingCondition": {"MaxRuntimeInSeconds": cluster.max_runtime},
        "ProfilerConfig": {"DisableProfiler": True},
        "Tags": [{"Key": key, "Value": value} for key, value in tags.items()],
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


def channel(
    name: str, prefix: str, replicated: bool, content_type: str | None = None
) -> dict[str, Any]:
    source = {
        "S3DataType": "S3Prefix",
        "S3Uri": prefix,  # matched as text, so it must end in a slash
        "S3DataDistributionType": "FullyReplicated" if replicated else "ShardedByS3Key",
    }
    kind = {"ContentType": content_type} if content_type else {}
    return {"ChannelName": name, **kind, "DataSource": {"S3DataSource": source}}


def fold_channels(locations: Sequence[str]) -> list[dict[str, Any]]:
    if len(locations) > _MAX_FOLDS:
        cause = f"each fold is a channel, and a job has room for {_MAX_FOLDS}"
        raise Refused(cause, "--folds", "Use fewer folds.")
    return [
        channel(fold_channel(number), f"{location}/", replicated=True)
        for number, location in enumerate(locations)
    ]


def _volume_gb(job_spec: JobSpec, kind: InstanceType) -> int:
    """Room for the largest share that any assignment of objects could give a host."""
    manifest, hosts = job_spec.dataset.manifest, job_spec.cluster.instances
    share = sum(shard.bytes for fold in job_spec.folds for shard in fold.manifest.shards)
    for shards, copies, replicated in (
        (manifest.train, job_spec.cluster.factor, job_spec.replicates_training),
        (manifest.validation, 1, job_spec.replicates_validation),
    ):
        objects = len(shards) * copies // (1 if replicated else hosts)
        stored = objects * max((shard.bytes for shard in shards), default=0)
        share += stored
        if job_spec.cluster.mode == "script":  # parsed rows, and XGBoost's pages of them
            rows = objects * max((shard.rows for shard in shards), default=0)
            # A sparse cell is parsed into 8 bytes, and is stored in 4 or more.
            cells = stored // 2 if manifest.sparsity else rows * manifest.encoding.feature_count
            matrices = max(1, len(job_spec.folds))
            share += cells * (4 + 8 * matrices if job_spec.cluster.external_memory else 4)
    return checked_volume(math.ceil(_VOLUME_MARGIN * share / 1e9) + _VOLUME_SPARE_GB, kind)


def checked_volume(needed: int, kind: InstanceType) -> int:
    if needed > (most := kind.fixed_disk_gb or _MAX_VOLUME_GB):
        cause = f"each instance needs {needed:,} GB of disk, and {kind.name} has at most {most:,}"
        raise Refused(cause, "--instance-type", "Use more instances, or a type with more disk.")
    return needed
