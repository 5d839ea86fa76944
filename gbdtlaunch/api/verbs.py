"""The verbs that train a model, and report on, compare and export what was trained."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack

from ..advisor import advisor
from ..advisor.advice import Advice
from ..backends import implied_backend
from ..common import machine
from ..common.aws import aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.options import build_spec, spec_of
from ..config.spec import SweepSpec
from ..reports.report import Report
from ..runs.access import Where
from ..runs.ending import open_store
from ..runs.model_files import is_model_file
from ..runs.named_models import pin_model
from ..runs.plan import Plan
from ..runs.run import Run, find_model
from ..store.run_store import RunStore
from ..studies.search.search import Search
from ..studies.sweep.study import Study
from ..tracking.export import MlflowExport, export_folder
from .account import Export, export_model
from .arguments import Counts, Data, Planned, settings_of
from .comparing import Difference, Subject
from .keywords import (
    AdviseOptions,
    ExportOptions,
    ReplayOptions,
    ResumeOptions,
    SweepOptions,
    TrainOptions,
    TuneOptions,
)
from .launching import plan_replay, plan_resumption, plan_run
from .once.launch import plan_launch
from .opening import open_run_or_study
from .out_of_fold import plan_tune
from .signatures import with_options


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
    The model is the average of the best few trials, if that scores better than the best one.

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
