"""What a user should know about a job that is allowed, but may surprise."""

from collections.abc import Iterator

from ..config.spec import ClusterSpec
from .objectives import APPROXIMATE_METRICS
from .settings import Settings

COPIES = (
    "A scale factor trains on copies of the same rows. They add work but no information, "
    "and act like weaker regularisation."
)
REPLICATED = (
    "With replicated data every instance trains on all the rows, so more instances add only "
    "traffic, and each row counts once for each of them. It does not scale; sharded does."
)
SHARED_CORES = (
    "Where workers outnumber this machine's cores they take turns on them, and their times "
    "say nothing of a cluster's speed."
)


def job_notices(cluster: ClusterSpec, settings: Settings, shared_cores: bool) -> Iterator[str]:
    if cluster.distribution == "replicated":
        yield REPLICATED
    if cluster.factor > 1:
        yield COPIES
    if shared_cores:
        yield SHARED_CORES
    if cluster.instances > 1:
        for metric in sorted(APPROXIMATE_METRICS.intersection(settings.params["eval_metric"])):
            yield (
                f"On several instances train-{metric} is a mean of the workers' values, and only "
                "approximate. Validation stays exact, as every instance gets all of it."
            )
