"""The verbs `predict` and `load`."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Unpack

from ..backends.executors import check_placement, open_executor, runs_as_job
from ..common import machine
from ..common.aws import aws_errors_as_refused
from ..common.errors import Refused
from ..models.predicting.predictions import Predictions
from ..runs.access import Where
from ..runs.ending import open_store
from ..runs.named_models import pin_model
from ..runs.run import Run, find_model
from . import table_jobs, unloading
from .arguments import Source
from .keywords import PredictOptions
from .signatures import with_options
from .uploads import with_upload_key

if TYPE_CHECKING:
    from ..models.model import Model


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
    from ..models.loading import open_booster, open_model  # these load XGBoost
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
        result = table_jobs.predictions_of(job, len(as_columns(carry)), about.text_answers)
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
