"""Run an Athena query with the user's consent, and put its files in its place."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from ..common import text
from ..common.aws import Account, aws_errors_as_refused
from ..common.errors import Refused
from ..config.layers import Layer, full_key
from ..config.options import spec_of
from ..config.spec import DataSpec, Spec
from ..data.datasets import counts
from ..data.sources.athena import Athena, Unload
from ..data.sources.resolver import source_of
from ..data.sources.sql.sources import query_of
from ..jobs.training.params import resolve_params
from ..runs.ending import open_store
from ..runs.lineage import with_parent
from ..runs.run import Run, find_model
from ..store.run_store import RunStore
from ..store.s3 import S3Prefix, is_s3
from .arguments import Planned
from .table_jobs import predict_spec
from .uploads import upload_target

Approve = Callable[[Planned[Any]], bool]


class QueryPlan:
    """What the user is asked about. Nothing can cap its cost, so `max_cost` is no consent."""

    billed, max_cost_usd = True, None

    def __init__(self, unload: Unload) -> None:
        self._unload, self.requests = unload, {"the query": unload.request}

    def to_dict(self) -> dict[str, Any]:
        return {"request": self._unload.request}

    def __str__(self) -> str:
        facts = {
            "Query": self._unload.place,
            "Workgroup": self._unload.request["WorkGroup"],
            "Unload to": self._unload.location,
            "Cost": "By the bytes scanned. A workgroup's limit caps it, and --max-cost does not.",
        }
        return text.columns(list(facts.items()))

    def launch(self, yes: bool, detach: bool = False) -> str:
        if not yes:
            cause = "an Athena query costs money, which max_cost cannot cap"
            raise Refused(cause, "yes", "Pass yes=True to go ahead.")
        return self._unload.run()


def for_sharding(spec: Spec, store: RunStore, approve: Approve) -> Spec:
    if not (source := athena_in(spec.data)):
        return spec
    _check_sharding(spec)
    given = {name: getattr(spec.data, name) for name in spec.data.model_fields_set - {"query"}}
    data = DataSpec.model_validate(given | {"source": _unload(source, spec, store, approve)})
    return spec.model_copy(update={"data": data})


def for_training(layer: Layer, store: RunStore, approve: Approve) -> Layer:
    if not (source := athena_in((spec := spec_of(layer)).data)):
        return layer
    _check_sharding(spec)
    for key in spec.sweep.vary if spec.sweep else ():
        if full_key(key) in ("data.source", "data.query"):
            remedy = "Run `gbdtlaunch shard` on each query, and vary data.source over the Datasets."
            raise Refused("a sweep runs only one Athena query", f"--vary {key}", remedy)
    with aws_errors_as_refused():
        resolve_params(with_parent(spec, store=store)[0])  # refuses before anything is billed
    return with_files(layer, _unload(source, spec, store, approve))


def with_files(layer: Layer, location: str) -> Layer:
    """The settings with a query's unloaded files in its place."""
    data = {name: value for name, value in layer["data"].items() if name != "query"}
    return layer | {"data": data | {"source": location}}


def for_scoring(
    models: Sequence[Run | str | os.PathLike[str] | None],
    data: Any,
    options: Mapping[str, Any],
    approve: Approve,
    check: Callable[[Spec, RunStore], None] | None = None,
) -> tuple[Any, Any]:
    """Return the table and the options to go on with. `check` may refuse before the query."""
    if not (source := athena_in((spec := predict_spec(data, options)).data)):
        return data, options
    store = open_store(options)
    with aws_errors_as_refused():
        for model in filter(None, models):
            find_model(model, store)  # refuses before anything is billed
        if check:
            check(spec, store)
    rest = {name: value for name, value in options.items() if name != "query"}
    return _unload(source, spec, store, approve), rest


def check_carried(data: DataSpec, carry: Sequence[str | int]) -> None:
    """Only a query's billed result lists its columns, so go by the names in its text."""
    if not (source := athena_in(data)):
        return
    query = query_of(data, source.name)
    for name in map(str, carry):
        if name.isdecimal() or not re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", query):
            cause = f"the query names no column {name!r}, and it is billed before its result shows"
            remedy = (
                "Name the column in the query and in --carry. Or run `gbdtlaunch shard` on the "
                "query, and give the files that it unloads as DATA."
            )
            raise Refused(cause, "--carry", remedy)


def athena_in(data: DataSpec) -> Athena | None:
    tables = [each for each in (*data.sources, data.validation) if isinstance(each, str)]
    if not (billed := [source for source in map(source_of, tables) if source.is_billed]):
        return None
    if len(data.sources) > 1 or len(billed) > 1 or not source_of(data.source).is_billed:
        remedy = "Join tables in the query, and hold rows out with --validation-where."
        raise Refused("an Athena query must be the whole of DATA", billed[0].name, remedy)
    return cast(Athena, billed[0])


def _check_sharding(spec: Spec) -> None:
    counts.check_divides(spec.data.shards, spec.instance_counts)
    counts.hold_out_option(spec.data, spec.tune.folds if spec.tune else None)


def _unload(source: Athena, spec: Spec, store: RunStore, approve: Approve) -> str:
    query, account = (
        query_of(spec.data, source.name),
        Account(spec.cluster.profile, spec.cluster.region),
    )
    with aws_errors_as_refused():
        root, kms_key = upload_target(spec, account)
        root = root or (store.shared.location if store.shared else None)
        if not (root and is_s3(root)):
            remedy = "Add --to s3://bucket/prefix, or --stack."
            raise Refused("an Athena query requires a bucket to unload to", source.name, remedy)
        plan = QueryPlan(source.unload(query, S3Prefix(root, account, kms_key)))
    return plan.launch(approve(plan))
