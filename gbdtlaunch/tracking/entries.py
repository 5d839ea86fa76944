"""What MLflow is told of a run, a search and a sweep, as plain data."""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from ..common.errors import Refused
from ..common.page import PAGE
from ..common.version import __version__
from ..config.space import spelled
from ..config.spec import DataSpec
from ..config.stored import stored_config
from ..data.preprocess.steps.prepared import check_prepared
from ..jobs.record import RunRecord
from ..jobs.status import Status
from ..jobs.training.search import Trial, best_of
from ..models.loading import open_model
from ..models.serving.archive import model_content
from ..models.serving.mlflow_model import model_folder
from ..reports.report import Report
from ..runs.run import Run, find_model
from ..runs.tracking import ending_of
from ..runtime.run_directory import MODEL
from ..store.layout import CONFIG
from ..store.run_store import RunFiles
from ..studies.search.search import Search
from ..studies.sweep.study import Study

Artifacts = Iterator[tuple[str, bytes]]

_STATUS = {"completed": "FINISHED", "pruned": "KILLED", "stopped": "KILLED", "failed": "FAILED"}
_CLUSTER_PARAMS = {"backend", "instances", "instance_type", "threads", "factor", "distribution"}


class Metric(NamedTuple):
    name: str
    step: int
    value: float


class DatasetUse(NamedTuple):
    id: str
    location: str
    profile: dict[str, int]


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One of MLflow's runs. `key` finds it again on the server, so that it is made only once."""

    key: str
    name: str
    status: str
    ending: str  # changes when there is more to log
    started: float
    ended: float
    owner: str | None
    params: Mapping[str, str]
    metrics: Sequence[Metric] = ()
    tags: Mapping[str, str] = field(default_factory=dict)
    dataset: DatasetUse | None = None
    artifacts: Callable[[], Artifacts] = lambda: iter(())  # called only if they must be sent
    children: Sequence["Entry"] = ()
    files: RunFiles | None = None  # where MLflow's id is recorded


def mlflow_name(name: str) -> str:
    """Our name, with the characters that MLflow refuses replaced: ndcg@10 becomes ndcg_at_10."""
    return re.sub(r"[^\w.\- ]", "_", name.replace("@", "_at_"))


def run_entry(run: Run, status: Status) -> Entry:
    record = run.record
    model = stored_config(run.files).get("model", {})
    hyperparameters = model.pop("params", {})
    sizes = {"rows", "validation_rows", "features"}
    early = "the refit" if status.refit else "calibration" if model.get("calibrate") else None
    history = [
        Metric(mlflow_name(name), number, value)
        for name, values in status.history.items()
        for number, value in enumerate(values, 1)
        if value is not None
    ]
    return Entry(
        key=record.id,
        name=record.id,
        status=_STATUS[status.state],
        started=record.submitted,
        ended=record.submitted + (status.seconds.total or 0),
        owner=record.owner,
        params=_as_text(hyperparameters | model | _cluster_params(record)),
        metrics=history + _totals(status, record.launches),
        tags=_tags(
            version=__version__,
            location=run.files.location,
            name=record.name,
            reason=status.reason or "",  # empty, to replace that of a launch that failed
            parent=record.parent and str(record.parent),
            metrics=early and f"before {early}",
        ),
        dataset=DatasetUse(
            record.dataset_id, record.dataset, record.workload.model_dump(include=sizes)
        ),
        artifacts=lambda: _run_artifacts(run, status),
        files=run.files,
        ending=ending_of([(record, status)]),
    )


def search_entry(search: Search, status: Status) -> Entry:
    """The search has its best trial's parameters and model, and each trial is a child."""
    entry, record = run_entry(search.run, status), search.record
    trials = [Trial(**fields) for fields in status.trials]
    params = {"trials": search.run.record.trials, "folds": record.folds, "metric": record.metric}
    params |= {f"space.{name}": spelled(dimension) for name, dimension in record.space.items()}
    # Until the search completes, its config and curves are not those of the best trial.
    is_final = status.state == "completed" and status.history
    best = best_of(trials, record.metric, record.maximize) if is_final else None

    chosen = status.chosen.trials if status.chosen else []
    averaged = ",".join(map(str, chosen)) if chosen[1:] else None

    def artifacts() -> Artifacts:
        yield from entry.artifacts()
        search.write_report()
        yield from _stored(search.files, [PAGE, "trials.csv", CONFIG], "search/")

    return replace(
        entry,
        name=search.id,
        params={**(entry.params if best else {}), **_as_text(params)},
        metrics=entry.metrics if best else _totals(status, search.run.record.launches),
        tags={**entry.tags, **_tags(best_trial=best and best.number, averaged_trials=averaged)},
        artifacts=artifacts,
        children=[_trial_entry(trial, entry, record.metric) for trial in trials],
    )


def _trial_entry(trial: Trial, search: Entry, metric: str) -> Entry:
    scores = {metric: trial.value, f"{metric}-spread": trial.spread}
    scores |= {f"{metric}-fold-{k}": score for k, score in enumerate(trial.folds or ())}
    # A resumed search may run a lost trial again, with other parameters under the same number.
    digest = zlib.crc32(json.dumps(trial.params, sort_keys=True).encode())
    return Entry(
        key=f"{search.key}/{trial.number}-{digest:08x}",
        name=f"trial-{trial.number}",
        status=_STATUS[trial.state],
        started=search.started,  # a trial's own start is not recorded
        ended=search.started + trial.seconds,
        owner=search.owner,
        ending=f"{trial.state}:{trial.rounds}",
        params=_as_text(trial.params),
        metrics=_metrics(scores, trial.rounds)
        + _metrics({"rounds": trial.rounds, "seconds": trial.seconds}, 0),
        tags=_tags(trial=trial.number, state=trial.state, reason=trial.reason),
    )


def sweep_entry(study: Study) -> Entry:
    """The sweep has the grid and the report, and each point that has ended is a child."""
    ended = study.ended_runs()
    statuses = {record.id: status for record, status in ended}
    points = []
    for planned, run in study.planned_runs():
        if run and run.id in statuses:
            point = run_entry(run, statuses[run.id])
            tags = {**point.tags, **_tags(variant=planned.variant or None)}
            points.append(replace(point, tags=tags))
    grid = stored_config(study.files)["sweep"]
    varied = {f"vary.{key}": values for key, values in grid.pop("vary", {}).items()}
    costs = [status.cost_usd for _, status in ended if status.cost_usd is not None]

    def artifacts() -> Artifacts:
        study.write_report()
        yield from _stored(study.files, [PAGE, "results.csv", CONFIG])

    return Entry(
        key=study.id,
        name=study.id,
        status=_STATUS["completed" if study.state == "completed" else "stopped"],
        started=min(point.started for point in points),
        ended=max(point.ended for point in points),
        owner=study.record.owner,
        params=_as_text(grid | varied),
        metrics=_metrics(
            {"cost_usd": sum(costs) if costs else None},
            sum(record.launches for record, _ in ended),
        ),
        tags=_tags(version=__version__, location=study.files.location, name=study.record.name),
        artifacts=artifacts,
        children=points,
        files=study.files,
        ending=ending_of(ended),
    )


def _cluster_params(record: RunRecord) -> dict[str, Any]:
    return record.cluster.model_dump(include=_CLUSTER_PARAMS)


def _totals(status: Status, launch: int) -> list[Metric]:
    """The figures of the whole run. Their step is the launch, so that a resume's come last."""
    totals = {f"{phase}_seconds": value for phase, value in asdict(status.seconds).items()}
    totals |= {
        "cost_usd": status.cost_usd,
        "billable_seconds": status.billable_seconds,
        "peak_memory_bytes": status.worst("peak_memory_bytes"),
    }
    if status.best_round:  # MLflow's tables show a curve's last value, and the model is cut earlier
        totals["best_round"] = status.best_round
        totals |= {f"best-{name}": value for name, value in status.metrics.items()}
    if status.refit:
        totals |= {"refit_rows": status.refit.rows, "refit_rounds": status.refit.rounds}
    return _metrics(totals, launch)


def _run_artifacts(run: Run, status: Status) -> Artifacts:
    if status.model:
        yield from _model_artifacts(run)
    Report(run)
    yield from _stored(run.files, [PAGE, CONFIG])


def _model_artifacts(run: Run) -> Artifacts:
    path = find_model(run, run.files.store)
    predictor = open_model(path, store=run.files.store)
    try:
        check_prepared(predictor.about.encoding, DataSpec())
    except Refused:  # MLflow cannot run the Python steps, and would answer raw rows wrongly
        yield MODEL, model_content(path, predictor)
    else:
        yield from model_folder(path, predictor).within("model").files.items()


def _stored(files: RunFiles, names: Sequence[str], folder: str = "") -> Artifacts:
    for name in names:
        if (content := files.read(name)) is not None:
            yield folder + name, content


def _metrics(values: Mapping[str, float | None], step: int) -> list[Metric]:
    return [
        Metric(mlflow_name(name), step, value)
        for name, value in values.items()
        if value is not None
    ]


def _as_text(values: Mapping[str, Any]) -> dict[str, str]:
    return {
        mlflow_name(name): value if isinstance(value, str) else json.dumps(value)
        for name, value in values.items()
        if value is not None
    }


def _tags(**values: Any) -> dict[str, str]:
    return _as_text({f"gbdtlaunch.{name}": value for name, value in values.items()})
