"""Plan `shard` or `predict` as a remote job, and refuse what cannot work before it is billed."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from ..backends.executors import check_placement, runs_as_job
from ..common import machine
from ..common.aws import Account, aws_errors_as_refused
from ..common.errors import Refused
from ..config.options import flag, spec_of
from ..config.spec import DataSpec, Spec
from ..data.datasets import counts
from ..data.datasets.dataset import Dataset, is_dataset
from ..jobs.kinds import table
from ..models.predicting.drift_report import Drift
from ..models.predicting.predictions import Predictions
from ..runs.ending import open_store
from ..runs.job import TaskJob
from ..runs.job_plan import JobPlan, plan_task
from ..runs.lineage import with_template
from ..runs.run import Run, find_model
from ..runs.since import with_since
from ..store import open_storage
from ..store.run_store import RunStore
from ..store.s3 import is_s3
from .arguments import Counts, Data, settings_of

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
    _check_has_job(spec, options, _JOB_OPTIONS)
    if spec.data.since is None:
        return spec
    account, store = Account(spec.cluster.profile, spec.cluster.region), open_store(options)
    with aws_errors_as_refused():
        return spec.model_copy(update={"data": with_since(spec.data, account, store)})


def _check_has_job(spec: Spec, options: Mapping[str, Any], names: Sequence[str]) -> None:
    """A config may hold these options for `train`. Given directly, they would be ignored."""
    check_runs_as_job(spec, [name for name in names if options.get(name) is not None])


def check_runs_as_job(spec: Spec, given: Sequence[str]) -> None:
    """Refuse the `given` options, which only a job takes, unless --on submits one."""
    if given and not runs_as_job(spec.cluster):
        option = flag(given[0])
        remedy = "Add --on sagemaker, or leave it out."
        raise Refused(f"{option} requires --on sagemaker", option, remedy)


def plan_shard(spec: Spec, store: RunStore) -> JobPlan[TaskJob]:
    data, account = spec.data, Account(spec.cluster.profile, spec.cluster.region)
    table.check_has_no_steps(data)
    counts.check_divides(data.shards, spec.instance_counts)
    counts.hold_out_option(data, None)  # refuses conflicting options before anything is billed
    with aws_errors_as_refused():
        files = table.readable_files(data.sources, account, spec.cluster.on)
        if is_dataset(data.source, account):
            raise Refused(
                "the data must be a raw table, and this is a Dataset already",
                data.source,
                "Name the raw table.",
            )
        if data.validation is not None and not isinstance(data.validation, float):
            files += table.readable_files([data.validation], account, spec.cluster.on)
        like, model = _like_for_job(data, account, store)
    shards = data.shards or counts.usual_shards(spec.instance_counts)
    options = data.as_given() | like | {"instances": spec.instance_counts, "config": []}
    return plan_task("shard", table.job_def("shard", spec, files, options, model, shards), store)


def _like_for_job(
    data: DataSpec, account: Account, store: RunStore
) -> tuple[dict[str, str], bytes | None]:
    """The job's --like option, and the model to send with its code if --like names one."""
    if data.like is None:
        return {}, None
    with_template(data, account, store=store)  # refuse a bad --like before anything is billed
    if not is_dataset(data.like, account):
        return {"like": table.MODEL}, find_model(data.like, store).read_bytes()
    if not is_s3(data.like):
        cause = "a remote job requires a --like Dataset to be in S3"
        raise Refused(cause, f"--like {data.like}", "Name a run or a model, or a Dataset in s3://.")
    return {}, None


def plan_predict(
    model: Run | str | os.PathLike[str],
    spec: Spec,
    out: str | None,
    expert: int | None,
    overwrite: bool,
    asked: Mapping[str, Any],
    store: RunStore,
) -> JobPlan[TaskJob]:
    """`asked` has the options that decide the result's columns."""
    machine.require_xgboost()
    from ..data.preprocess.steps.prepared import check_prepared
    from ..models.loading import open_model  # these load XGBoost
    from ..models.predicting.parts import PartFolder
    from ..models.predicting.results import Results
    from ..runtime.model_file.stored_answers import saved_by, with_answers

    table.check_has_no_steps(spec.data)
    on = f"--on {spec.cluster.on}"
    out = _prefix_for_job(out, spec)
    account = Account(spec.cluster.profile, spec.cluster.region)
    with aws_errors_as_refused():
        results = Results.of(open_model(find_model(model, store), expert, store=store), **asked)
        check_prepared(results.predictor.about.encoding, spec.data)
        content = with_answers(results.predictor.saved())
        # From 3.3 on, XGBoost stores dart's weights where the image's 3.2 does not look.
        if b"\x0bweight_drop" in content and saved_by(content) >= (3, 3):
            cause = (
                "the image's XGBoost is older than 3.3, and would ignore this dart model's weights"
            )
            raise Refused(cause, on, "Use --on local or --on dask.")
        files = table.readable_files(spec.data.sources, account, spec.cluster.on)
        storage = open_storage(out, account)
        PartFolder(storage, overwrite).check(files)
    options = spec.data.as_given() | {"out": f"{storage.location}/", "overwrite": overwrite}
    options |= {name: getattr(results, name) for name in asked}
    return plan_task("predict", table.job_def("predict", spec, files, options, content), store)


def _prefix_for_job(out: str | None, spec: Spec) -> str:
    from ..models.predicting.parts import names_folder  # loads XGBoost

    if not (out and is_s3(out) and names_folder(out)):
        on, remedy = (
            f"--on {spec.cluster.on}",
            "Give --out a prefix, such as s3://bucket/scores/june/.",
        )
        raise Refused(f"{on} requires --out to be a prefix in S3", on, remedy)
    return out


def check_predict(
    model: Run | str | os.PathLike[str],
    out: str | None,
    expert: int | None,
    overwrite: bool,
    asked: Mapping[str, Any],
    spec: Spec,
    store: RunStore,
) -> None:
    """Make those checks of `predict` that need no table, for one that is billed to read."""
    machine.require_xgboost()
    from ..models.loading import open_model  # these load XGBoost
    from ..models.predicting.results import Results
    from ..models.predicting.scoring import check_target

    if runs_as_job(spec.cluster):
        _prefix_for_job(out, spec)
    else:
        check_placement(spec.cluster)
    path = find_model(model, store)
    Results.of(open_model(path, expert, store=store), **asked)
    check_target(path, spec, out, overwrite)


def check_has_profile(model: Run | str | os.PathLike[str], store: RunStore) -> None:
    machine.require_xgboost()
    from ..models.evaluation.drift import require_profile  # these load XGBoost
    from ..models.loading import open_model

    with aws_errors_as_refused():
        require_profile(open_model(find_model(model, store), store=store))


def dataset_of(job: TaskJob) -> Dataset:
    return Dataset.at(job.result["dataset"], _account_of(job))


def _account_of(job: TaskJob) -> Account:
    return Account(job.record.cluster.profile, job.record.cluster.region)


def predictions_of(job: TaskJob, carried: int, text_answers: Sequence[int] = ()) -> Predictions:
    result = job.result
    parts = open_storage(result["out"], _account_of(job))
    scores = result["scores"] or {}
    return Predictions(
        parts,
        result["rows"],
        scores,
        result["notices"],
        carried=carried,
        text_answers=text_answers,
        drift=Drift.from_dict(result),
    )
