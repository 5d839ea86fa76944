"""Settles `--refit`, or its default, once the Dataset and the backend's mode are known."""

from dataclasses import replace

from ..backends import capabilities
from ..common.errors import refuse
from ..config.spec import ClusterSpec
from ..data.datasets.manifest import Manifest
from ..jobs.training import refit
from ..jobs.training.params import TrainParams


def with_refit(
    training: TrainParams,
    asked: bool | None,
    manifest: Manifest,
    cluster: ClusterSpec,
    by_default: bool,
) -> tuple[TrainParams, list[str]]:
    """The training with its refit settled, and the notices about that.

    What refuses an explicit --refit only skips a default one.
    """
    if training.refit:
        refuse(list(refit.data_problems(training.decision, manifest)))
    elif asked is None and by_default and manifest.validation:
        if why := _why_skipped(training, manifest, cluster):
            return training, [f"The model is not refitted on the validation rows, as {why}."]
        training = replace(training, refit=True)
    return training, []


def _why_skipped(training: TrainParams, manifest: Manifest, cluster: ClusterSpec) -> str | None:
    if why := capabilities(cluster).no_refit:
        return why[0]
    if training.strategy.changes_model:
        return f"{training.strategy.flags} does not support that"
    return next((each.cause for each in refit.data_problems(training.decision, manifest)), None)
