"""Describes SageMaker's instances for estimates of time and memory. It needs no account."""

from ....common.errors import Refused
from ....config.spec import ClusterSpec
from ....jobs.estimates.workload import Resources
from ....jobs.training.params import TrainParams
from .. import budget
from ..account.catalogue import CATALOGUE
from ..account.instances import InstanceType
from ..account.prices import Price

# Assumed, until a run has measured them: getting instances and the image takes minutes, and a
# vCPU is one of a core's two hardware threads.
STARTUP_SECONDS, _CORES_PER_VCPU, _GBIT_PER_VCPU = 150.0, 0.6, 0.3


def resources_of(
    cluster: ClusterSpec, training: TrainParams, name: str, instances: int, price: float | None
) -> Resources:
    kind, entry, mode = InstanceType(name), CATALOGUE.get(name), cluster.mode
    threads, price = training.threads or kind.vcpus, price or (entry and entry.usd_per_hour)
    try:
        limit = budget.runtime_limit(cluster, Price(price, "") if price else None, instances)
    except Refused:
        limit = 0
    return Resources(
        platform=f"SageMaker in {mode} mode",
        instances=instances,
        threads=threads,
        cores=min(threads, kind.vcpus * _CORES_PER_VCPU),
        memory_bytes=kind.memory_bytes,
        startup_seconds=STARTUP_SECONDS,
        gbit=cluster.bandwidth or (entry.gbit if entry else kind.vcpus * _GBIT_PER_VCPU),
        instance_type=name,
        usd_per_hour=price,
        max_seconds=limit,
        is_here=False,
        is_builtin=mode == "builtin",
    )
