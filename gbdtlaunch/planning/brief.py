"""Check a whole spec once, for all the Plans that come of it."""

from dataclasses import dataclass

from ..aws.account import Account
from ..backends import launcher_for
from ..backends.base import Launcher
from ..config.spec import ClusterSpec, DataSpec, ModelSpec, Spec, SweepSpec
from ..data.dataset import Dataset
from ..errors import Refused
from ..storage.folder import Folder
from ..text import worst_case
from .inputs import obtain_dataset
from .settings import Settings, fit_to, settle


@dataclass(frozen=True)
class Brief:
    launcher: Launcher
    dataset: Dataset
    settings: Settings

    def check_consent(self, yes: bool, max_cost_usd: float | None) -> None:
        if self.launcher.billed and not (yes or self.launcher.cluster.max_cost):
            cause = f"this launch costs money: {worst_case(max_cost_usd)}"
            raise Refused(cause, "yes", "Pass yes=True to go ahead, or cap the cost with max_cost.")

    def resolved(self, cluster: ClusterSpec, sweep: SweepSpec | None = None) -> Spec:
        """The spec with nothing left to a default that could change."""
        params = self.settings.params.copy()
        if self.settings.early_stopping_rounds:
            params["early_stopping_rounds"] = self.settings.early_stopping_rounds
        to = {"to": self.launcher.to} if self.launcher.to else {}
        return Spec(
            data=DataSpec.model_validate({"source": self.dataset.location, **to}),
            model=ModelSpec(rounds=self.settings.rounds, params=params),
            cluster=cluster,
            sweep=sweep,
        )


def prepare(spec: Spec) -> Brief:
    """What needs no data is refused first. Then the table is sharded, if there is one."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    settings = settle(spec)
    launcher = launcher_for(spec, settings, account)
    root = Folder(launcher.folder)
    dataset = obtain_dataset(spec.data, spec.instance_counts, settings.task, root, account)
    settings = fit_to(settings, dataset._manifest)
    return Brief(launcher, launcher.accept(dataset), settings)
