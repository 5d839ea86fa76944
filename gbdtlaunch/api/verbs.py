"""The verbs of the SDK. They take the command line's options, under the same names."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from ..advisor import advisor
from ..advisor.advice import Advice
from ..backends import implied_backend
from ..backends.executors import check_placement, open_executor, runs_as_job
from ..common import machine
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.options import build_spec, spec_of
from ..config.spec import Spec, SweepSpec
from ..data.datasets.dataset import Dataset
from ..data.datasets.inputs import obtain_dataset
from ..data.datasets.transfer import publish
from ..models.predicting.predictions import Predictions
from ..reports.report import Report
from ..runs.access import Where
from ..runs.ending import open_store
from ..runs.lineage import with_template
from ..runs.model_files import is_model_file
from ..runs.named_models import pin_model
from ..runs.plan import Plan
from ..runs.run import Run, find_model
from ..store import open_storage, workspace
from ..store.run_store import RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study
from ..tracking.export import MlflowExport, export_folder
from . import table_jobs, unloading
from .account import Export, export_model, upload_target, with_upload_key
from .comparing import Difference, Subject
from .keywords import (
    AdviseOptions,
    ExportOptions,
    PredictOptions,
    ReplayOptions,
    ResumeOptions,
    ShardOptions,
    SweepOptions,
    TrainOptions,
    TuneOptions,
)
from .launching import (
    Counts,
    Data,
    Planned,
    Source,
    plan_replay,
    plan_resumption,
    plan_run,
    settings_of,
)
from .once.launch import plan_launch
from .opening import open_run_or_study
from .out_of_fold import plan_tune
from .signatures import with_options

if TYPE_CHECKING:
    from ..models.model import Model


@with_options
def shard(
    data: Data | None = None,
    *,
    instances: Counts | None = None,
    yes: bool = False,
    **options: Unpack[ShardOptions],
) -> Dataset:
    """Check a table and divide its rows into balanced shards.

    Args:
        data: Files, globs, folders or s3:// locations; a database's URL, or a cursor; a pandas or
            polars DataFrame; a LazyFrame; any Arrow stream; `(X, y)`, where X is an array, a frame
            or a sparse matrix; or, with `to`, a Dataset to upload. By default the config's.
        instances: Instance counts that the shard count must suit.
        yes: Allow a billed job on SageMaker, as `max_cost` does, or an Athena query.

    Returns:
        The Dataset. An equal one that is already stored is reused.

    Raises:
        Refused: The table or an option has a fault. Nothing has been written.

    Example:
        >>> dataset = gbdtlaunch.shard("data.csv", label="label", validation=0.2)
    """
    spec = table_jobs.shard_spec(data, instances, options)
    spec = unloading.for_sharding(spec, open_store(options), lambda _: yes)
    if runs_as_job(spec.cluster):
        return table_jobs.dataset_of(table_jobs.plan_shard(spec, open_store(options)).launch(yes))
    return shard_here(spec, open_store(options))


def shard_here(spec: Spec, store: RunStore) -> Dataset:
    """Shard in this process, or on the Dask workers that it leads."""
    account = Account(spec.cluster.profile, spec.cluster.region)
    with aws_errors_as_refused():
        to, key = upload_target(spec, account)
        root = open_storage(to or str(workspace.home()), account, key)
        check_placement(spec.cluster)
        executor = partial(open_executor, spec.cluster)
        data = with_template(spec.data, account, store=store)
        dataset = obtain_dataset(data, spec.instance_counts, None, root, account, None, executor)
        return publish(dataset, root) if to else dataset


@with_options
def plan(
    data: Data | None = None,
    *,
    instances: int | Literal["auto"] | None = None,
    **options: Unpack[TrainOptions],
) -> Plan:
    """Check a training job without starting it.

    Args:
        data: A Dataset, its location, or a table to shard first. By default the config's, or
            else the Dataset made last.
        instances: How many workers train together; 1 by default. "auto" follows `advise`.

    Returns:
        The Plan, with the request that `submit()` would send and the most that it can cost.

    Raises:
        Refused: The job cannot work.

    Example:
        >>> plan = gbdtlaunch.plan("data.csv", instances=2, rounds=10)
        >>> run = plan.submit().wait()
    """
    return plan_run(data, instances, options, dry_run=True)


@with_options
def train(
    data: Data | None = None,
    *,
    instances: int | Literal["auto"] | None = None,
    yes: bool = False,
    detach: bool = False,
    **options: Unpack[TrainOptions],
) -> Run:
    """Train one model: plan, submit and wait.

    An interrupt stops a local run, and leaves a cloud one going.

    Args:
        data: A Dataset, its location, or a table to shard first. By default the config's, or
            else the Dataset made last.
        instances: How many workers train together; 1 by default. "auto" follows `advise`.
        yes: Allow a launch that costs money, as `max_cost` does.
        detach: Return as soon as the run has been submitted.

    Returns:
        The Run, with its `metrics` and the path of its `model`.

    Raises:
        Refused: The job cannot work. Nothing was started.
        RunFailed: It started, and ended without a model.

    Example:
        >>> run = gbdtlaunch.train("data.csv", rounds=10, params={"max_depth": 4})
    """
    planned: Planned[Run] = plan_launch("train", data, instances, options, lambda _: yes)
    return planned.launch(yes, detach)


@with_options
def sweep(
    data: Data | None = None,
    *,
    instances: Counts | None = None,
    yes: bool = False,
    **options: Unpack[SweepOptions],
) -> Study:
    """Train at every instance count and scale factor, and compare the results.

    A point that fails is kept in the Study as failed, and the others still run.

    Args:
        data: A Dataset, its location, or a table to shard first. By default the config's, or
            else the Dataset made last.
        instances: The instance counts to try.
        yes: Allow a sweep that costs money, as a `max_cost` for all of it does.

    Returns:
        The Study, with its `runs`, its `recommendation` and the path of its `report`.

    Raises:
        Refused: Some point cannot work. None was started.

    Example:
        >>> study = gbdtlaunch.sweep("data.csv", instances=[1, 2], rounds=10)
        >>> table = study.to_pandas()
    """
    planned: Planned[Study] = plan_launch("sweep", data, instances, options, lambda _: yes)
    return planned.launch(yes)


@with_options
def tune(
    data: Data | None = None,
    *,
    instances: int | None = None,
    out: str | os.PathLike[str] | None = None,
    carry: str | int | Sequence[str | int] | None = None,
    yes: bool = False,
    detach: bool = False,
    **options: Unpack[TuneOptions],
) -> Search:
    """Search hyperparameters, or with `trials=1` and `folds` just cross-validate.

    The workers load the data once, and take trial after trial. `rounds` is the limit for each,
    1000 by default, within which it stops early. In `space` a range is text, and choices a list.

    Args:
        data: A Dataset, its location, or a table to shard first. By default the config's, or
            else the Dataset made last.
        instances: How many workers share the trials; 1 by default.
        out: With `folds`, a CSV or .parquet file for the out-of-fold predictions.
        carry: Columns to copy to that file, such as an id or the label.
        yes: Allow a search that costs money, as a `max_cost` for all of it does.
        detach: Return as soon as the search has been submitted.

    Returns:
        The Search, with its `trials`, its `best` Run and the path of its `report`.

    Raises:
        Refused: The search cannot work. Nothing was started.
        RunFailed: It ended without a model. `resume` keeps the trials that had ended.

    Example:
        >>> space = {"eta": "0.05:0.5:log", "max_depth": [3, 6]}
        >>> search = gbdtlaunch.tune("data.csv", validation=0.2, trials=3, space=space)
        >>> table = search.to_pandas()
    """
    return plan_tune(data, instances, options, lambda _: yes, out, carry).launch(yes, detach)


@with_options
def advise(
    data: Data | None = None, *, instances: Counts | None = None, **options: Unpack[AdviseOptions]
) -> Advice:
    """Estimate the time, memory, traffic and cost of each choice of machines, and recommend one.

    It trains briefly on a sample. With `backend="sagemaker"` it chooses among instance types
    too, and needs no AWS account. With `deadline` it recommends the cheapest choice that ends in
    time, and with `max_cost` the fastest that costs no more.

    Args:
        data: A Dataset, its location, or a table to shard first. By default the config's, or
            else the Dataset made last.
        instances: The counts to consider; by default those that divide the shards.

    Returns:
        The Advice, with its `options` and its `recommendation`.

    Raises:
        Refused: The job cannot work.

    Example:
        >>> advice = gbdtlaunch.advise("data.csv", rounds=500, deadline="20m")
    """
    layer = settings_of(data, options, {"instances": instances})
    cluster = layer.setdefault("cluster", {})
    if implied := implied_backend(cluster):
        cluster["backend"], notice = implied  # nothing is launched, so a guess is safe
        announce([notice])
    if factors := layer["sweep"].get("factors"):
        cluster.setdefault("factor", max(SweepSpec(factors=factors).factors or [1]))
    with aws_errors_as_refused():
        advice = advisor.advise(spec_of(layer), open_store(options))
    announce(advice.notices)
    return advice


@with_options
def resume(
    subject: Subject,
    *,
    instances: int | None = None,
    yes: bool = False,
    detach: bool = False,
    **options: Unpack[ResumeOptions],
) -> Run | Study | Search:
    """Continue a run from its last checkpoint, or run the points or trials that a study lacks.

    Whatever still runs is waited for, and whatever has completed is left alone, so nothing is
    paid twice.

    Args:
        subject: A Run, a Study or a Search, or its id.
        instances: Another instance count for a run or a search.
        yes: Allow a launch that costs money, as `max_cost` does.
        detach: Return as soon as the run has been submitted. Not for a study.

    Returns:
        The Run, Study or Search, which keeps its id.

    Raises:
        Refused: It cannot be continued with these options.
        RunFailed: The run ended without a model.

    Example:
        >>> run = gbdtlaunch.resume(run.id, retries=2)
    """
    if isinstance(subject, str | os.PathLike):
        subject = open_run_or_study(subject, open_store(options))
    planned: Planned[Run | Study | Search]
    planned = plan_resumption(subject, {**options, "instances": instances})
    return planned.launch(yes, detach)


@with_options
def replay(
    subject: Subject,
    data: Data | None = None,
    *,
    instances: Counts | None = None,
    yes: bool = False,
    **options: Unpack[ReplayOptions],
) -> Run | Study | Search:
    """Repeat a run or a study from its saved config, with any option changed.

    Notices tell where the data, the versions or the instance count are not what they were.

    Args:
        subject: A Run, a Study or a Search, its id, or a config file.
        data: A Dataset or a table, in place of the one that it used.
        instances: Another instance count, or for a study other counts.
        yes: Allow a launch that costs money, as `max_cost` does.

    Returns:
        A new Run, Study or Search.

    Raises:
        Refused: The job cannot work. Nothing was started.
        RunFailed: The run ended without a model.

    Example:
        >>> deeper = gbdtlaunch.replay(run, params={"max_depth": 8})
    """
    return plan_replay(subject, data, instances, options).launch(yes)


@with_options
def report(
    subject: Run | Study | Search | str | os.PathLike[str], **options: Unpack[Where]
) -> Report | Study | Search:
    """Write one self-contained HTML page about a run, or write a study's again.

    A run's page has its learning curves, importance, validation plots, data, parameters, time,
    memory and cost. A run that has failed, or is still going, gets the parts that exist.

    Args:
        subject: A Run or a Study, or its id. A Model, its file or `@NAME` stands for its run.

    Returns:
        For a run, the Report, with its `path`, `importance` and `figures()`. For a study, the
        Study.

    Example:
        >>> page = gbdtlaunch.report(run).path
    """
    store = open_store(options)
    subject = pin_model(subject, store)
    if isinstance(subject, str | os.PathLike) and is_model_file(os.fspath(subject)):
        subject = _run_of_model(find_model(subject, store), store)
    found = open_run_or_study(subject, store) if isinstance(subject, str | os.PathLike) else subject
    if isinstance(found, Run):
        machine.require_xgboost()
        return Report(found)
    found.write_report()
    return found


def _run_of_model(path: Path, store: RunStore) -> Run:
    machine.require_xgboost()
    from ..models.loading import find_run, open_booster  # loads XGBoost

    _, about = open_booster(path, store=store)
    if found := find_run(path.absolute(), about.run, store=store):
        return Run(found[0])
    if store.shared and (files := store.shared.files("runs", about.run)).record_name:
        return Run(files)
    cause = f"a report needs the record of {about.run}, which is not in this workspace"
    remedy = "Name its bucket with --to, or set GBDTLAUNCH_HOME to the workspace that holds it."
    raise Refused(cause, str(path), remedy)


@with_options
def diff(a: Subject, b: Subject, **options: Unpack[Where]) -> Difference:
    """Compare the settings and the results of two runs, studies or config files.

    Args:
        a: A Run or a Study, its id, or a config file.
        b: Another.

    Returns:
        `settings` and `results`, which map each key that differs to its two values.

    Example:
        >>> gbdtlaunch.diff(run, deeper).settings["model.params.max_depth"]
        (4, 8)
    """
    return Difference(a, b, open_store(options))


@with_options
def predict(
    model: Run | str | os.PathLike[str],
    data: Source | Sequence[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    carry: str | int | Sequence[str | int] | None = None,
    threshold: float | None = None,
    contributions: bool = False,
    expert: int | None = None,
    fail_on_drift: bool = False,
    yes: bool = False,
    **options: Unpack[PredictOptions],
) -> Predictions:
    """Predict from a raw table, with the encodings that the model was trained with.

    Args:
        model: A Run, its id, `@NAME`, a Model, or a model file or model.tar.gz, here or in s3://.
        data: A table in any form that `shard` takes, with or without its label.
        out: A CSV or .parquet file to stream to, or a folder for parts: text that ends in "/",
            here or in s3://. Without it, the result is held in memory.
        overwrite: Replace the earlier predictions in that folder.
        carry: Columns to copy through as they are, ahead of the predictions.
        threshold: Predict the second of two classes where its probability is at least this.
        contributions: Add each column's SHAP values, which with the bias add up to the margin.
        expert: Score every row with this one of the model's experts, counted from 0.
        fail_on_drift: Raise CheckFailed if a column or the predictions have drifted.
        yes: Allow a billed job on SageMaker, as `max_cost` does, or an Athena query.

    Returns:
        The Predictions, with their `drift`, and with `scores` if the table has labels.

    Raises:
        Refused: The table does not suit the model, or an option has a fault.
        CheckFailed: With `fail_on_drift`. The predictions are written, and are its `result`.

    Example:
        >>> table = gbdtlaunch.predict(run, "test.csv").to_pandas()
    """
    machine.require_xgboost()
    from ..models.loading import open_booster, open_model  # these load XGBoost and polars
    from ..models.predicting.results import Results, as_columns
    from ..models.predicting.scoring import predict_table

    if isinstance(data[0] if isinstance(data, list) and data else data, Mapping):
        raise Refused(
            "predict requires a table, and not dicts",
            "DATA",
            "Call gbdtlaunch.load(model).predict(rows).",
        )
    target = None if out is None else os.fspath(out)
    asked = {"carry": carry, "threshold": threshold, "contributions": contributions}
    check = partial(table_jobs.check_predict, model, target, expert, overwrite, asked)
    data, options = unloading.for_scoring([model], data, options, lambda _: yes, check)
    spec, store = table_jobs.predict_spec(data, options), open_store(options)
    model = pin_model(model, store)
    if fail_on_drift:
        table_jobs.check_has_profile(model, store)
    if runs_as_job(spec.cluster):
        planned = table_jobs.plan_predict(model, spec, target, expert, overwrite, asked, store)
        job = planned.launch(yes)
        _, about = open_booster(find_model(model, store), store=store)
        result = table_jobs.predictions_of(job, len(as_columns(carry)), about.has_text_classes)
        return result.check_drift() if fail_on_drift else result
    check_placement(spec.cluster)
    executor = partial(open_executor, spec.cluster)
    with aws_errors_as_refused():
        path = find_model(model, store)
        results = Results.of(open_model(path, expert, store=store), carry, threshold, contributions)
        spec = with_upload_key(spec, target)
        result = predict_table(path, results, spec, target, overwrite, executor)
    return result.check_drift() if fail_on_drift else result


@with_options
def load(model: Run | str | os.PathLike[str], **options: Unpack[Where]) -> "Model":
    """Open a trained model, to score many tables or single rows, and to explain it.

    Args:
        model: A Run, its id, `@NAME`, or a model file or model.tar.gz, here or in s3://.

    Returns:
        The Model, with `predict`, `transform`, `importance` and `booster`.

    Raises:
        Refused: There is no such model, or gbdtlaunch did not train it.

    Example:
        >>> model = gbdtlaunch.load(run)
        >>> gains = model.importance()
    """
    machine.require_xgboost()
    from ..models.model import Model  # loads XGBoost

    with aws_errors_as_refused():
        store = open_store(options)
        return Model(find_model(model, store), store)


@with_options
def export(
    model: Run | str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    format: Literal["sagemaker", "mlflow"] = "sagemaker",
    **options: Unpack[ExportOptions],
) -> Export | MlflowExport:
    """Package a model for AWS's XGBoost image or for MLflow, to take raw rows as `predict` does.

    It creates nothing on SageMaker.

    Args:
        model: A Run, its id, `@NAME`, or a model file or model.tar.gz, here or in s3://.
        out: A .tar.gz file, here or in s3://. A folder gets model.tar.gz.
        format: With mlflow, `out` is a new folder, which `mlflow models serve` takes.

    Returns:
        `archive`, its location, and `request`, the arguments of SageMaker's CreateModel. For
        MLflow, `folder`.

    Raises:
        Refused: The image is too old for the model, or an option has a fault.

    Example:
        >>> request = gbdtlaunch.export(run, "model.tar.gz").request
    """
    machine.require_xgboost()
    spec, store = build_spec(options), open_store(options)
    if format not in ("sagemaker", "mlflow"):
        raise Refused(f"there is no format {format!r}", "format", "Choose sagemaker or mlflow.")
    write = export_folder if format == "mlflow" else export_model
    with aws_errors_as_refused():
        return write(find_model(model, store), os.fspath(out), spec, store)
