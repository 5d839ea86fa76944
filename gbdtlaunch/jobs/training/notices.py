"""Notices about options that are allowed, but whose effect may surprise the user."""

from collections.abc import Iterator

from ...config.spec import ClusterSpec
from ...runtime.job import Job, samples_by_identity
from ..strategies import DISTRIBUTIONS, Strategy

COPIES = (
    "A scale factor trains on copies of the same rows. They add work but no information, "
    "and act like weaker regularisation."
)
SHARED_CORES = (
    "Where workers outnumber this machine's cores they take turns on them, and their times "
    "say nothing of a cluster's speed."
)


def job_notices(cluster: ClusterSpec, shared_cores: bool, inexact: list[str]) -> Iterator[str]:
    strategy = DISTRIBUTIONS[cluster.distribution]
    yield from strategy.notices()
    if cluster.factor > 1:
        yield COPIES
    if shared_cores:
        yield SHARED_CORES
    is_averaged = cluster.instances > 1 and not strategy.has_exact_training_metrics
    for metric in inexact if is_averaged else []:
        yield (
            f"On several instances train-{metric} is a mean of their values, and only "
            "approximate. Validation stays exact, as every instance gets all of it."
        )


def varying_model(job: Job, strategy: Strategy) -> Iterator[str]:
    """Warn of hyperparameters that make the model depend on the instance count."""
    params = job.params
    samples_by_worker = params.get("subsample", 1) < 1 and not samples_by_identity(params)
    reasons = {
        "subsample on a GPU, with approx or in a dart forest": samples_by_worker,
        "lambdarank_pair_method=mean": params.get("lambdarank_pair_method") == "mean",
        "tree_method=approx": params["tree_method"] == "approx",
    }
    if job.instances > 1 and strategy.exchanges_histograms and any(reasons.values()):
        why = " and ".join(reason for reason, applies in reasons.items() if applies)
        yield f"With {why}, the model and its loss vary with the number of instances."
