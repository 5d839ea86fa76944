"""The verbs that create, update and delete a SageMaker endpoint."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from ..backends.sagemaker.serving.endpoint import Endpoint, find_endpoint
from ..backends.sagemaker.serving.planning import Fleet, plan_rollout
from ..backends.sagemaker.serving.rollout import Rollout
from ..common import machine
from ..common.aws import aws_errors_as_refused
from ..common.errors import Refused
from ..config.options import build_spec, spec_of
from ..runs.ending import open_store
from ..runs.run import Run, find_model
from .keywords import DeployOptions, UndeployOptions
from .signatures import with_options

__all__ = ["Endpoint", "deploy", "undeploy"]


@with_options
def deploy(
    model: Run | str | os.PathLike[str],
    endpoint: str,
    *,
    instance_type: str | None = None,
    instances: int | None = None,
    price: float | None = None,
    out: str | None = None,
    dry_run: bool = False,
    yes: bool = False,
    **options: Unpack[DeployOptions],
) -> Endpoint | Rollout:
    """Serve a model on a SageMaker endpoint, or replace an endpoint's model with no gap.

    It waits until the endpoint is in service, and checks its answers. The endpoint is then billed
    by the hour until `undeploy`.

    Args:
        model: A Run, its id, `@NAME`, or a model file, here or in s3://.
        endpoint: The endpoint's name.
        instance_type: By default the endpoint's, or ml.m5.large.
        instances: By default the endpoint's, or 1.
        price: The price of an instance-hour, in place of AWS's.
        out: The archive, in s3://. By default it is beside the endpoint's record.
        dry_run: Write nothing, and return the plan, with its `usd_per_hour` and `requests`.
        yes: Agree to the charge.

    Returns:
        The Endpoint, with its `name`, `state` and `usd_per_hour`.

    Raises:
        Refused: `yes` is missing, an option has a fault, or AWS refused. No endpoint was changed.
        Error: The endpoint did not start, kept its old model, or gave wrong answers.

    Example:
        >>> gbdtlaunch.deploy(run, "churn", stack="gbdtlaunch", yes=True)  # doctest: +SKIP
    """
    fleet = {"instance_type": instance_type, "instances": instances, "price": price}
    rollout = plan_deploy(model, endpoint, out, fleet, options)
    return rollout if dry_run else rollout.submit(yes=yes)


@with_options
def undeploy(name: str, **options: Unpack[UndeployOptions]) -> Endpoint:
    """Delete an endpoint, which ends its charge, and all that `deploy` made for it.

    Args:
        name: The endpoint's name.

    Returns:
        The Endpoint, whose `state` is Deleted.

    Raises:
        Refused: There is no such endpoint, or gbdtlaunch did not deploy it.

    Example:
        >>> gbdtlaunch.undeploy("churn")  # doctest: +SKIP
    """
    endpoint = open_endpoint(name, options)
    endpoint.delete()
    return endpoint


def plan_deploy(
    model: Run | str | os.PathLike[str],
    endpoint: str,
    out: str | None,
    fleet: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Rollout:
    machine.require_xgboost()
    spec, checked = build_spec(options), _checked_fleet(fleet)
    with aws_errors_as_refused():
        store = open_store(options)
        model_file = find_model(model, store)
        return plan_rollout(model_file, endpoint, out and os.fspath(out), checked, spec, store)


def _checked_fleet(given: Mapping[str, Any]) -> Fleet:
    """Validate these as training's options of the same names, but never take them from a config.

    A config describes a training cluster, which is far too large to be kept for a month.
    """
    if (count := given["instances"]) is not None and (type(count) is not int or count < 1):
        cause = f"an endpoint needs a whole number of instances, not {count!r}"
        raise Refused(cause, "--instances", "Give 1 or more.")
    cluster = spec_of({"cluster": {**given, "instances": None}}).cluster
    return Fleet(cluster.instance_type, count, cluster.price)


def open_endpoint(name: str, options: Mapping[str, Any]) -> Endpoint:
    spec = build_spec(options)
    with aws_errors_as_refused():
        return find_endpoint(name, spec.data.to, spec.cluster)
