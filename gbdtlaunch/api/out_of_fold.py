"""`tune --out`: a search, and then its out-of-fold predictions."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..common.errors import Refused
from ..config.options import spec_of
from ..data.sources.resolver import source_of
from ..data.sources.sql.sources import Database
from ..studies.search.plan import SearchPlan
from ..studies.search.search import Search
from .arguments import Data, Planned
from .launching import launch_settings
from .once.launch import Approve, plan_launch
from .unloading import check_carried

if TYPE_CHECKING:
    from ..studies.search.out_of_fold import Wanted


def plan_tune(
    data: Data | None,
    instances: object,
    options: Mapping[str, object],
    approve: Approve,
    out: str | os.PathLike[str] | None,
    carry: str | int | Sequence[str | int] | None,
    dry_run: bool = False,
) -> Planned[Search]:
    """Plan a search, having first checked all that could stop its predictions."""
    if out is None:
        if carry is not None:
            raise Refused("--carry requires --out", "--carry", "Name a file for the predictions.")
        return plan_launch("tune", data, instances, options, approve, dry_run)
    from ..studies.search.out_of_fold import Wanted  # loads XGBoost

    spec = spec_of(launch_settings("tune", data, instances, options))
    if not (spec.tune and spec.tune.folds):
        raise Refused("out-of-fold predictions require --folds", "--out", "Add --folds 5.")
    databases = [each for each in map(source_of, spec.data.sources) if isinstance(each, Database)]
    if databases and spec.cluster.name is not None:
        cause = "--out must run the query again, which a retry under --name never does"
        raise Refused(cause, databases[0].name, "Save the rows as a file, or leave out --name.")
    wanted = Wanted.of(out, carry, spec.data, spec.cluster, spec.model.objective_function)
    check_carried(spec.data, wanted.carry)

    def checked(planned: Planned[Any]) -> Planned[Any]:
        if isinstance(planned, SearchPlan) and planned.plan.config.search:
            wanted.check(planned.plan.config.search.folds[0], planned.plan.record.cluster)
        return planned

    # A named search is planned only at its launch, which then asks for approval.
    planned = plan_launch("tune", data, instances, options, lambda p: approve(checked(p)), dry_run)
    return checked(planned) if dry_run else _ThenPredict(checked(planned), wanted)


class _ThenPredict:
    def __init__(self, planned: Planned[Search], wanted: "Wanted") -> None:
        self._planned, self._wanted = planned, wanted
        self.billed, self.max_cost_usd = planned.billed, planned.max_cost_usd
        self.requests, self.to_dict = planned.requests, planned.to_dict

    def __str__(self) -> str:
        return str(self._planned)

    def launch(self, yes: bool, detach: bool = False) -> Search:
        if detach:
            remedy = "Leave out --detach, or later call Search(ID).out_of_fold(out=...)."
            raise Refused("--out must wait for the search to end", "--detach", remedy)
        search = self._planned.launch(yes)
        search.predictions = search.predict_folds(self._wanted)
        return search
