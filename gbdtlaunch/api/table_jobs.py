"""Plan `shard` or `predict` as a job on SageMaker. What cannot work is refused while it is free."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..backends.sagemaker.tables.launcher import TableJobLauncher
from ..backends.sagemaker.tables.record import MODEL
from ..common import machine
from ..common.aws import Account, aws_errors_as_refused
from ..common.console import announce
from ..common.errors import Refused
from ..config.options import flag, spec_of
from ..config.spec import DataSpec, Spec
from ..data.datasets import counts
from ..data.datasets.dataset import Dataset, is_dataset
from ..data.sources.files import File
from ..data.sources.resolver import SourceResolver
from ..models.predicting.predictions import Predictions
from ..runs.lineage import with_template
from ..runs.run import Run, find_model
from ..runs.table_job import TableJob, TableJobPlan
from ..store import open_storage, workspace
from ..store.s3 import is_s3
from .launching import Counts, Data, settings_of

_PLACE = "--on sagemaker"
_JOB_OPTIONS = (
    *("role", "instance_type", "image_version", "subnets", "security_groups", "tags"),
    *("price", "max_cost", "max_runtime"),
)


def shard_spec(data: Data | None, instances: Counts | None, options: Mapping[str, Any]) -> Spec:
    spec = spec_of(settings_of(data, options, {"instances": instances}))
    _check_has_job(spec, options, _JOB_OPTIONS)
    return spec


def predict_spec(data: Data, options: Mapping[str, Any]) -> Spec:
    spec = spec_of(settings_of(data, {**options, "config": []}))
    _check_has_job(spec, options, (*_JOB_OPTIONS, "stack", "to"))
    return spec


def is_job(spec: Spec) -> bool:
    return spec.cluster.on == "sagemaker"


def _check_has_job(spec: Spec, options: Mapping[str, Any], names: Sequence[str]) -> None:
    """A config may hold these for `train`. Given directly, they would be ignored."""
    for name in names:
        if options.get(name) is not None and not is_job(spec):
            remedy = f"Add {_PLACE}, or leave it out."
            raise Refused("this is for a job on SageMaker", flag(name), remedy)


def attach(name: str, options: Mapping[str, Any], detach: bool) -> TableJob:
    job = TableJob(name)
    if given := [flag(option) for option, value in options.items() if value is not None]:
        raise Refused("a job that shards or scores cannot be changed", given[0], "Leave it out.")
    return job.attach(detach)


def plan_shard(spec: Spec) -> TableJobPlan:
    data, account = spec.data, Account(spec.cluster.profile, spec.cluster.region)
    _check_has_no_steps(data)
    counts.check_divides(data.shards, spec.instance_counts)
    counts.hold_out_option(data, None)  # refuse a bad --like before anything is billed
    with aws_errors_as_refused():
        files = _listed(data.sources, account)
        if is_dataset(data.source, account):
            raise Refused("this is a Dataset already", data.source, "Name the raw table.")
        if data.validation is not None and not isinstance(data.validation, float):
            files += _listed([data.validation], account)
        like, model = _like_for_job(data, account)
        shards = data.shards or counts.usual_shards(spec.instance_counts)
        launcher = TableJobLauncher("shard", spec.cluster, data.to, files, shards=shards)
    options = {"to": launcher.root.location, "instances": spec.instance_counts, "config": []}
    announce(launcher.record.notices)
    return TableJobPlan(launcher, data.sources, data.as_given() | like | options, model)


def _check_has_no_steps(data: DataSpec) -> None:
    if data.steps:
        remedy = "Use --where, --sample or --dedup, or run the steps with on='dask'."
        raise Refused("a job is sent data, and never Python functions", "steps", remedy)


def _like_for_job(data: DataSpec, account: Account) -> tuple[dict[str, str], bytes | None]:
    """A model travels with the job's code. A Dataset must be where the job can read it."""
    if data.like is None:
        return {}, None
    with_template(data, account)  # refuse a bad --like before anything is billed
    if not is_dataset(data.like, account):
        return {"like": MODEL}, find_model(data.like).read_bytes()
    if not is_s3(data.like):
        cause = "a job on SageMaker can read a Dataset only from S3"
        raise Refused(cause, f"--like {data.like}", "Name a run or a model, or a Dataset in s3://.")
    return {}, None


def plan_predict(
    model: Run | str | os.PathLike[str],
    spec: Spec,
    out: str | None,
    expert: int | None,
    overwrite: bool,
    asked: Mapping[str, Any],
) -> TableJobPlan:
    """`asked` has the options that decide the result's columns."""
    machine.require_xgboost()
    from ..data.preprocess.steps.prepared import check_prepared
    from ..models.loading import open_model  # these load XGBoost and polars
    from ..models.predicting.parts import PartFolder, names_folder
    from ..models.predicting.results import Results
    from ..runtime.model_file.stored_answers import saved_by, with_answers

    _check_has_no_steps(spec.data)
    if not (out and is_s3(out) and names_folder(out)):
        remedy = "Give --out a prefix, such as s3://bucket/scores/june/."
        raise Refused("a job writes its predictions as parts in S3", _PLACE, remedy)
    account = Account(spec.cluster.profile, spec.cluster.region)
    with aws_errors_as_refused():
        results = Results.of(open_model(find_model(model), expert), **asked)
        check_prepared(results.predictor.about.encoding, spec.data)
        content = with_answers(results.predictor.saved())
        # From 3.3 on, XGBoost stores dart's weights where the image's 3.2 does not look.
        if b"\x0bweight_drop" in content and saved_by(content) >= (3, 3):
            cause = (
                "the image's XGBoost is older than 3.3, and would ignore this dart model's weights"
            )
            raise Refused(cause, _PLACE, "Use --on local or --on dask.")
        files, storage = _listed(spec.data.sources, account), open_storage(out, account)
        PartFolder(storage, overwrite).check(files)
        out = f"{storage.location}/"
        launcher = TableJobLauncher("predict", spec.cluster, spec.data.to, files, out)
    options = spec.data.as_given() | {"out": out, "overwrite": overwrite}
    options |= {name: getattr(results, name) for name in asked}
    announce(launcher.record.notices)
    return TableJobPlan(launcher, spec.data.sources, options, content)


def _listed(sources: Sequence[Any], account: Account) -> list[File]:
    for source in sources:
        if not (isinstance(source, str) and is_s3(source)):
            place = source if isinstance(source, str) else _PLACE
            remedy = f"Name a table in s3://, or leave out {_PLACE}."
            raise Refused("a job on SageMaker can read a table only from S3", place, remedy)
    with workspace.temporary() as scratch:
        files = SourceResolver(scratch, account).resolve(sources)
    if any(file.is_sparse for file in files):
        raise Refused("the job's image cannot read a Delta table", _PLACE, "Use --on dask.")
    return files


def dataset_of(job: TableJob) -> Dataset:
    return Dataset.at(job.wait()["dataset"], job.monitor.account)


def predictions_of(job: TableJob, carried: int, has_text_classes: bool = False) -> Predictions:
    result = job.wait()
    parts = open_storage(result["out"], job.monitor.account)
    scores = result["scores"] or {}
    return Predictions(
        parts,
        result["rows"],
        scores,
        result["notices"],
        carried=carried,
        has_text_classes=has_text_classes,
    )
