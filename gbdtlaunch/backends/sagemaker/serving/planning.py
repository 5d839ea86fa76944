"""Plan a deployment: where its files go, its fleet and price, and its requests. Writes nothing."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....common.aws import Account
from ....common.console import announce
from ....common.errors import Refused, did_you_mean
from ....config.spec import ClusterSpec, Spec
from ....store.run_store import RunStore
from ....store.s3 import S3Prefix, is_s3
from ..account.defaults import NEEDS_ROLE, Defaults
from ..account.instances import InstanceType
from ..account.prices import Price, find_price
from ..limits import check_limits
from ..request import JOB_PREFIX
from .endpoint import check_account, check_root, new_record
from .export import archive_target, package_model
from .hosting import ROOT_TAG, Description, Hosting, Request
from .record import ENDPOINTS, EndpointFiles, EndpointRecord, Revision, read_records
from .rollout import Rollout

DEFAULT_INSTANCE_TYPE = "ml.m5.large"

_GRAVITON = re.compile(r"ml\.[a-z]+\d+g")


@dataclass(frozen=True)
class Fleet:
    """The options that size an endpoint. One that is None keeps the endpoint's present value."""

    instance_type: str | None
    instances: int | None
    price: float | None


def plan_rollout(
    model_file: Path, name: str, out: str | None, fleet: Fleet, spec: Spec, store: RunStore
) -> Rollout:
    if out and not is_s3(out):
        remedy = "Give --out a place in S3, or leave it out."
        raise Refused("an endpoint must read its archive from S3", out, remedy)
    account = Account(spec.cluster.profile, spec.cluster.region)
    hosting, defaults = Hosting(account, name), Defaults(account, spec.cluster.stack)
    current = hosting.describe()
    if current and current.name != name:
        cause = f"SageMaker ignores the case of names, and {current.name!r} exists"
        raise Refused(cause, name, f"Give --endpoint {current.name}, or another name.")
    root = _root(spec.data.to, out, defaults, hosting, current)
    target = archive_target(out, model_file) if out else f"{root}/{ENDPOINTS}/model.tar.gz"
    cluster = _with_endpoint_role(spec.cluster, defaults, target)
    with_role = spec.model_copy(update={"cluster": cluster})
    package = package_model(model_file, target, with_role, store)
    if "ExecutionRoleArn" not in package.request:
        raise Refused(*NEEDS_ROLE)
    notices = list(dict.fromkeys([*defaults.notices, *package.notices]))

    files = EndpointFiles(root, name, account, package.kms_key)
    record = files.read() or new_record(name, account)
    check_account(record, account)
    digest = hashlib.sha256(package.bundle.zip()).hexdigest()[:16]
    if out:
        _check_unread(target, digest, read_records(root, account))
    archive = target if out else files.archive_uri(digest)
    variant = _variant(fleet, hosting, current)
    instance_type = variant["InstanceType"]
    _check_instance_type(account, instance_type, package.request["PrimaryContainer"]["Image"])
    price = _price(account, instance_type, fleet.price, record, notices)

    tags = [*package.request.get("Tags", []), {"Key": ROOT_TAG, "Value": root}]
    container = package.request["PrimaryContainer"] | {"ModelDataUrl": archive}
    model = package.request | {"PrimaryContainer": container, "Tags": tags}
    config: dict[str, Any] = {"Tags": tags}
    if cluster.kms_key and not InstanceType(instance_type).has_fixed_disk:
        config["KmsKeyId"] = cluster.kms_key
    revision = Revision(
        name=_revision_name(name, [digest, model, config, variant]),
        run=package.predictor.about.run,
        archive=archive,
        digest=digest,
        instance_type=instance_type,
        instances=variant["InitialInstanceCount"],
        usd_per_instance_hour=price.usd_per_hour,
    )
    variants = {"ProductionVariants": [variant | {"ModelName": revision.name}]}
    creations = [
        Request("CreateModel", model | {"ModelName": revision.name}),
        Request("CreateEndpointConfig", {"EndpointConfigName": revision.name} | variants | config),
    ]
    service_model = account.client("sagemaker", account.region).meta.service_model
    for operation, arguments in creations:
        check_limits(arguments, service_model, operation)
    if current and current.is_changing:
        notices.append(f"{name} is {current.status}, so the deployment waits for that to end.")
    announce(notices)
    return Rollout(
        hosting, files, record, current, revision, creations, tags, package, price.source, notices
    )


def _root(
    to: str | None, out: str | None, defaults: Defaults, hosting: Hosting, now: Description | None
) -> str:
    """--to or the stack's bucket; else the endpoint's own root, --out's bucket, or Studio's."""
    given = to if is_s3(to) else None
    if not given and defaults.stack:
        given = defaults.stack.root
    if now:
        check_root(hosting.name, given, tagged := hosting.root_of(now))
        return tagged
    if out and not given:
        return f"s3://{S3Prefix(out, hosting.account).bucket}"
    return (given or defaults.root()).rstrip("/")


def _with_endpoint_role(cluster: ClusterSpec, defaults: Defaults, archive: str) -> ClusterSpec:
    """The stack has a role for endpoints, which unlike training's can write nothing to S3."""
    if cluster.role or not (stack := defaults.stack):
        return cluster
    place = f"--stack {cluster.stack}"
    if not stack.endpoint_role:
        remedy = f"Update it with `gbdtlaunch setup {place}`, or give a --role."
        raise Refused("the stack has no role for endpoints", place, remedy)
    if not archive.startswith((f"{stack.root}/{ENDPOINTS}/", f"{stack.root}/runs/")):
        remedy = f"Put the archive under {stack.root}/runs/, or give a --role that can read it."
        raise Refused("the stack's role cannot read models here", archive, remedy)
    return cluster.model_copy(update={"role": stack.endpoint_role})


def _check_unread(archive: str, digest: str, records: list[EndpointRecord]) -> None:
    """Replacing an archive would change the model of every instance that starts afterwards."""
    for record in records:
        if any(each.archive == archive and each.digest != digest for each in record.revisions):
            cause = f"it would overwrite the archive that the endpoint {record.endpoint} reads"
            raise Refused(cause, archive, "Give --out another name, or leave it out.")


def _variant(fleet: Fleet, hosting: Hosting, current: Description | None) -> dict[str, Any]:
    """An update keeps the running count, so that it does not undo scaling."""
    old = hosting.first_variant(current.config) if current else {}
    running = current and current.instances
    return {
        "VariantName": "AllTraffic",
        "InstanceType": fleet.instance_type or old.get("InstanceType", DEFAULT_INSTANCE_TYPE),
        "InitialInstanceCount": fleet.instances or running or old.get("InitialInstanceCount", 1),
    }


def _check_instance_type(account: Account, name: str, image: str) -> None:
    model = account.client("sagemaker", account.region).meta.service_model
    example = f"Name one such as {DEFAULT_INSTANCE_TYPE}."
    if name not in (known := model.shape_for("ProductionVariantInstanceType").enum):
        remedy = did_you_mean("ml." + name.removeprefix("ml."), known, example)
        cause = f"{name!r} is not a hosting instance type that this boto3 knows"
        raise Refused(cause, "--instance-type", remedy)
    if _GRAVITON.match(name) and "/sagemaker-xgboost:" in image:
        cause = f"AWS's XGBoost image needs an x86 processor, and {name} has an Arm one"
        raise Refused(cause, "--instance-type", example)


def _price(
    account: Account, kind: str, given: float | None, record: EndpointRecord, notices: list[str]
) -> Price:
    price, failure = find_price(account, kind, given, usage="Host")
    earlier = [each for each in record.revisions if each.instance_type == kind]
    if failure and earlier:
        price = Price(earlier[-1].usd_per_instance_hour, "the last deployment")
    if price is None:
        cause = f"an endpoint needs a known price, and that of {kind} was not found ({failure})"
        raise Refused(cause, "--price", "Give --price, in dollars for an instance-hour.")
    if failure:
        notices.append(f"The price is from {price.source}: {failure}")
    return price


def _revision_name(endpoint: str, content: object) -> str:
    """The same deployment always gets the same name, so a retry finds what it had created."""
    digest = hashlib.sha256(json.dumps([endpoint, content], sort_keys=True).encode()).hexdigest()
    return f"{JOB_PREFIX}{endpoint.lower()[:39]}-{digest[:12]}"
