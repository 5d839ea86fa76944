"""Our request as the objects of the SageMaker SDK, whose versions 2 and 3 share no names."""

import re
from importlib import metadata
from typing import Any

from ....common.aws import Account
from ....common.errors import Refused
from ....jobs.record import RunRecord


def sdk_objects(record: RunRecord) -> Any:
    try:
        major = int(metadata.version("sagemaker").split(".")[0])
    except metadata.PackageNotFoundError:
        remedy = 'In a clone of gbdtlaunch, run: pip install ".[sagemaker]"'
        raise Refused("the SageMaker SDK is not installed", "to_sagemaker", remedy) from None
    session = Account(record.cluster.profile, record.cluster.region).session
    return (_estimator if major == 2 else _model_trainer)(record.request, session)


def _estimator(request: dict[str, Any], session: Any) -> tuple[Any, dict[str, Any]]:
    from sagemaker.estimator import Estimator
    from sagemaker.inputs import TrainingInput
    from sagemaker.session import Session

    resources, vpc = request["ResourceConfig"], request.get("VpcConfig", {})
    estimator = Estimator(
        image_uri=request["AlgorithmSpecification"]["TrainingImage"],
        input_mode=request["AlgorithmSpecification"]["TrainingInputMode"],
        role=request["RoleArn"],
        base_job_name=request["TrainingJobName"],
        hyperparameters=request["HyperParameters"],
        instance_type=resources["InstanceType"],
        instance_count=resources["InstanceCount"],
        volume_size=resources["VolumeSizeInGB"],
        volume_kms_key=resources.get("VolumeKmsKeyId"),
        output_path=request["OutputDataConfig"]["S3OutputPath"],
        output_kms_key=request["OutputDataConfig"].get("KmsKeyId"),
        max_run=request["StoppingCondition"]["MaxRuntimeInSeconds"],
        max_wait=request["StoppingCondition"].get("MaxWaitTimeInSeconds"),
        use_spot_instances=request.get("EnableManagedSpotTraining", False),
        checkpoint_s3_uri=request.get("CheckpointConfig", {}).get("S3Uri"),
        subnets=vpc.get("Subnets"),
        security_group_ids=vpc.get("SecurityGroupIds"),
        enable_network_isolation=request.get("EnableNetworkIsolation", False),
        encrypt_inter_container_traffic=request.get("EnableInterContainerTrafficEncryption", False),
        environment=request.get("Environment"),
        tags=request["Tags"],
        disable_profiler=True,
        debugger_hook_config=False,
        sagemaker_session=Session(boto_session=session),
    )
    inputs = {
        channel["ChannelName"]: TrainingInput(
            channel["DataSource"]["S3DataSource"]["S3Uri"],
            distribution=channel["DataSource"]["S3DataSource"]["S3DataDistributionType"],
            content_type=channel.get("ContentType"),
        )
        for channel in request["InputDataConfig"]
    }
    return estimator, inputs


def _model_trainer(request: dict[str, Any], session: Any) -> Any:
    from sagemaker.core.helper.session_helper import Session
    from sagemaker.train import ModelTrainer, configs

    fields = _in_snake_case(
        {key: value for key, value in request.items() if key != "HyperParameters"}
    )
    spot, checkpoint = fields.get("enable_managed_spot_training"), fields.get("checkpoint_config")
    return ModelTrainer(
        **fields["algorithm_specification"],
        role=fields["role_arn"],
        base_job_name=fields["training_job_name"],
        hyperparameters=request["HyperParameters"],
        environment=request.get("Environment", {}),
        compute=configs.Compute(**fields["resource_config"], enable_managed_spot_training=spot),
        networking=configs.Networking(
            **fields.get("vpc_config", {}),
            enable_network_isolation=fields.get("enable_network_isolation"),
            enable_inter_container_traffic_encryption=fields.get(
                "enable_inter_container_traffic_encryption"
            ),
        ),
        input_data_config=[configs.Channel(**channel) for channel in fields["input_data_config"]],
        output_data_config=configs.OutputDataConfig(**fields["output_data_config"]),
        stopping_condition=configs.StoppingCondition(**fields["stopping_condition"]),
        checkpoint_config=checkpoint and configs.CheckpointConfig(**checkpoint),
        tags=[configs.Tag(**tag) for tag in fields["tags"]],
        sagemaker_session=Session(boto_session=session),
    )


def _in_snake_case(value: Any) -> Any:
    if isinstance(value, list):
        return [_in_snake_case(member) for member in value]
    if isinstance(value, dict):
        return {
            re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", key).lower(): _in_snake_case(member)
            for key, member in value.items()
        }
    return value
