"""Plans a job that runs a Task on a Dask cluster of its hosts. Planning never writes to AWS.

It is a training job, not a processing job, so it needs no quota or right that `train` does not.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ....common import text
from ....common.aws import Account, AwsError
from ....common.errors import Problem, Refused, refuse
from ....config.spec import ClusterSpec
from ....jobs.definition import TASK, Input, JobDef, Needs
from ....store import owners
from ....store.s3 import S3Prefix, is_s3
from ...base import DryRun
from .. import budget
from ..account.defaults import NEEDS_ROOT, Defaults
from ..account.instances import DEFAULT_INSTANCE_TYPE, InstanceType, check_instance_type
from ..account.network import check_vpc
from ..account.prices import find_price
from ..account.quotas import read_quotas
from ..images import Image, image_for
from ..limits import check_limits
from ..request import build_request
from . import shipping, tls

_IMAGE = "3.2-0"  # it has Python 3.12; 3.0-5 has 3.10
# This replaces the image's wrapper, which would run pip and hide why a job failed.
_ENTRY_POINT = ("python3", "/opt/ml/input/data/code/entry.py")


def plan_task(job: JobDef) -> DryRun:
    account = Account(job.cluster.profile, job.cluster.region)
    kind = InstanceType(job.cluster.instance_type or DEFAULT_INSTANCE_TYPE)
    image = image_for(job.cluster.image_version, account.region)
    check_instance_type(account, kind.name)
    defaults = Defaults(account, job.cluster.stack)
    given = defaults.for_training_job(job.cluster)
    refuse(list(_problems(given, job.cluster, image, kind)))
    check_vpc(given)
    encryption = defaults.encryption(given, kind)

    role, location = given.role or _default_role(defaults, given), job.root or defaults.root()
    if not is_s3(location):
        raise Refused(*NEEDS_ROOT)
    root = S3Prefix(location, account, given.kms_key)
    price, why_unpriced = find_price(account, kind.name, given.price)
    filled = {"region": account.region, "role": role, "instance_type": kind.name, "spot": None}
    cluster = given.model_copy(update=filled)
    runtime = budget.runtime_limit(cluster, price, cluster.instances, why_unpriced)
    cluster = cluster.model_copy(update={"max_runtime": runtime})

    storage = root.uri(f"runs/{job.id}")
    code = Input("code", f"{storage}/code/")
    wheels = Input("wheels", f"{root.uri(shipping.wheels_name())}/")
    job = replace(job, cluster=cluster, inputs=[*job.inputs, code, wheels])
    request = build_request(job, image, encryption, storage)
    request["AlgorithmSpecification"]["ContainerEntrypoint"] = list(_ENTRY_POINT)
    request["Environment"] = {"TMPDIR": "/tmp"}  # the job's volume, not the system disk
    request["Environment"][owners.OWNER_VARIABLE] = owners.caller(root)  # and not the job's role
    check_limits(request, account.client("sagemaker", account.region).meta.service_model)

    notices = [
        *budget.price_notices(cluster, price, why_unpriced),
        *_check_account(account, defaults, cluster, request, root),
        *_notices(given, runtime, image),
        *([] if given.role else _access_notices(defaults, job.needs)),
    ]
    cost = budget.worst_case(price, cluster.instances, runtime)
    facts = {
        "Image": image.uri,
        "Ships": ", ".join(["gbdtlaunch", *shipping.requirements()]),
        "Time limit": text.duration(runtime),
        "Cost": text.worst_case(cost),
        "Price": budget.price_in_words(price) if price else "unknown",
    }
    return DryRun(
        request,
        cluster,
        cost,
        defaults.notices + notices,
        {"Output": job.needs.writes or root.uri("datasets/"), **job.facts, **facts},
        {"usd_per_hour": price and price.usd_per_hour},
        partial(_stage, job, defaults, root),
        root.location,
    )


def _stage(job: JobDef, defaults: Defaults, root: S3Prefix) -> None:
    assert job.task
    options = job.task.options | {"region": job.cluster.region, "kms_key": job.cluster.kms_key}
    options |= {} if job.needs.writes else {"to": root.location}
    task = job.task.model_copy(update={"options": options, "storage": root.uri(f"runs/{job.id}")})
    defaults.create_bucket()
    shipping.upload_wheels(root.within(shipping.wheels_name()))
    code = job.code() | {TASK: task.dump(), tls.KEY_FILE: tls.new_key(job.id)}
    shipping.upload_code(root.within(f"runs/{job.id}/code"), code)


def _problems(
    cluster: ClusterSpec, asked: ClusterSpec, image: Image, kind: InstanceType
) -> Iterator[Problem]:
    """`asked` has the user's options alone, without those of the SageMaker SDK's config."""
    if image.version != _IMAGE:
        cause = "the image's Python is too old for gbdtlaunch, which needs 3.11 or newer"
        yield Problem(cause, f"--image-version {cluster.image_version}", f"Use {_IMAGE}.")
    if kind.has_accelerator:
        cause = "--on sagemaker requires a CPU instance type"
        yield Problem(cause, f"--instance-type {kind.name}", "Use a type such as ml.m5.xlarge.")
    if cluster.network_isolation:
        cause = "network isolation is not supported, as the hosts read and write S3 themselves"
        remedy = "Use --subnets with an S3 endpoint, and no route to the internet."
        place = "--network-isolation"
        if not asked.network_isolation:
            place = "EnableNetworkIsolation in the SageMaker SDK's config"
            remedy = "Use --on local or --on dask, or set it to false in your own config."
        yield Problem(cause, place, remedy)
    if cluster.scheduler:
        cause = "--scheduler is not supported with --on sagemaker"
        yield Problem(cause, "--scheduler", "Use --on dask.")


def _default_role(defaults: Defaults, cluster: ClusterSpec) -> str:
    if not (stack := defaults.stack):
        return defaults.role()
    if not stack.table_role:
        place = f"--stack {cluster.stack}"
        remedy = f"Update it with `gbdtlaunch setup {place}`, or give --role."
        raise Refused("the stack has no role that may shard or score", place, remedy)
    return stack.table_role


def _check_account(
    account: Account,
    defaults: Defaults,
    cluster: ClusterSpec,
    request: Mapping[str, Any],
    root: S3Prefix,
) -> Iterator[str]:
    """Refuse a quota or a bucket that cannot work, and yield notices of what was not checked."""
    assert cluster.instance_type and cluster.max_runtime
    try:
        quotas = read_quotas(account, cluster.instance_type, spot=False)
        exceeded = quotas.exceeded(cluster.instances, cluster.max_runtime)
        refuse([*exceeded, *quotas.volume_exceeded(request)])
        yield from quotas.notices()
    except AwsError as error:
        yield f"The account's quotas were not checked: {error.cause}"
    try:
        defaults.check_bucket(root.location)
    except AwsError as error:
        yield f"The bucket was not checked: {error.cause}"
    stack = defaults.stack
    if stack and cluster.role == stack.table_role and root.location != stack.root:
        cause = f"the stack's role reaches only datasets/ and runs/ at the top of {stack.root}"
        remedy = "Leave out --to, or give a --role that can use it."
        raise Refused(cause, f"--to {root.location}", remedy)


def _notices(given: ClusterSpec, runtime: int, image: Image) -> Iterator[str]:
    if runtime < budget.uncapped_runtime(given):
        yield (
            f"To stay within {text.dollars(given.max_cost)}, SageMaker ends the job after "
            f"{text.duration(runtime)}, with no result if it has not finished."
        )
    if given.spot:
        yield "This job keeps no checkpoint, so it does not use spot instances."
    if not image.is_known:
        yield f"The image is not one of AWS's versions, and is assumed to be {image.version}."


def _access_notices(defaults: Defaults, needs: Needs) -> Iterator[str]:
    """Name the locations that the stack's role cannot reach."""
    if not (stack := defaults.stack):
        return
    uses = {"tables": needs.reads, "scores": [needs.writes] if needs.writes else []}
    for folder, places in uses.items():
        allowed = f"{stack.root}/{folder}/"
        if outside := next((p for p in places if not p.startswith(allowed)), None):
            yield (
                f"{outside} is outside {allowed}. The job will fail unless the stack's "
                "role has been given access to it."
            )
