"""The `cluster` section: where and how a job runs."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field
from pydantic.json_schema import SkipJsonSchema

from ..declaration import (
    AWS,
    LIMITS,
    MLFLOW,
    PLACEMENT,
    RECOVERY,
    RETRIED_TASKS,
    SAGEMAKER,
    TRAINING,
    Accepts,
    Option,
)
from ..tracking_uri import read_tracking_uri
from ..values import Duration, Names, Positive
from .base import (
    SCORING,
    SERVING,
    TABLE_JOBS,
    UNSTORED,
    USING_A_STORE,
    USING_AWS,
    Count,
    Factor,
    Section,
)

Distribution = Literal["sharded", "replicated", "classes"]
BackendName = Literal["local", "sagemaker", "dask"]
Mode = Literal["auto", "builtin", "script"]


class SageMakerSpec(Section):
    role: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "ARN",
            "The role that SageMaker assumes.",
            also=("doctor", *TABLE_JOBS, *SERVING),
        ),
    ] = None
    instance_type: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "TYPE",
            "The instance type. By default ml.m5.xlarge.",
            also=("resume", "doctor", *TABLE_JOBS),
        ),
    ] = None
    image_version: Annotated[
        str | None,
        Option(
            SAGEMAKER,
            "V|URI",
            "The XGBoost image: 3.2-0 (default), 3.0-5, 1.7-1, 1.5-1 or a URI.",
            also=("doctor", *TABLE_JOBS, *SERVING),
        ),
    ] = None
    mode: Annotated[
        Mode | None,
        Option(
            SAGEMAKER,
            "",
            "auto (default) uses AWS's built-in algorithm if it supports the whole job, and "
            "otherwise script mode.",
        ),
    ] = None
    spot: Annotated[bool | None, Option(SAGEMAKER, "", "Use spot instances.", also=("doctor",))] = (
        None
    )
    price: Annotated[
        Positive | None,
        Option(
            SAGEMAKER,
            "USD",
            "The price of an instance-hour, in place of AWS's.",
            also=("resume", *TABLE_JOBS),
        ),
    ] = None
    subnets: Annotated[
        Names | None,
        Option(SAGEMAKER, "IDS", "Run in a VPC, in these subnets.", also=(*TABLE_JOBS, *SERVING)),
    ] = None
    security_groups: Annotated[
        Names | None,
        Option(
            SAGEMAKER,
            "IDS",
            "The VPC's security groups, which must allow traffic among their members.",
            also=(*TABLE_JOBS, *SERVING),
        ),
    ] = None
    network_isolation: Annotated[
        bool | None, Option(SAGEMAKER, "", "Cut the job off from the network.", also=SERVING)
    ] = None
    tags: Annotated[
        dict[str, str] | None,
        Option(
            SAGEMAKER,
            "KEY=VALUE",
            "Tags for the job.",
            flag="--tag",
            also=(*TABLE_JOBS, *SERVING),
        ),
    ] = None


class ClusterSpec(SageMakerSpec):
    backend: Annotated[
        BackendName,
        Option(TRAINING, "NAME", "Where to train: local, sagemaker or dask.", common=True),
    ] = "local"
    instances: Annotated[Count, Accepts(Literal["auto"])] = 1
    threads: Annotated[
        Annotated[int, Field(ge=1, le=4096)] | None,
        Option(
            TRAINING,
            "N",
            "Threads for each worker. By default the cores divided by the largest instance count.",
            also=("resume",),
        ),
    ] = None
    factor: Annotated[Factor, Option(TRAINING, "K", "Train on K copies of the training rows.")] = 1
    distribution: Annotated[
        Distribution,
        Option(
            TRAINING,
            "KIND",
            "sharded divides the rows; replicated gives every instance all the rows; classes "
            "does too, and divides the classes.",
        ),
    ] = "sharded"
    max_cost: Annotated[
        Positive | None,
        Option(
            LIMITS,
            "USD",
            "Cap the total cost, by limiting each job's runtime.",
            also=("resume", *TABLE_JOBS),
        ),
    ] = None
    max_runtime: Annotated[
        Duration | None,
        Option(
            LIMITS,
            "TIME",
            "End a run after this long: 600, 90m, 2h. On SageMaker, 4h by default.",
            also=("resume", *TABLE_JOBS),
        ),
    ] = None

    profile: Annotated[str | None, Option(AWS, "NAME", "The AWS profile.", also=USING_AWS)] = None
    region: Annotated[str | None, Option(AWS, "NAME", "The AWS region.", also=USING_AWS)] = None
    stack: Annotated[
        str | None,
        Option(
            AWS,
            "NAME",
            "A stack from `gbdtlaunch setup`, which supplies --to and --role.",
            also=USING_A_STORE,
        ),
    ] = None
    kms_key: Annotated[
        str | None,
        Option(
            AWS,
            "KEY",
            "Encrypt shards, models and volumes with this KMS key.",
            also=(*SCORING, "promote", *SERVING),
        ),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(
            TRAINING,
            "ADDRESS",
            "A Dask scheduler. Without one, Dask runs on this machine.",
            also=("resume", "shard", *SCORING),
        ),
    ] = None
    # These two change no result, so a saved config leaves them out.
    on: Annotated[
        BackendName | None,
        UNSTORED,
        Option(PLACEMENT, "NAME", "Where the table is read: local (default), dask or sagemaker."),
    ] = None
    workers: Annotated[
        Count | None,
        UNSTORED,
        Option(
            PLACEMENT,
            "N",
            "How many workers read the table. By default all on Dask, and 1 on SageMaker.",
        ),
    ] = None
    name: Annotated[
        str | None,
        UNSTORED,  # a replay is another run
        Option(
            RETRIED_TASKS,
            "KEY",
            "Start it once: the same command again attaches to the run, returns it or resumes it.",
        ),
    ] = None
    mlflow: Annotated[
        Annotated[str, AfterValidator(read_tracking_uri)] | None,
        Option(MLFLOW, "URI", "Log the run to this server, or to SageMaker's by its ARN."),
    ] = None
    experiment: Annotated[
        Annotated[str, Field(pattern=r"\S", max_length=256)] | None,
        Option(MLFLOW, "NAME", "The experiment to log to. By default gbdtlaunch."),
    ] = None
    retries: Annotated[
        Annotated[int, Field(ge=0, le=100)] | None,
        Option(RECOVERY, "N", "After a failure, restart from the last checkpoint up to N times."),
    ] = None
    heartbeat_timeout: Annotated[
        Annotated[Duration, Field(ge=2)] | None,
        Option(
            RECOVERY, "TIME", "Count a worker as frozen if it is silent this long. By default 30s."
        ),
    ] = None
    external_memory: Annotated[
        bool | None, Option(RECOVERY, "", "Train from disk, to use less memory.")
    ] = None
    ignore_memory: Annotated[
        bool | None,
        Option(RECOVERY, "", "Launch despite a memory estimate that does not fit."),
    ] = None
    deadline: Annotated[
        Duration | None,
        Option(LIMITS, "TIME", "The target time for advise and --instances auto."),
    ] = None
    bandwidth: Annotated[
        Positive | None,
        Option(LIMITS, "GBIT", "Each instance's link speed in Gbit/s, for estimates."),
    ] = None
    # True from `instances: auto` until the advisor has chosen a count.
    auto_instances: Annotated[SkipJsonSchema[bool], UNSTORED] = False

    @property
    def reads_here(self) -> bool:
        """Whether this machine reads the table itself."""
        return self.on in (None, "local")
