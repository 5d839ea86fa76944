"""The machines that advice compares, each in the mode that a plan would run it in."""

import re
from collections.abc import Sequence

from ....common.errors import Refused, did_you_mean
from ....config.spec import Spec
from ....data.datasets.dataset import Dataset
from ....jobs.estimates.workload import Resources
from ....jobs.training.params import TrainParams
from ..account.catalogue import CATALOGUE
from ..account.instances import InstanceType
from .modes import ModeChooser
from .resources import resources_of


def candidate_resources(
    spec: Spec, training: TrainParams, counts: Sequence[int], dataset: Dataset | None = None
) -> list[Resources]:
    """Resources of the named instance type, or of every catalogue type that suits the device."""
    cluster = spec.cluster
    names = [name for name, entry in CATALOGUE.items() if bool(entry.gpus) == training.wants_gpu]
    if named := cluster.instance_type:
        if not re.fullmatch(r"ml\.[\w-]+\.(\d*x)?large", named):
            remedy = did_you_mean(named, CATALOGUE, "Name one such as ml.m5.xlarge.")
            raise Refused(f"{named!r} is not an instance type", "--instance-type", remedy)
        names = [named]
    price, chooser = cluster.price if named else None, ModeChooser(spec, training, dataset)

    def resources(name: str, count: int) -> Resources:
        mode = chooser.choose(InstanceType(name), [count]).mode
        return resources_of(cluster.model_copy(update={"mode": mode}), training, name, count, price)

    return [resources(name, count) for name in names for count in counts]
