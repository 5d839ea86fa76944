"""The most that a launch can cost, and the runtime limit that keeps it under a cap."""

import math
from collections.abc import Iterator

from ...common.errors import Refused
from ...common.text import dollars, duration
from ...config.spec import ClusterSpec
from .account.prices import Price

_DEFAULT_RUNTIME_SECONDS = 4 * 3600
_MAX_RUNTIME_SECONDS = 28 * 86_400
_STOP_SECONDS = 120  # a job that reaches its limit gets this long to end, and is billed for it
_SHORTEST_USEFUL_SECONDS = 300  # pulling the image and the data takes minutes


def worst_case(price: Price | None, instances: int, runtime_seconds: int) -> float | None:
    if price is None:
        return None
    return price.usd_per_hour * instances * (runtime_seconds + _STOP_SECONDS) / 3600


def price_notices(
    cluster: ClusterSpec, price: Price | None, why_unpriced: str | None
) -> Iterator[str]:
    if price is None:
        yield f"The price of {cluster.instance_type} is unknown ({why_unpriced}); --price gives it."
    elif why_unpriced:
        yield (
            f"The price was not checked ({why_unpriced}). "
            f"{'--max-cost' if cluster.max_cost else 'The worst case'} rests on "
            f"{price.source}, ${price.usd_per_hour:g} an instance-hour; "
            "--price gives the real one."
        )


def uncapped_runtime(cluster: ClusterSpec) -> int:
    return cluster.max_runtime or max(_DEFAULT_RUNTIME_SECONDS, cluster.deadline or 0)


def runtime_limit(
    cluster: ClusterSpec, price: Price | None, instances: int, why_unpriced: str | None = None
) -> int:
    """The runtime limit of each job. `instances` counts those of all the jobs together.

    SageMaker enforces it, so the cap holds even if this process dies.
    """
    asked = uncapped_runtime(cluster)
    if asked > _MAX_RUNTIME_SECONDS:
        raise Refused(
            "SageMaker allows a runtime of at most 28 days", "--max-runtime", "Give a shorter time."
        )
    if cluster.max_cost is None:
        return asked
    if price is None:
        cause = f"the price of {cluster.instance_type} in {cluster.region} is unknown"
        if why_unpriced:
            cause += f" ({why_unpriced})"
        raise Refused(cause, "--max-cost", "Give its hourly price with --price.")
    affordable = math.floor(cluster.max_cost * 3600 / price.usd_per_hour / instances - 1e-6)
    affordable -= _STOP_SECONDS
    if affordable < (needed := min(asked, _SHORTEST_USEFUL_SECONDS)):
        cause = f"{dollars(cluster.max_cost)} does not buy the {duration(needed)} that a job needs"
        least = math.ceil(100 * (worst_case(price, instances, needed + 1) or 0)) / 100
        fewer = ", or use fewer instances" if instances > 1 else ""
        raise Refused(cause, "--max-cost", f"Allow at least ${least:.2f}{fewer}.")
    return min(asked, affordable)


def price_in_words(price: Price) -> str:
    return f"${price.usd_per_hour:g} an instance-hour, from {price.source}"
