"""The verb `evaluate`."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ..backends.executors import check_placement, open_executor, runs_as_job
from ..common import machine
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import CheckFailed, Refused
from ..runs.ending import open_store
from ..runs.run import Run, find_model
from ..runtime.util.files import write_atomically
from ..store import open_root, workspace
from ..store.layout import EVALUATIONS
from ..store.overwriting import check_output
from ..store.run_store import RunStore
from . import table_jobs, unloading
from .arguments import Source
from .keywords import EvaluateOptions
from .signatures import with_options
from .uploads import upload_target

if TYPE_CHECKING:
    from ..models.comparison.evaluating import Entrant
    from ..models.comparison.evaluation import Evaluation


@with_options
def evaluate(
    model: Run | str | os.PathLike[str],
    data: Source | Sequence[Source],
    *,
    against: Run | str | os.PathLike[str] | None = None,
    metric: str | None = None,
    by: str | int | Sequence[str | int] | None = None,
    fail_if_worse: bool = False,
    fail_on_drift: bool = False,
    report: str | os.PathLike[str] | None = None,
    yes: bool = False,
    **options: Unpack[EvaluateOptions],
) -> "Evaluation":
    """Score a model on a labelled table, or compare two on the same rows, and write a report.

    Args:
        model: A Run, its id, `@NAME`, a Model, or a model file or model.tar.gz, here or in s3://.
        data: A table in any form that `predict` takes, with its label.
        against: Another model of the same label. Its features and encodings may differ.
        metric: The score to go by. By default the one that the model's training watched.
        by: Columns to score each value of, or each tenth of a column of amounts.
        fail_if_worse: Raise CheckFailed if the verdict is "worse".
        fail_on_drift: Raise CheckFailed if the table has drifted from `model`'s training rows.
        report: The .html file to write. By default a new one in the workspace.
        yes: Allow an Athena query, which costs money.

    Returns:
        The Evaluation, with `scores` and `slices`. With `against` it has a `verdict`, and an
        `improvement` with a 95% interval that is positive where `model` is better.

    Raises:
        Refused: The table does not suit a model, the models cannot be compared, or one of the two
            was trained on these rows.
        CheckFailed: A check that was asked for has failed. Its `result` is the Evaluation.

    Example:
        >>> found = gbdtlaunch.evaluate(run, "test.csv")
        >>> loss = found.scores[found.metric]
    """
    machine.require_xgboost()
    from ..models.comparison.evaluating import evaluate_table  # these load XGBoost and matplotlib
    from ..models.evaluation.drift import require_profile
    from ..models.predicting.results import as_columns
    from ..reports.comparison import page_of

    data, options = unloading.for_scoring([model, against], data, options, lambda _: yes)
    spec, store = table_jobs.predict_spec(data, options), open_store(options)
    if runs_as_job(spec.cluster):
        on = f"--on {spec.cluster.on}"
        raise Refused(f"evaluate does not support {on}", on, "Use --on local or --on dask.")
    if fail_if_worse and against is None:
        cause = "--fail-if-worse requires --against"
        raise Refused(cause, "--fail-if-worse", "Name the model to compare with.")
    check_placement(spec.cluster)
    path, account = _report_path(report), Account(spec.cluster.profile, spec.cluster.region)
    with aws_errors_as_refused():
        given = [model] if against is None else [model, against]
        models = [_entrant(each, store, account) for each in given]
        if fail_on_drift:
            require_profile(models[0].results.predictor)
        to, key = (None, None) if spec.cluster.reads_here else upload_target(spec, account)
        root = open_root(to, account, key)
        executor = partial(open_executor, spec.cluster)
        found = evaluate_table(models, metric, as_columns(by), spec, root, executor)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page_of(found).content())
    found.report = str(path)
    announce(found.notices)
    if fail_if_worse and found.verdict == "worse":
        cause = f"{found.names[0]} has a worse {found.metric} than {found.names[1]}"
        raise CheckFailed(cause, "--fail-if-worse", f"See {found.report}.", found)
    if fail_on_drift:
        found.drift_report.check(found)
    return found


def _report_path(report: str | os.PathLike[str] | None) -> Path:
    if report is None:
        return workspace.home() / EVALUATIONS / f"{workspace.new_id('evaluation')}.html"
    path, remedy = workspace.absolute(os.fspath(report)), "Give --report a file such as day.html."
    if "://" in os.fspath(report) or path.suffix != ".html" or path.is_dir():
        raise Refused("the report must be an .html file on this machine", str(report), remedy)
    check_output(path, [], remedy)
    return path


def _entrant(model: Run | str | os.PathLike[str], store: RunStore, account: Account) -> "Entrant":
    from ..models.comparison.evaluating import Entrant
    from ..models.comparison.overlap import TrainingRows
    from ..models.loading import open_model
    from ..models.parent import read_template
    from ..models.predicting.results import Results

    path = find_model(model, store)
    predictor = open_model(path, store=store)
    name = model if isinstance(model, str) else predictor.about.run
    template = read_template(path, name, store)
    training_rows = TrainingRows.of(predictor, template, store, account)
    return Entrant(name, Results.of(predictor), training_rows)
