"""Where a Plan runs. This is the only place that knows the backends by name."""

from pathlib import Path

from ..aws.account import Account
from ..config.spec import BackendName, Spec
from ..planning.settings import Settings
from ..runs.record import RunRecord
from .base import Follower, Launcher
from .local import LocalFollower, LocalLauncher
from .sagemaker.follower import SageMakerFollower
from .sagemaker.launcher import SageMakerLauncher

_BACKENDS: dict[BackendName, tuple[type[Launcher], type[Follower]]] = {
    "local": (LocalLauncher, LocalFollower),
    "sagemaker": (SageMakerLauncher, SageMakerFollower),
}


def launcher_for(spec: Spec, settings: Settings, account: Account) -> Launcher:
    return _BACKENDS[spec.cluster.backend][0](spec, settings, account)


def follower_for(folder: Path, record: RunRecord) -> Follower:
    return _BACKENDS[record.cluster.backend][1](folder, record)
