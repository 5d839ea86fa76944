"""Where a Plan runs. This is the only place that knows the backends by name."""

from collections.abc import Sequence
from pathlib import Path

from ..aws.account import Account
from ..config.spec import BackendName, Spec
from ..planning.settings import Settings
from ..planning.workload import Fleet
from ..runs.record import RunRecord
from .base import Follower, Launcher
from .dask.launcher import DaskLauncher
from .local import LocalLauncher
from .sagemaker.follower import SageMakerFollower
from .sagemaker.launcher import SageMakerLauncher
from .supervised import SupervisedFollower

_BACKENDS: dict[BackendName, tuple[type[Launcher], type[Follower]]] = {
    "local": (LocalLauncher, SupervisedFollower),
    "dask": (DaskLauncher, SupervisedFollower),
    "sagemaker": (SageMakerLauncher, SageMakerFollower),
}


def launcher_for(spec: Spec, settings: Settings, account: Account) -> Launcher:
    return _BACKENDS[spec.cluster.backend][0](spec, settings, account)


def fleets_for(spec: Spec, settings: Settings, counts: Sequence[int]) -> list[Fleet]:
    return _BACKENDS[spec.cluster.backend][0].fleets(spec, settings, counts)


def follower_for(folder: Path, record: RunRecord) -> Follower:
    return _BACKENDS[record.cluster.backend][1](folder, record)
