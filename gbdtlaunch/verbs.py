"""The verbs of the SDK. They take the command line's options, under the same names."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, Unpack

from .aws.account import Account, refusing
from .aws.stack import root_of
from .config.options import DataOptions, JobOptions, ReadingOptions, build_spec, check_names
from .config.spec import Spec
from .console import announce
from .data.dataset import Dataset
from .data.transfer import publish
from .errors import Refused
from .planning.brief import prepare
from .planning.inputs import obtain_dataset
from .planning.plan import Plan
from .runs.predictions import Predictions
from .runs.run import Run
from .storage import workspace
from .storage.base import open_storage
from .study.study import Study
from .study.sweep import SweepPlan


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


Source: TypeAlias = str | os.PathLike[str] | ArrowStream
Data: TypeAlias = Source | Sequence[Source] | Dataset
Counts: TypeAlias = int | Sequence[int] | str


def shard(
    data: Data, *, instances: Counts | None = None, **options: Unpack[DataOptions]
) -> Dataset:
    """Check a table and deal its rows to balanced shards.

    Args:
        data: Files, globs, folders or s3:// locations of CSV, TSV or Parquet; a pandas or
            polars DataFrame; any Arrow stream; or, with `to`, a Dataset to upload.
        instances: Instance counts that the shard count must suit.
        shards: How many shards to write; by default 24, or what `instances` needs.
        to: A folder or an s3:// prefix to use in place of the workspace.
        label: The label column, by name or by position from 0.
        task: "binary", "multiclass", "regression" or "ranking"; by default the labels decide.
        validation: A fraction of the rows to hold out, or a second table.
        header: Whether the first line names the columns; by default it is detected.
        order: "mixed" spreads each class evenly; "keep" writes contiguous blocks.
        seed: Decides which rows are held out, and how rows are mixed.
        weight, group, drop, keep, categorical, positive, names, types: What the columns are.
        delimiter, encoding, skip_lines, decimal, date_order: In place of what is detected.
        bad_rows: "skip" sets faulty rows aside, where "refuse" stops.
        where, sample, dedup: Keep the rows that meet a SQL condition, a share of them, and one
            of each kind.
        steps: Functions from one polars DataFrame to another, applied to each batch.
        config: A YAML file of options, which those given here override.
        profile, region: Of AWS; by default, boto3's.
        stack: A CloudFormation stack whose bucket stands for `to`.
        kms_key: Encrypts what is written to AWS.

    Raises:
        Refused: The file or an option has a fault. Nothing has been written.
    """
    check_names(options, list(DataOptions.__annotations__))
    spec = _spec(data, options, None if instances is None else {"instances": instances})
    account = Account(spec.cluster.profile, spec.cluster.region)
    with refusing():
        to = root_of(account, spec.data.to, spec.cluster.stack)
        root = open_storage(to or str(workspace.home()), account, spec.cluster.kms_key)
        dataset = obtain_dataset(spec.data, spec.instance_counts, None, root, account)
        return publish(dataset, root) if to else dataset


def plan(
    data: Data | None = None, *, instances: int | None = None, **options: Unpack[JobOptions]
) -> Plan:
    """Check a training without starting it.

    Args:
        data: A Dataset, its location or a table; by default the Dataset made last.
            With a table, the options of `shard` apply too.
        instances: How many workers train together; 1 by default.
        backend: Where they run: "local" or "sagemaker".
        rounds: Boosting rounds; 100 by default.
        params: XGBoost's hyperparameters, under any of their names.
        threads: Threads for each worker; by default the cores divided among them.
        factor: Train on this many copies of the training rows.
        distribution: "sharded" divides the rows; "replicated" gives every worker all of them.
        max_runtime: Seconds, or a duration such as "2h". On SageMaker, 4 hours by default.
        max_cost: Dollars. The runtime is limited so that the worst case stays within them.
        role, instance_type, image_version, mode, spot, price, subnets, security_groups,
            network_isolation, tags: For SageMaker; see `gbdtlaunch train --help`.

    Raises:
        Refused: The job cannot work.
    """
    check_names(options, list(JobOptions.__annotations__))
    spec = _spec(data, {**options, "instances": instances})
    with refusing():
        brief = prepare(spec)
        planned = Plan(brief, brief.launcher.cluster)
    announce(planned._record.notices)
    return planned


def train(
    data: Data | None = None,
    *,
    instances: int | None = None,
    yes: bool = False,
    detach: bool = False,
    **options: Unpack[JobOptions],
) -> Run:
    """Plan, submit and wait. It takes the options of `plan`.

    An interrupt stops a local run, and leaves a cloud one going.

    Args:
        yes: Allows a launch that costs money, as `max_cost` does.
        detach: Return as soon as the run has been submitted.

    Raises:
        Refused: The job cannot work. Nothing was started.
        RunFailed: It started, and ended without a model.
    """
    return plan(data, instances=instances, **options)._launch(yes, detach)


def sweep(
    data: Data | None = None,
    *,
    instances: Counts,
    factors: Counts | None = None,
    yes: bool = False,
    **options: Unpack[JobOptions],
) -> Study:
    """Train at every instance count and scale factor, with the options of `plan`.

    A point that fails is kept in the Study as failed, and the others still run.
    A sweep that costs money needs `yes=True`, or a `max_cost` for all of it.

    Raises:
        Refused: Some point cannot work. None was started.
    """
    return plan_sweep(data, instances, factors, options).run(yes)


def predict(
    model: Run | str | os.PathLike[str],
    data: Source | Sequence[Source],
    *,
    out: str | os.PathLike[str] | None = None,
    **options: Unpack[ReadingOptions],
) -> Predictions:
    """Predict from a raw table, with the encodings that the model was trained with.

    Args:
        model: A Run, its id, or a model file.
        data: A table in any form that `shard` takes, with or without its label.
        out: A CSV or .parquet file to stream to. Without it, the result is held in memory.
    """
    import polars as pl

    from .runs.prediction import Predictor, write_predictions

    check_names(options, list(ReadingOptions.__annotations__))
    spec, path = _spec(data, options), _model_file(model)
    predictor = Predictor(path)
    batches = predictor.batches(spec.data, Account(spec.cluster.profile, spec.cluster.region))
    kept: Path | pl.DataFrame
    with refusing():
        if out is None:
            kept = pl.concat(batches)
            rows, notices = len(kept), predictor.notices
        else:
            kept = workspace.absolute(os.fspath(out))
            inputs = [
                path,
                *(workspace.absolute(s) for s in spec.data.sources if isinstance(s, str)),
            ]
            if kept.resolve() in map(Path.resolve, inputs):
                raise Refused("it would overwrite an input", "--out", "Name another file.")
            rows, escaped = write_predictions(batches, kept)
            notices = predictor.notices + escaped
    announce(notices)
    return Predictions(kept, rows, predictor.scorer.scores(), notices)


def _model_file(model: Run | str | os.PathLike[str]) -> Path:
    if not isinstance(model, Run):
        if (path := workspace.absolute(os.fspath(model))).is_file():
            return path
        model = Run(model)
    if model.model is None:
        remedy = f"See `gbdtlaunch status {model.id}`."
        raise Refused(f"the run is {model.state}, and has no model that loads", model.id, remedy)
    return Path(model.model)


def plan_sweep(
    data: Data | None, instances: Counts, factors: Counts | None, options: Mapping[str, object]
) -> SweepPlan:
    check_names(options, list(JobOptions.__annotations__))
    if factors is not None and options.get("factor") is not None:
        raise Refused("--factor and --factors both set the scale", "--factor", "Give only one.")
    with refusing():
        return SweepPlan(_spec(data, options, {"instances": instances, "factors": factors}))


def _spec(
    data: Data | None, options: Mapping[str, object], sweep: Mapping[str, object] | None = None
) -> Spec:
    source = data.location if isinstance(data, Dataset) else data
    return build_spec({**options, "source": source}, sweep)
